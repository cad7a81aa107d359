#include "launch/backend.h"

#include <algorithm>

#include "base/errors.h"
#include "base/text.h"
#include "launch/backends/kubernetes/kubernetes.h"
#include "launch/backends/local.h"
#include "launch/backends/slurm/slurm.h"
#include "launch/backends/ssh.h"

namespace paceline::launch {
namespace {

template <typename Settings>
const Settings* target_of(const Experiment& experiment) {
  return std::get_if<Settings>(&experiment.target.settings);
}

int most_nodes(const Experiment& experiment) {
  int most = 1;
  for (const Case& each : experiment.cases) most = std::max(most, each.job.nodes);
  return most;
}

}  // namespace

void check_target(const Experiment& experiment) {
  const auto* slurm = target_of<SlurmTarget>(experiment);
  const auto* ssh = target_of<SshTarget>(experiment);
  const bool on_kubernetes = target_of<KubernetesTarget>(experiment) != nullptr;
  const auto listed = ssh != nullptr     ? std::ssize(ssh->hosts)
                      : slurm != nullptr ? slurm::listed_nodes(*slurm)
                                         : -1;
  for (const Case& each : experiment.cases) {
    const auto fail = [&](const std::string& message) { throw InputError(each.place + ": " + message); };
    if (listed >= 0 && listed < each.job.nodes)
      fail("needs " + count_of(each.job.nodes, "node") + ", but the target lists " + std::to_string(listed));
    if (each.job.dockerfile && !experiment.target.is_local())
      fail(
          "other machines cannot use an image built here; push it with `paceline build`, and run its "
          "manifest");
    const bool has_image = !each.job.image.empty() || each.job.dockerfile;
    if (on_kubernetes && !has_image) fail("a pod needs an image; name one with image:");
    if (slurm == nullptr && !on_kubernetes && has_image &&
        each.job.container.runtime == Container::Runtime::kPyxis) {
      fail("Pyxis is a part of Slurm; give target: slurm, or another container runtime");
    }
  }
}

std::string describe_submission(const Experiment& experiment, const RunPlace& run, const Job& job,
                                const fs::path& folder) {
  if (const auto* target = target_of<SlurmTarget>(experiment))
    return slurm::describe(*target, most_nodes(experiment), run, job, folder);
  if (const auto* target = target_of<KubernetesTarget>(experiment))
    return kubernetes::describe(*target, run, job);
  const auto* target = target_of<SshTarget>(experiment);
  return target != nullptr ? describe_ssh(*target, job) : "";
}

std::unique_ptr<Backend> make_backend(const Experiment& experiment) {
  if (const auto* target = target_of<SlurmTarget>(experiment))
    return slurm::make_backend(*target, most_nodes(experiment));
  if (const auto* target = target_of<KubernetesTarget>(experiment)) return kubernetes::make_backend(*target);
  const auto* target = target_of<SshTarget>(experiment);
  return target != nullptr ? make_ssh_backend(*target) : make_local_backend();
}

bool ran_to_its_end(const Job& job, const fs::path& folder) {
  try {
    const std::vector<NodeRecord> records = read_node_records(folder);
    return std::ssize(records) >= job.nodes &&
           std::ranges::count(records, StopReason::kCancelled, &NodeRecord::stopped) == 0;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace paceline::launch
