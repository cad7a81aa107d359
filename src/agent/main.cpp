// The node agent. Backends start it; people do not.
//
//   paceline-agent run FOLDER NODE
//       Runs FOLDER/job.json on this machine. Standard input carries stop requests, and its end cancels the
//       job.
//   paceline-agent slurm FOLDER JOB_ID | serve [SCRATCH] | pod FOLDER SECONDS | attach FOLDER | unpack FOLDER
//       What the backends start on other nodes: see slurm_task.h, serve.h and packing.h.
//   paceline-agent batch FOLDER JOB_ID SRUN... | beside-batch FOLDER JOB_ID FIRST_NODE
//       What runs a user's batch script: see batch_job.h.
//   paceline-agent look
//       What `paceline attach` starts beside a running job: see look_verb.h.
//   paceline-agent inside | sweep RUNTIME NAME | rank
//       What an agent starts: see container_run.h and launched_ranks.h.
//
// The exit status of `run` is 0 when the job ran through, 1 when it was stopped and 3 when it could not
// start. Backends use that only to end the other nodes: the record in the folder is what counts.

#include <sys/file.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <vector>

#include "agent/containers/container_run.h"
#include "agent/containers/payload.h"
#include "agent/ranks/launched_ranks.h"
#include "agent/run_job.h"
#include "agent/slurm/batch_job.h"
#include "agent/slurm/slurm_task.h"
#include "agent/streams/look_verb.h"
#include "agent/streams/packing.h"
#include "agent/streams/serve.h"
#include "base/errors.h"
#include "base/text.h"
#include "job/workload_report.h"

namespace paceline::agent {
namespace {

int run(const fs::path& folder, int node) {
  // The lock is held to the end, so that a resumed run can tell when this agent has finished.
  const Descriptor lock = open_to_read(folder / kJobFile);
  flock(lock.get(), LOCK_SH);
  const NodeRecord record = run_job(take_stored_job(folder), {.folder = folder, .node = node}, STDIN_FILENO);
  return !record.error.empty() ? kExitCouldNotRun : record.stopped ? kExitBadNews : kExitGood;
}

int dispatch(const std::string& own_name, const std::vector<std::string>& words) {
  if (is_payload_program(own_name)) start_payload_program(own_name, words);
  const std::string verb = words.empty() ? "" : words[0];
  if (verb == "run" && words.size() == 3) return run(fs::absolute(words[1]), std::stoi(words[2]));
  if (verb == "rank") return run_launched_rank(environment_variable(kTrialDirVariable).value_or(""));
  if (verb == "batch" && words.size() > 3)
    return lead_batch_job(words[1], words[2], {words.begin() + 3, words.end()});
  if (verb == "serve") {
    serve(words.size() > 1 ? fs::path(words[1]) : fs::temp_directory_path(), STDIN_FILENO, STDOUT_FILENO);
  } else if (verb == "pod" && words.size() == 3) {
    serve_pod(words[1], parse_number(words[2]).value());
  } else if (verb == "attach" && words.size() == 2) {
    attach_to_pod(words[1], STDIN_FILENO, STDOUT_FILENO);
  } else if (verb == "unpack" && words.size() == 2) {
    unpack(words[1], STDIN_FILENO, STDOUT_FILENO);
  } else if (verb == "slurm" && words.size() == 3) {
    run_slurm_task(words[1], words[2]);
  } else if (verb == "beside-batch" && words.size() == 4) {
    join_batch_job(words[1], words[2], words[3]);
  } else if (verb == "look") {
    serve_look(STDIN_FILENO, STDOUT_FILENO);
  } else if (verb == "inside") {
    serve_inside(STDIN_FILENO, STDOUT_FILENO);
  } else if (verb == "sweep" && words.size() == 3) {
    sweep_container(STDIN_FILENO, words[1], words[2]);
  } else {
    throw InputError("this program is started by `paceline run`");
  }
  return kExitGood;
}

}  // namespace
}  // namespace paceline::agent

int main(int argc, char** argv) {
  using namespace paceline;
  try {
    return agent::dispatch(fs::path(argv[0]).filename(), {argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "paceline-agent: %s\n", error.what());
    return kExitCouldNotRun;
  }
}
