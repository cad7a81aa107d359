#include <cstdio>
#include <string_view>

#include "base/errors.h"
#include "cli/program.h"
#include "doors/aorta/command/aorta.h"
#include "doors/cloudai/command/cloudai.h"
#include "doors/madengine/command/madengine.h"
#include "driver/options.h"

namespace paceline::cli {

// Each command is defined in its file under commands/, or in its door's folder.

Command attach_command();
Command bisect_command();
Command build_command();
Command bundle_command();
Command compare_command();
Command completion_command();
Command demo_command();
Command diagnose_command();
Command doctor_command();
Command export_command();
Command fleet_command();
Command history_command();
Command manual_command();
Command metrics_command();
Command race_command();
Command report_command();
Command resume_command();
Command run_command();
Command selftest_command();
Command status_command();
Command trace_command();
Command workloads_command();

Command program() {
  return {.name = "paceline",
          .summary =
              "Runs and measures distributed AI workloads, names the rank and the cause when one is slow,\n"
              "wrong or hung, and finds the setting that cures it.",
          .footer = "Exit status: 0 good news, 1 bad news, 2 bad usage or input, 3 could not run.",
          .subcommands = {aorta::aorta_command(), attach_command(),     bisect_command(),
                          build_command(),        bundle_command(),     cloudai::cloudai_command(),
                          compare_command(),      completion_command(), demo_command(),
                          diagnose_command(),     doctor_command(),     export_command(),
                          fleet_command(),        history_command(),    madengine::madengine_command(),
                          manual_command(),       metrics_command(),    driver::mitigations_command(),
                          race_command(),         report_command(),     resume_command(),
                          run_command(),          selftest_command(),   status_command(),
                          trace_command(),        workloads_command()}};
}

namespace {

/// Through a link named after a replaced tool, the program is that tool's command line.
std::vector<std::string> words_of(int argc, char** argv) {
  if (argc == 0) return {};
  std::vector<std::string> words(argv + 1, argv + argc);
  std::string_view name = argv[0];
  name.remove_prefix(name.rfind('/') + 1);
  if (name == "aorta" || name == "cloudai" || name == "madengine") words.emplace(words.begin(), name);
  return words;
}

}  // namespace
}  // namespace paceline::cli

int main(int argc, char** argv) {
  using namespace paceline;
  return exit_status_of([&] {
    const int status = cli::parse_and_run(cli::program(), cli::words_of(argc, argv));
    if (std::fflush(stdout) != 0) throw RunError(with_errno("cannot write the output"));
    return status;
  });
}
