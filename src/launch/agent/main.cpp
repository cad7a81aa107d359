// The node agent. Backends start it; people do not.
//
//   paceline-agent run FOLDER [--node K] [--master ADDRESS] [--control]
//       Runs FOLDER/job.json. With --control, standard input carries stop requests and its end cancels the
//       job.
//   paceline-agent serve
//       Takes jobs from standard input and returns their files on standard output.
//
// The exit status of `run` is 0 when the job ran through, 1 when it was stopped and 3 when it could not
// start. Backends use that only to end the other nodes: the record in the folder is what counts.

#include <sys/file.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <vector>

#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "launch/agent/channel.h"
#include "launch/agent/run_job.h"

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

}  // namespace
}  // namespace paceline::launch

int main(int argc, char** argv) {
  using namespace paceline;
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    if (words.size() >= 2 && words[0] == "run") return launch::run(words);
    if (words.size() != 1 || words[0] != "serve")
      throw InputError("this program is started by `paceline run`");
    launch::serve(STDIN_FILENO, STDOUT_FILENO);
    return kExitGood;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "paceline-agent: %s\n", error.what());
    return kExitCouldNotRun;
  }
}
