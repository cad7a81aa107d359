#include "engine/batch_jobs.h"

#include <algorithm>
#include <cmath>

#include "base/lists.h"
#include "experiment/batch_script.h"
#include "job/node_record.h"
#include "launch/backends/slurm/submitted.h"
#include "trace/live/live.h"

namespace paceline::engine {
namespace {

/// Describes the first few processes of the main step, which is enough, since all run the same command.
launch::slurm::Submitter as_submitter(const Job& job, const fs::path& folder) {
  constexpr std::size_t kMostProcesses = 8;
  constexpr std::size_t kTail = 16384;
  launch::slurm::Submitter command{
      .text = job.batch_script.empty()
                  ? launch::slurm::command_text(mapped(job.main.command, &Text::text), job.directory)
                  : "",
      .started = HUGE_VAL};
  for (const NodeRecord& node : readable_node_records(folder)) {
    for (const ProcessRecord& process : node.processes) {
      // A later step may be the one that waits.
      command.ended = std::max(command.ended, process.ended);
      if (process.step != kMainStep) continue;
      command.started = std::min(command.started, process.started);
      if (command.sessions.size() == kMostProcesses) continue;
      command.sessions.push_back(process.pid);
      for (const char* stream : {".out", ".err"})
        command.output += read_file_end(folder / (process.output + stream), kTail);
    }
  }
  return command;
}

}  // namespace

void account_for_batch_jobs(const JobSpec& spec, const Job& job, const fs::path& folder, bool may_only_submit,
                            Outcome& outcome) {
  extend(outcome.notes, batch_script_warnings(spec));
  if (outcome.status != TrialStatus::kPassed) return;
  const launch::slurm::Submitter command = as_submitter(job, folder);
  if (!launch::slurm::may_have_submitted(command)) return;
  const std::vector<std::string> ids = launch::slurm::jobs_left_behind(command);
  if (ids.empty()) return;
  // A job that has done work of its own may well submit its successor.
  const bool has_worked = !job.batch_script.empty() || outcome.metrics.size() > 1 ||
                          trace::probe_progress(folder / kTraceFolder).processes > 0;
  if (may_only_submit || has_worked) {
    outcome.notes.emplace_back(
        "A trial submitted a Slurm job and did not wait for it, so that job is not judged.");
    return;
  }
  outcome.status = TrialStatus::kError;
  outcome.cause = Cause::kUserError;
  outcome.evidence = "the command only submitted " + launch::slurm::jobs_text(ids) +
                     " and did not wait, so nothing was judged. To run a batch script as a trial: paceline "
                     "run job.sbatch";
  outcome.notes.clear();
}

}  // namespace paceline::engine
