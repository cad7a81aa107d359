#include "base/command.h"

namespace paceline::cli {

// Each command is defined in its file under commands/, or in its door's folder.
Command aorta_command();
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
Command mitigations_command();
Command race_command();
Command report_command();
Command resume_command();
Command run_command();
Command selftest_command();
Command trace_command();

std::vector<Command> all_commands() {
  return {aorta_command(),   build_command(),      bundle_command(),      cloudai_command(),
          compare_command(), completion_command(), demo_command(),        diagnose_command(),
          doctor_command(),  export_command(),     history_command(),     madengine_command(),
          manual_command(),  metrics_command(),    mitigations_command(), race_command(),
          report_command(),  resume_command(),     run_command(),         selftest_command(),
          trace_command()};
}

}  // namespace paceline::cli
