#include "report/status/status.h"

#include <fmt/core.h>

#include "base/command.h"
#include "base/errors.h"
#include "base/json.h"

namespace paceline::cli {
namespace {

int show_status(const Arguments& arguments) {
  const report::RunStatus status = report::status_of(*arguments.value("DIR"));
  fmt::print("{}", arguments.has("--json") ? to_json(to_value(status)) + "\n" : to_text(status));
  return kExitGood;
}

}  // namespace

Command status_command() {
  return {.name = "status",
          .summary = "Show how far a run has got, and what its running trials are doing",
          .options = {{"DIR", "", "The run's folder", true}, {"--json", "", "Print one line of JSON"}},
          .footer = "It only reads, so the run is not disturbed. Exits with 0 whatever the run shows.",
          .run = show_status};
}

}  // namespace paceline::cli
