#include "launch/backend.h"

#include <algorithm>

#include "base/errors.h"
#include "base/text.h"
#include "experiment/experiment_file.h"
#include "experiment/space.h"
#include "launch/backends/kubernetes/kubernetes.h"
#include "launch/backends/local.h"
#include "launch/backends/mixed.h"
#include "launch/backends/slurm/slurm.h"
#include "launch/backends/ssh.h"

namespace paceline::launch {
namespace {

template <typename Settings>
const Settings* settings_of(const Target& target) {
  return std::get_if<Settings>(&target.settings);
}

template <typename Settings>
Settings side_by_side(Settings settings, const Experiment& experiment) {
  settings.parallel = trials_at_once(experiment);
  return settings;
}

/// What one allocation must hold for each trial that runs at once.
int most_nodes(const Experiment& experiment) {
  const SlurmTarget& shared = *settings_of<SlurmTarget>(experiment.target);
  int most = 1;
  for (const Case& each : experiment.cases) {
    if (each.target && each.target->is_local()) continue;
    most = std::max(most, each.job.nodes);
    // It may ask for any of the listed nodes.
    if (each.target && settings_of<SlurmTarget>(*each.target)->nodelist != shared.nodelist)
      most = std::max(most, static_cast<int>(slurm::listed_nodes(shared)));
  }
  for (const Axis& axis : experiment.axes()) {
    if (axis.kind == Axis::Kind::kNodes)
      most = std::max(most, static_cast<int>(std::ranges::max(axis.values, {}, &Value::integer).integer()));
  }
  return most;
}

void check_own_target(const Case& each, const Target& shared) {
  if (!each.target || each.target->is_local()) return;
  const auto fail = [&](const std::string& message) { throw InputError(each.place + ": " + message); };
  if (each.target->settings.index() != shared.settings.index() || settings_of<SshTarget>(shared) != nullptr)
    fail("a case's own target is local, or other settings for the experiment's Slurm or Kubernetes");
  const auto* own = settings_of<KubernetesTarget>(*each.target);
  const auto* usual = settings_of<KubernetesTarget>(shared);
  if (own != nullptr && (own->context != usual->context || own->name_space != usual->name_space))
    fail("a case's own target needs the experiment's context and namespace");
}

void check_fit(const Case& each, const Target& target) {
  const auto fail = [&](const std::string& message) { throw InputError(each.place + ": " + message); };
  const auto* slurm = settings_of<SlurmTarget>(target);
  const auto* ssh = settings_of<SshTarget>(target);
  const bool on_kubernetes = settings_of<KubernetesTarget>(target) != nullptr;
  const auto listed = ssh != nullptr     ? std::ssize(ssh->hosts)
                      : slurm != nullptr ? slurm::listed_nodes(*slurm)
                                         : -1;
  if (listed >= 0 && listed < each.job.nodes)
    fail("needs " + count_of(each.job.nodes, "node") + ", but the target lists " + std::to_string(listed));
  if (each.job.dockerfile && !target.is_local())
    fail(
        "other machines cannot use an image built here; push it with `paceline build`, and run its manifest");
  const bool has_image = !each.job.image.empty() || each.job.dockerfile;
  if (on_kubernetes && !has_image) fail("a pod needs an image; name one with image:");
  if (slurm == nullptr && !on_kubernetes && has_image &&
      each.job.container.runtime == Container::Runtime::kPyxis)
    fail("Pyxis is a part of Slurm; give target: slurm, or another container runtime");
}

std::unique_ptr<Backend> shared_backend(const Experiment& experiment) {
  if (const auto* target = settings_of<SlurmTarget>(experiment.target))
    return slurm::make_backend(side_by_side(*target, experiment), most_nodes(experiment));
  if (const auto* target = settings_of<KubernetesTarget>(experiment.target))
    return kubernetes::make_backend(side_by_side(*target, experiment), experiment.secrets);
  const auto* target = settings_of<SshTarget>(experiment.target);
  return target != nullptr ? make_ssh_backend(*target) : make_local_backend(trials_at_once(experiment));
}

}  // namespace

std::optional<Target> own_target(const Job& job) {
  return job.target.is_null() ? std::nullopt : std::optional(read_target(Field(job.target, kJobFile)));
}

void check_target(const Experiment& experiment) {
  check_dependencies(experiment);
  if (settings_of<SshTarget>(experiment.target) != nullptr && trials_at_once(experiment) > 1)
    throw InputError(experiment.file +
                     ": these dependencies need trials side by side, and ssh runs one at a time");
  for (const Case& each : cases_to_check(experiment)) {
    check_own_target(each, experiment.target);
    check_fit(each, each.target ? *each.target : experiment.target);
  }
}

std::string describe_submission(const Experiment& experiment, const RunPlace& run, const Job& job,
                                const fs::path& folder) {
  const auto own = own_target(job);
  const Target& target = own ? *own : experiment.target;
  if (settings_of<SlurmTarget>(target) != nullptr) {
    const SlurmTarget shared = side_by_side(*settings_of<SlurmTarget>(experiment.target), experiment);
    return slurm::describe(shared, shared.one_allocation ? most_nodes(experiment) : job.nodes, run, job,
                           folder);
  }
  if (const auto* settings = settings_of<KubernetesTarget>(target))
    return kubernetes::describe(*settings, run, job);
  const auto* settings = settings_of<SshTarget>(target);
  return settings != nullptr ? describe_ssh(*settings, job) : "";
}

std::unique_ptr<Backend> make_backend(const Experiment& experiment) {
  const auto stays_here = [](const Case& each) { return each.target && each.target->is_local(); };
  const bool is_mixed = !experiment.target.is_local() && std::ranges::any_of(experiment.cases, stays_here);
  return is_mixed ? with_local_jobs(shared_backend(experiment)) : shared_backend(experiment);
}

}  // namespace paceline::launch
