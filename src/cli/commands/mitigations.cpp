#include <fmt/core.h>

#include "base/errors.h"
#include "base/table.h"
#include "base/text.h"
#include "driver/running.h"

namespace paceline::cli {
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

Command mitigations_command() {
  return {.name = "mitigations",
          .summary = "List the mitigations and the variables that each sets",
          .options = {mitigations_file_option()},
          .run = list_mitigations};
}

}  // namespace paceline::cli
