#include "doors/madengine/command/model_run.h"

#include <fmt/core.h>

#include <fstream>

#include "base/errors.h"
#include "doors/madengine/command/common.h"
#include "doors/madengine/command/image_build.h"
#include "doors/madengine/results/result_files.h"
#include "launch/survey.h"

namespace paceline::cli {
namespace {

using namespace madengine;

bool accepts_connections(const std::string& host, const std::string& port) {
  constexpr double kPatienceSeconds = 10;
  return run_captured({.arguments = {"bash", "-c", R"(: <>"/dev/tcp/$0/$1")", host, port}}, kPatienceSeconds)
      .status.ok();
}

/// A file's time, since a file server's clock need not be ours.
fs::file_time_type files_now() {
  make_directories("paceline-runs");
  const ScratchFolder mark("paceline-runs/.now-");
  return fs::last_write_time(mark.path());
}

}  // namespace

Site probe_site() {
  return {.gpus = agent::find_gpus(current_environment()),
          .slurm_gpus =
              [](const std::string& partition) { return launch::slurm_gpus_per_node(listed(partition)); },
          .answers = accepts_connections};
}

std::optional<ModelOutcome> run_model(const Request& request, Plan plan, const MadRunExtras& extras) {
  try {
    provide_image(request, plan, extras.registry, extras.is_live);
    const fs::file_time_type started = files_now();
    const std::size_t rows =
        plan.deployment.runs_on_host() ? check_result_files({.perf_csv = request.flags.output}) : 0;
    const LoneTrial trial = run_lone_trial(plan.experiment, extras.is_live);
    if (!trial.outcome) return std::nullopt;
    ModelOutcome outcome =
        read_model_outcome(request, plan, {trial.folder, *trial.outcome, trial.handle, started, rows});
    for (const fs::path& log : outcome.logs) {
      if (extras.is_live) break;
      std::ifstream stream(log);
      for (std::string line; std::getline(stream, line);) fmt::print("{}\n", line);
    }
    if (outcome.status == kFailure) outcome.notes.push_back("its files are in " + trial.folder.string());
    if (extras.keep_alive && plan.deployment.is_local()) keep_a_container(trial.job, trial.folder);
    return outcome;
  } catch (const RunError& error) {
    return without_running(request, kFailure, error.what());
  } catch (const InputError& error) {
    return without_running(request, kFailure, error.what());
  }
}

}  // namespace paceline::cli
