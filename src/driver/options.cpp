#include "driver/options.h"

#include <fmt/core.h>

#include "base/errors.h"
#include "base/table.h"
#include "base/text.h"
#include "base/unicode.h"
#include "experiment/settings/registry.h"

namespace paceline::driver {
namespace {

int list_mitigations(const Arguments& arguments) {
  Table table({"NAME", "SOURCE", "ENV"});
  const Registry registry = load_registry(mitigations_files(arguments));
  for (const auto& [name, entry] : registry.mitigations) {
    std::vector<std::string> pairs;
    for (const Variable& variable : entry.variables)
      pairs.push_back(variable.name + "=" + variable.value.text);
    table.add_row({name, entry.source, pairs.empty() ? "(none)" : join(pairs, " ")});
  }
  fmt::print("{}", table.to_text());
  return kExitGood;
}

}  // namespace

Option mitigations_file_option() {
  return {.names = "--mitigations-file",
          .value_name = "FILE",
          .help = "More mitigations, environments and workloads",
          .repeatable = true};
}

std::vector<fs::path> mitigations_files(const Arguments& arguments) {
  const std::vector<std::string> names = arguments.values("--mitigations-file");
  return {names.begin(), names.end()};
}

std::optional<Container::Runtime> chosen_runtime(const Arguments& arguments) {
  const auto name = arguments.value("--runtime");
  if (!name) return std::nullopt;
  if (const auto runtime = kRuntimeNames.find(*name)) return runtime;
  throw InputError("--runtime is one of " + join(kRuntimeNames.all(), ", "));
}

void warn(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) fmt::print(stderr, "Warning: {}\n", printable(warning));
}

Command mitigations_command() {
  return {.name = "mitigations",
          .summary = "List the mitigations and the variables that each sets",
          .options = {mitigations_file_option()},
          .run = list_mitigations};
}

}  // namespace paceline::driver
