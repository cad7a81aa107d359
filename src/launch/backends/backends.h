#pragma once

#include <memory>
#include <string>

#include "experiment/experiment.h"
#include "launch/backend.h"

// Each kind of target has an overload of `backend_for` and of `submission_text`. They are chosen by
// std::visit, so the compiler names what a new kind lacks.
namespace paceline::launch {

/// Runs jobs on this machine, with an agent for each of a job's nodes.
std::unique_ptr<Backend> backend_for(const LocalTarget& target, const Experiment& experiment);
/// Runs one agent on each node. The engine and the agents share the trial's folder and talk through its
/// `Mailbox`, so jobs go on when the engine dies.
std::unique_ptr<Backend> backend_for(const SlurmTarget& target, const Experiment& experiment);
/// Runs a trial as an Indexed Job with a pod for each node. The job, its secrets and its files all travel
/// through `kubectl exec`, so the manifests hold none of them. A pod goes on when that stream breaks or the
/// engine dies.
std::unique_ptr<Backend> backend_for(const KubernetesTarget& target, const Experiment& experiment);
/// Keeps one connection to each host that a job needs, which carries the payload, the jobs and their files.
std::unique_ptr<Backend> backend_for(const SshTarget& target, const Experiment& experiment);

/// A Submission is a job that a dry run describes, with the places that it would have.
struct Submission {
  const Experiment& experiment;
  const RunPlace& run;
  const Job& job;
  const fs::path& folder;
};

inline std::string submission_text(const LocalTarget& /*target*/, const Submission& /*submission*/) {
  return "";
}
std::string submission_text(const SlurmTarget& target, const Submission& submission);
std::string submission_text(const KubernetesTarget& target, const Submission& submission);
std::string submission_text(const SshTarget& target, const Submission& submission);

/// Runs the jobs whose own target is `local` on this machine, and hands the rest to `cluster`.
std::unique_ptr<Backend> with_local_jobs(std::unique_ptr<Backend> cluster);

/// The target of the job's case, if that has its own.
std::optional<Target> own_target(const Job& job);

}  // namespace paceline::launch
