#include "engine/hardware/rules.h"

#include <algorithm>

#include "base/documents/yaml.h"

namespace paceline::engine {
namespace {

constexpr std::string_view kBuiltInHardwareRules =
#include "data/hardware.yaml.inc"
    ;

}  // namespace

const Value& hardware_rules() {
  static const Value rules = parse_yaml(kBuiltInHardwareRules, "data/hardware.yaml");
  return rules;
}

int severity_of(const HardwareNote& note) {
  if (note.action.empty()) return 0;
  const Value::Map& actions = hardware_rules()["actions"].entries();
  return 1 + static_cast<int>(std::ranges::find(actions, note.action, &Value::Entry::key) - actions.begin());
}

bool needs_action(const HardwareNote& note) { return !note.action.empty() && note.action != kIgnoreAction; }

bool is_serious(const HardwareNote& note) {
  return !note.action.empty() && hardware_rules()["actions"][note.action]["serious"].boolean();
}

bool is_event(const HardwareNote& note) { return hardware_rules()["kinds"][note.kind].text() != "condition"; }

bool is_serious_fault(const HardwareNote& note) {
  return is_serious(note) && hardware_rules()["kinds"][note.kind].text() == "fault";
}

std::string advice_on(const HardwareNote& note) {
  return hardware_rules()["actions"][note.action]["advice"].text();
}

std::string hardware_text(const HardwareNote& note) {
  return (note.host.empty() ? "" : note.host + ": ") + note.text +
         (note.action.empty() ? "" : " [" + note.action + "]");
}

void sort_by_severity(std::vector<HardwareNote>& notes) {
  std::ranges::stable_sort(notes, std::greater{}, severity_of);
}

}  // namespace paceline::engine
