#include "cli/program.h"

#include "doors/aorta/command/flows.h"
#include "driver/options.h"

namespace paceline::cli {

// Each command is defined in its file under commands/, or in its door's folder.

Command build_command();
Command bundle_command();
Command cloudai_command();
Command compare_command();
Command completion_command();
Command demo_command();
Command diagnose_command();
Command doctor_command();
Command export_command();
Command history_command();
Command madengine_command();
Command manual_command();
Command metrics_command();

Command race_command();
Command report_command();
Command resume_command();
Command run_command();
Command selftest_command();
Command trace_command();

Command program() {
  return {.name = "paceline",
          .summary =
              "Runs and measures distributed AI workloads, names the rank and the cause when one is slow,\n"
              "wrong or hung, and finds the setting that cures it.",
          .footer = "Exit status: 0 good news, 1 bad news, 2 bad usage or input, 3 could not run.",
          .subcommands = {aorta::aorta_command(), build_command(),    bundle_command(),
                          cloudai_command(),      compare_command(),  completion_command(),
                          demo_command(),         diagnose_command(), doctor_command(),
                          export_command(),       history_command(),  madengine_command(),
                          manual_command(),       metrics_command(),  driver::mitigations_command(),
                          race_command(),         report_command(),   resume_command(),
                          run_command(),          selftest_command(), trace_command()}};
}

}  // namespace paceline::cli
