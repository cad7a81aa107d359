#include "launch/fleet_hosts.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "driver/driver.h"
#include "driver/options.h"
#include "launch/survey.h"

namespace paceline::driver {
namespace {

/// Where Slurm confines devices, a job that asks for no GPU sees none, and the built-in checks would test
/// CPUs.
void ask_for_the_nodes_gpus(Experiment& experiment) {
  const auto* slurm = std::get_if<SlurmTarget>(&experiment.target.settings);
  const auto is_built_in = [](const Case& each) {
    return is_among(each.job.workload, "node-check link-check");
  };
  const auto names_gpus = [](const std::string& word) {
    return contains_any(word, {"--gres", "--gpus", "-G"});
  };
  if (slurm == nullptr || slurm->gpus_per_node || environment_variable("SLURM_JOB_ID") ||
      std::ranges::any_of(slurm->sbatch_args, names_gpus) ||
      std::ranges::none_of(experiment.cases, is_built_in))
    return;
  constexpr double kPatienceSeconds = 120;
  if (!launch::slurm_confines_tasks(kPatienceSeconds)) return;
  const auto gpus = launch::slurm_gpus_per_node(comma_items({slurm->partition}));
  if (gpus.value_or(0) == 0) return;
  const Value target = merged(experiment.target.written.is_map() ? experiment.target.written : Value::map(),
                              Value::map({{"slurm", Value::map({{"gpus_per_node", *gpus}})}}));
  experiment.target = read_target(Field(target, experiment.file));
}

}  // namespace

void find_fleet_hosts(Experiment& experiment) {
  auto* fleet = std::get_if<Fleet>(&experiment.design);
  if (fleet == nullptr) return;
  ask_for_the_nodes_gpus(experiment);
  fleet->hosts = launch::list_hosts(experiment.target);
  const std::string size = count_of(std::ssize(fleet->hosts), "node");
  const auto is_too_large = [&](const Case& each) { return each.job.nodes > std::ssize(fleet->hosts); };
  const std::vector<Case> dropped = those(experiment.cases, is_too_large);
  if (dropped.size() == experiment.cases.size()) {
    throw InputError(fmt::format("{}: a group has {} nodes, but the target has {}{}", experiment.file,
                                 dropped[0].job.nodes, size,
                                 experiment.target.is_local() ? ", this machine; give --target" : ""));
  }
  for (const Case& each : dropped)
    warn({fmt::format("the check {} needs {} nodes and is left out, since the target has {}.", each.name,
                      each.job.nodes, size)});
  std::erase_if(experiment.cases, is_too_large);
  experiment.baseline = 0;
  fleet->all_pairs = fleet->all_pairs && fleet->hosts.size() > 1;
}

}  // namespace paceline::driver
