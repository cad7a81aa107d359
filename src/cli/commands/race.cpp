#include <unistd.h>

#include "base/command.h"
#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/process.h"
#include "base/text.h"
#include "base/unicode.h"
#include "race/settings/config.h"

namespace paceline::cli {
namespace {

/// A line number inside an argument would only puzzle.
Value without_lines(const Value& value) {
  Value copy = value.is_map() ? Value::map() : value.is_list() ? Value::list() : value;
  for (const auto& [key, entry] : value.entries()) copy.set(key, without_lines(entry));
  for (const Value& item : value.items()) copy.push(without_lines(item));
  copy.set_line(0);
  return copy;
}

Value::Entry assignment(std::string_view text, const std::string& option) {
  const std::size_t equals = text.find('=');
  if (equals == std::string_view::npos) {
    throw InputError(option + ": expected KEY=VALUE, found \"" + shortened(printable(text), 60) + "\"");
  }
  return {std::string(trim(text.substr(0, equals))),
          without_lines(parse_yaml(text.substr(equals + 1), option))};
}

/// "kind=stale,rank=1", or a YAML map.
Value fault(const std::string& text) {
  if (trim(text).starts_with('{')) return without_lines(parse_yaml(text, "--inject"));
  Value::Map entries;
  for (const std::string_view part : split(text, ',')) entries.push_back(assignment(part, "--inject"));
  return map_from_parsed(std::move(entries), RepeatedKeys::kRefuse, "--inject");
}

Value settings_from(const Arguments& arguments) {
  Value settings = Value::map();
  std::string source = "the options";
  if (const auto file = arguments.value("--config")) {
    const Value document = read_document(*file);
    if (!document.is_null()) {
      Field(document, *file).allow_only(race::config_keys());
      settings = document;
    }
    source = *file;
  }
  for (const std::string& text : arguments.values("--set")) {
    auto [key, value] = assignment(text, "--set");
    settings.set(key, std::move(value));
  }
  if (const auto transport = arguments.value("--transport")) settings.set("transport", *transport);
  if (const auto mode = arguments.value("--mode")) settings.set("mode", *mode);
  if (const auto iterations = arguments.integer("--iterations", 1)) settings.set("iterations", *iterations);
  if (arguments.has("--inject")) settings.set("inject", mapped(arguments.values("--inject"), fault));

  try {
    race::read_config(Field(settings, source));
  } catch (const InputError& error) {
    // What has no line did not come from the file.
    const std::string message = error.what();
    if (!message.starts_with(source + ": ")) throw;
    throw InputError(message.substr(source.size() + 2));
  }
  return race::with_variables_as_text(settings);
}

int run_race(const Arguments& arguments) {
  const std::string settings = to_json(settings_from(arguments));
  const std::string program = installed_file("paceline-race");
  const char* json = arguments.has("--json") ? "--json" : nullptr;
  execl(program.c_str(), program.c_str(), settings.c_str(), json, nullptr);
  throw RunError(with_errno("cannot start " + program));
}

}  // namespace

Command race_command() {
  return {
      .name = "race",
      .summary = "Look for silent data corruption, as one rank under any launcher.",
      .options = {{"--transport", "NAME", "tcp, mpi or nccl (default: nccl where there is a GPU, else tcp)"},
                  {"--mode", "NAME", "The traffic to imitate: default, ddp or fsdp"},
                  {"--iterations", "N", "How many in all; each one is checked"},
                  {"--config", "FILE", "Settings, as a YAML or JSON map"},
                  {.names = "--set",
                   .value_name = "KEY=VALUE",
                   .help = "One setting, over the file's",
                   .repeatable = true},
                  {.names = "--inject",
                   .value_name = "FAULT",
                   .help = "Plant a fault, such as kind=bit_flip,rank=1,side=receiver",
                   .repeatable = true},
                  {"--json", "", "Print the report as JSON, on rank 0"}},
      .footer =
          "Faults: bit_flip, stale, dropped_write, misroute, hang, crash, slow.\n"
          "Example: mpirun -n 4 paceline race --mode fsdp --inject kind=stale,rank=2",
      .run = run_race};
}

}  // namespace paceline::cli
