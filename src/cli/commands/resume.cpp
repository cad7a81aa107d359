#include "cli/report_options.h"
#include "doors/aorta/output.h"
#include "doors/cloudai/results/record.h"
#include "driver/running.h"
#include "report/junit.h"

namespace paceline::cli {
namespace {

int resume(const Arguments& arguments) {
  const auto outer = launch::find_outer_launch(false);
  if (outer && outer->rank != 0) return launch::follow_rank_zero();
  const fs::path folder = *arguments.value("DIR");
  cloudai::refuse_plain_resume(folder);
  const std::optional<fs::path> junit = junit_file(arguments);
  engine::Journal journal = engine::Journal::reopen(folder);
  journal.provide_secrets();
  const Finished finished =
      run_and_report(journal, *backend_for(journal.state().experiment(), outer), folder);
  aorta::rewrite_matrix(journal, finished.result);
  if (junit) report::write_junit(report::test_suite(finished.result, journal.state()), *junit);
  return finished.exit_status();
}

}  // namespace

Command resume_command() {
  return {.name = "resume",
          .summary = "Finish a run that was interrupted, and rebuild its reports",
          .options = {{"DIR", "", "The run's folder", true}, junit_option()},
          .run = resume};
}

}  // namespace paceline::cli
