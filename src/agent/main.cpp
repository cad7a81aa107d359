// The node agent. Backends start it; people do not.
//
//   paceline-agent run FOLDER [--node K] [--master ADDRESS] [--hosts A,B] [--in-container] [--control]
//       Runs FOLDER/job.json. With --control, standard input carries stop requests and its end cancels the
//       job.
//   paceline-agent serve [SCRATCH] | pod FOLDER SECONDS | attach FOLDER | unpack FOLDER
//       For nodes that share no storage with the engine: see serve.h.
//   paceline-agent slurm FOLDER JOB_ID
//       What srun starts: see slurm_task.h.
//   paceline-agent inside | sweep RUNTIME NAME | rank
//       What an agent starts: see contain.h and launched_ranks.h.
//
// The exit status of `run` is 0 when the job ran through, 1 when it was stopped and 3 when it could not
// start. Backends use that only to end the other nodes: the record in the folder is what counts.

#include <sys/file.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <vector>

#include "agent/containers/contain.h"
#include "agent/containers/kit.h"
#include "agent/launched_ranks.h"
#include "agent/run_job.h"
#include "agent/serve.h"
#include "agent/slurm_task.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "job/workload_report.h"

namespace paceline::launch {
namespace {

int run(const std::vector<std::string>& words) {
  Placement placement{.folder = fs::absolute(words.at(1))};
  int control = -1;
  for (std::size_t i = 2; i < words.size(); ++i) {
    if (words[i] == "--control") {
      control = STDIN_FILENO;
    } else if (words[i] == "--node") {
      placement.node = static_cast<int>(parse_integer(words.at(++i)).value());
    } else if (words[i] == "--master") {
      placement.master_address = words.at(++i);
    } else if (words[i] == "--hosts") {
      for (const std::string_view host : split(words.at(++i), ',')) placement.hosts.emplace_back(host);
    } else if (words[i] == "--in-container") {
      placement.in_container = true;
    } else {
      throw InputError("unknown option " + words[i]);
    }
  }
  const fs::path path = placement.folder / kJobFile;
  // Held to the end, so that a resumed run can tell when this agent has finished.
  const Descriptor lock = open_to_read(path);
  flock(lock.get(), LOCK_SH);
  const Value document = parse_json(read_file(path), path);
  Job job = read_job(Field(document, path));
  job.secrets = take_secrets();
  const NodeRecord record = run_job(job, placement, control);
  return !record.error.empty() ? kExitCouldNotRun : record.stopped ? kExitBadNews : kExitGood;
}

int dispatch(const std::string& own_name, const std::vector<std::string>& words) {
  if (is_kit_program(own_name)) start_kit_program(own_name, words);
  const std::string verb = words.empty() ? "" : words[0];
  if (verb == "run" && words.size() >= 2) return run(words);
  if (verb == "rank") return run_launched_rank(environment_variable(kTrialDirVariable).value_or(""));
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
  } else if (verb == "inside") {
    serve_inside(STDIN_FILENO);
  } else if (verb == "sweep" && words.size() == 3) {
    sweep_container(STDIN_FILENO, words[1], words[2]);
  } else {
    throw InputError("this program is started by `paceline run`");
  }
  return kExitGood;
}

}  // namespace
}  // namespace paceline::launch

int main(int argc, char** argv) {
  using namespace paceline;
  try {
    return launch::dispatch(fs::path(argv[0]).filename(), {argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "paceline-agent: %s\n", error.what());
    return kExitCouldNotRun;
  }
}
