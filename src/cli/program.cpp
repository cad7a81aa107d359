#include "cli/program.h"

namespace paceline::cli {

Command program() {
  return {.name = "paceline",
          .summary =
              "Runs and measures distributed AI workloads, names the rank and the cause when one is slow,\n"
              "wrong or hung, and finds the setting that cures it.",
          .footer = "Exit status: 0 good news, 1 bad news, 2 bad usage or input, 3 could not run.",
          .subcommands = all_commands()};
}

}  // namespace paceline::cli
