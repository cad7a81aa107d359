#include "launch/targets.h"

#include <algorithm>

#include "agent/containers/container_command.h"
#include "agent/requests.h"
#include "base/errors.h"
#include "base/text.h"
#include "experiment/experiment_file.h"
#include "experiment/space.h"
#include "job/architecture.h"
#include "launch/backends/backends.h"
#include "launch/backends/kubernetes/objects.h"
#include "launch/backends/slurm/pyxis.h"
#include "launch/backends/slurm/scripts.h"
#include "launch/survey.h"
#include "launch/wrappers/launcher.h"

namespace paceline::launch {
namespace {

[[noreturn]] void refuse(const Case& each, const std::string& message) {
  throw InputError(each.place + ": " + message);
}

bool has_image(const Case& each) { return !each.job.image.empty() || each.job.dockerfile; }

/// `listed` is negative when the target does not list its nodes.
void check_listed_nodes(const Case& each, std::ptrdiff_t listed) {
  if (listed >= 0 && listed < each.job.nodes)
    refuse(each,
           "needs " + count_of(each.job.nodes, "node") + ", but the target lists " + std::to_string(listed));
}

void check_fit(const Case& each, const LocalTarget& /*target*/) {
  if (has_image(each) && each.job.container.runtime == Container::Runtime::kPyxis)
    refuse(each, "Pyxis is a part of Slurm; give target: slurm, or another container runtime");
}

void check_fit(const Case& each, const SshTarget& target) {
  check_listed_nodes(each, std::ssize(target.hosts));
  check_fit(each, LocalTarget{});
}

void check_fit(const Case& each, const SlurmTarget& target) {
  check_listed_nodes(each, slurm::listed_nodes(target));
  if (!each.job.batch_script.empty() && (target.one_allocation || target.preflight))
    refuse(each,
           "a batch script is a job of its own, so one_allocation and preflight cannot be used with it");
}

void check_fit(const Case& each, const KubernetesTarget& target) {
  if (!has_image(each)) refuse(each, "a pod needs an image; name one with image:");
  const std::string selected = kubernetes::node_selector_of(target)[kArchitectureLabel].text();
  if (!selected.empty() && selected != kOwnArchitecture.label)
    refuse(each, foreign_architecture("each node that the target selects", selected));
}

void check_own_target(const Case& each, const Target& shared) {
  if (!each.target || each.target->is_local()) return;
  if (each.target->settings.index() != shared.settings.index() ||
      std::holds_alternative<SshTarget>(shared.settings))
    refuse(each, "a case's own target is local, or other settings for the experiment's Slurm or Kubernetes");
  const auto* own = std::get_if<KubernetesTarget>(&each.target->settings);
  const auto* usual = std::get_if<KubernetesTarget>(&shared.settings);
  if (own != nullptr && (own->context != usual->context || own->name_space != usual->name_space))
    refuse(each, "a case's own target needs the experiment's context and namespace");
}

/// A fleet chooses the nodes of each job itself.
void check_placeable(const Case& each, const Target& shared) {
  if (!each.job.batch_script.empty()) {
    refuse(each,
           "a batch script asks for its own nodes, so a fleet cannot place it; give its command, with nodes: "
           "as the size of a group");
  }
  if (each.target && each.target->is_local() && !shared.is_local())
    refuse(each, "a fleet's checks run on the fleet's nodes, so a case's own target cannot be local");
  const auto* cluster = std::get_if<KubernetesTarget>(&(each.target ? *each.target : shared).settings);
  if (cluster != nullptr && !cluster->pod["nodeName"].is_null())
    refuse(each, "a fleet chooses each pod's node, so the target's pod cannot have a nodeName");
}

void check_programs_here(const Case& each) {
  const JobSpec& spec = each.job;
  if (has_image(each)) {
    agent::find_runtime(spec.container.runtime);
    return;
  }
  const Text* own_path = find_variable(spec.env, "PATH");
  if (!spec.before.empty() || (own_path != nullptr && own_path->kind != Text::Kind::kLiteral)) return;
  const std::string path = own_path != nullptr ? own_path->text : environment_variable("PATH").value_or("");
  const auto fail = [&](const std::string& need) {
    throw RunError(each.place + ": " + need + ", which is not on the PATH");
  };
  const Tool launcher{.command = launcher_command(spec.launcher, spec.nodes)};
  if (!spec.launcher.script && agent::usable_command(launcher, path) == nullptr)
    fail("the launcher " + spec.launcher.name + " needs " + launcher.command[0].text);
  for (const Tool& tool : spec.tools) {
    if (!tool.before.empty() || find_variable(tool.env, "PATH") != nullptr) return;
    if (agent::usable_command(tool, path) == nullptr) fail(agent::missing_tool_message(tool));
  }
}

}  // namespace

std::optional<Target> own_target(const Job& job) {
  return job.target.is_null() ? std::nullopt : std::optional(read_target(Field(job.target, kJobFile)));
}

void check_target(const Experiment& experiment) {
  check_dependencies(experiment);
  const bool is_fleet = experiment.fleet() != nullptr;
  if (std::holds_alternative<SshTarget>(experiment.target.settings) && !is_fleet &&
      trials_at_once(experiment) > 1)
    throw InputError(experiment.file +
                     ": these dependencies need trials side by side, and ssh runs one at a time");
  for (const Case& each : cases_to_check(experiment)) {
    check_own_target(each, experiment.target);
    if (is_fleet) check_placeable(each, experiment.target);
    const Target& target = each.target ? *each.target : experiment.target;
    if (!each.job.batch_script.empty() && !std::holds_alternative<SlurmTarget>(target.settings))
      refuse(each,
             "a batch script needs the target slurm. To run it as a plain script: paceline run -- bash FILE");
    if (each.job.dockerfile && !target.is_local())
      refuse(each,
             "other machines cannot use an image built here; push it with `paceline build`, and run its "
             "manifest");
    std::visit([&](const auto& settings) { check_fit(each, settings); }, target.settings);
  }
}

std::string describe_submission(const Experiment& experiment, const RunPlace& run, const Job& job,
                                const fs::path& folder) {
  const Submission submission{experiment, run, job, folder};
  return std::visit([&](const auto& settings) { return submission_text(settings, submission); },
                    own_target(job).value_or(experiment.target).settings);
}

std::unique_ptr<Backend> make_backend(const Experiment& experiment) {
  const auto stays_here = [](const Case& each) { return each.target && each.target->is_local(); };
  const bool is_mixed = !experiment.target.is_local() && std::ranges::any_of(experiment.cases, stays_here);
  auto shared = std::visit([&](const auto& settings) { return backend_for(settings, experiment); },
                           experiment.target.settings);
  return is_mixed ? with_local_jobs(std::move(shared)) : std::move(shared);
}

void preflight(const Experiment& experiment) {
  for (const Case& each : experiment.cases) {
    if (each.target.value_or(experiment.target).is_local()) check_programs_here(each);
  }
}

void settle_runtimes(Experiment& experiment) {
  constexpr double kPatienceSeconds = 30;
  std::optional<bool> has_pyxis;
  for (Case& each : experiment.cases) {
    JobSpec& spec = each.job;
    const Target& target = each.target ? *each.target : experiment.target;
    if (spec.image.empty() || spec.container.runtime != Container::Runtime::kAuto ||
        !std::holds_alternative<SlurmTarget>(target.settings) || !slurm::suits_pyxis(spec))
      continue;
    if (!has_pyxis) has_pyxis = slurm_has_pyxis(kPatienceSeconds);
    if (*has_pyxis && (spec.image.ends_with(".sqsh") || !agent::has_working_runtime()))
      spec.container.runtime = Container::Runtime::kPyxis;
  }
}

}  // namespace paceline::launch
