#include "experiment/settings/detectors.h"

#include <re2/re2.h>

#include <algorithm>

#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "job/fields.h"

namespace paceline {
namespace {

constexpr const char* kDetectorData =
#include "data/detectors.yaml.inc"
    ;
const EnumNames<OutputPattern::Effect> kEffects = {"fail", "warn", "info"};

}  // namespace

const std::vector<BuiltInDetector>& built_in_detectors() {
  static const std::vector<BuiltInDetector> detectors =
      mapped(parse_yaml(kDetectorData, "data/detectors.yaml").entries(),
             [](const Value::Entry& entry) { return BuiltInDetector{entry.key, entry.value.text()}; });
  return detectors;
}

bool DetectorSettings::is_disabled(const std::string& id) const {
  const std::string tier = id.starts_with("custom:") ? "tier5" : id.substr(0, id.find(':'));
  return std::ranges::any_of(disabled, [&](const std::string& name) { return name == id || name == tier; });
}

std::string detector_name(const std::string& text, const std::string& place) {
  constexpr std::string_view kCustom = "custom:";
  std::string name = lowercase(trim(text));
  if (name.starts_with(kCustom) && name != kCustom)
    return std::string(kCustom).append(trim(text).substr(kCustom.size()));
  std::vector<std::string> known = {"tier1", "tier2", "tier3", "tier4", "tier5"};
  for (const BuiltInDetector& detector : built_in_detectors()) known.push_back(detector.id);
  if (std::ranges::count(known, name) > 0) return name;
  throw InputError(place + ": unknown detector \"" + printable(text) + "\"" + did_you_mean(name, known) +
                   "; known are " + join(known, ", ") + " and custom:ID");
}

std::string read_regex(const Field& field) {
  std::string regex = field.text();
  // Python spells the end of the text \Z, and RE2 \z. All else that RE2 supports is spelt alike.
  for (std::size_t i = 0; i + 1 < regex.size(); ++i) {
    if (regex[i] != '\\') continue;
    ++i;
    if (regex[i] == 'Z') regex[i] = 'z';
  }
  const RE2 compiled(regex, RE2::Quiet);
  if (regex.empty()) field.fail("an empty pattern would match every line");
  if (!compiled.ok()) {
    field.fail("not a usable regular expression: " + printable(compiled.error()) +
               " (look-around and back-references are not supported)");
  }
  return regex;
}

Expression compile_condition(const std::string& text) {
  return {text, {"exit_code", "walltime_sec", "peak_vram_mib"}, {"capture"}};
}

OutputPattern read_output_pattern(const Field& item, const Field& matcher,
                                  const std::vector<OutputPattern>& earlier) {
  OutputPattern pattern{.id = item.at("id").text(), .regex = read_regex(matcher.at("regex"))};
  if (pattern.id.empty() || std::ranges::count(earlier, pattern.id, &OutputPattern::id) > 0) {
    item.at("id").fail("each pattern needs an id of its own");
  }
  if (const auto condition = matcher.find("condition")) {
    pattern.condition = condition->text();
    parse_at(*condition, pattern.condition, compile_condition);
  }
  if (const auto effect = item.find("on_match")) pattern.on_match = kEffects.read(*effect);
  if (const auto required = item.find("required_for_pass")) {
    pattern.required = required->boolean();
    if (pattern.required && pattern.on_match != OutputPattern::Effect::kFail) {
      required->fail("a required line decides the trial, so on_match must be fail or left out");
    }
  }
  return pattern;
}

DetectorSettings read_detector_settings(const Field& field) {
  field.allow_only({"strict", "disable", "patterns", "idle_window", "idle_grace"});
  DetectorSettings settings;
  if (const auto strict = field.find("strict")) settings.strict = strict->boolean();
  for (const Field& name : items_at(field, "disable"))
    settings.disabled.push_back(detector_name(name.text(), name.place()));
  for (const Field& item : items_at(field, "patterns")) {
    item.allow_only({"id", "regex", "condition", "on_match", "required_for_pass"});
    settings.patterns.push_back(read_output_pattern(item, item, settings.patterns));
  }
  if (const auto window = field.find("idle_window")) settings.idle.window = window->duration();
  if (const auto grace = field.find("idle_grace"))
    settings.idle.grace = grace->value() == 0 ? 0 : grace->duration();
  return settings;
}

Value to_value(const DetectorSettings& settings) {
  const Value patterns = mapped(settings.patterns, [](const OutputPattern& pattern) {
    return without_empty({{"id", pattern.id},
                          {"regex", pattern.regex},
                          {"on_match", kEffects[pattern.on_match]},
                          {"required_for_pass", pattern.required},
                          {"condition", pattern.condition}});
  });
  return Value::map({{"strict", settings.strict},
                     {"disable", settings.disabled},
                     {"patterns", patterns},
                     {"idle_window", settings.idle.window},
                     {"idle_grace", settings.idle.grace}});
}

}  // namespace paceline
