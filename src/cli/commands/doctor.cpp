#include <fmt/core.h>

#include "agent/requests.h"
#include "base/command.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/process.h"
#include "base/table.h"
#include "base/text.h"
#include "experiment/settings/profilers.h"
#include "launch/survey.h"

namespace paceline::cli {
namespace {

using launch::Capability;

constexpr int kFormat = 1;

Capability tool_capability(const Tool& tool) {
  const std::vector<Text>* usable = agent::usable_command(tool, environment_variable("PATH").value_or(""));
  std::vector<std::string> words;
  for (const auto& [name, value] : tool.env) words.push_back(name + "=" + typed_form(value));
  words.push_back(typed_form(usable != nullptr ? *usable : tool.command));
  words.push_back(typed_form(tool.service));
  if (!tool.before.empty() || !tool.after.empty()) words.emplace_back("(with steps)");
  return {"tools", tool.name, usable != nullptr,
          is_tracer(tool) ? "Paceline's tracer" : std::string(trim(join(words, " ")))};
}

void print_json(const std::vector<Capability>& found) {
  Value checks = Value::list();
  for (const auto& [group, name, available, detail] : found)
    checks.push(Value::map({{"group", group}, {"name", name}, {"available", available}, {"detail", detail}}));
  fmt::print("{}",
             to_pretty_json(Value::map({{"format", kFormat}, {"host", host_name()}, {"checks", checks}})));
}

void print_table(const std::vector<Capability>& found) {
  Table table({"Group", "Name", "Here", "Detail"});
  std::string last_group;
  for (const auto& [group, name, available, detail] : found) {
    table.add_row({group == last_group ? "" : group, name, available ? "yes" : "no", detail});
    last_group = group;
  }
  fmt::print("{}", table.to_text());
}

int doctor(const Arguments& arguments) {
  std::vector<Capability> found;
  if (arguments.has("--tools")) {
    for (const auto& preset : profiler_presets()) found.push_back(tool_capability(preset.second));
  } else {
    found = launch::survey_machine(arguments.has("--offline"));
  }
  (arguments.has("--json") ? print_json : print_table)(found);
  const bool is_broken = found.front().group == "paceline" && !found.front().available;
  return is_broken ? kExitCouldNotRun : kExitGood;
}

}  // namespace

Command doctor_command() {
  return {.name = "doctor",
          .summary = "Say what this machine offers and lacks",
          .options = {{"--tools", "", "List the profiler presets, with their commands"},
                      {"--offline", "", "Do not ask Docker and Podman whether they work"},
                      {"--json", "", "Print JSON"}},
          .run = doctor};
}

}  // namespace paceline::cli
