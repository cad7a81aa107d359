#pragma once

#include <string>
#include <vector>

#include "base/value.h"
#include "experiment/targets/target.h"

// This header says where a job that Paceline did not start may run, and how to get an agent there.
namespace paceline::launch::attach {

/// A Place is a node or a container in which an agent searches for the job.
struct Place {
  /// For messages: "node", "pod" or "host", and its name. A pod's containers share both.
  std::string kind;
  std::string name;
  /// It starts the agent, with the stream as its input and output.
  std::vector<std::string> command;
  /// The command waits for the agent to be sent first.
  bool needs_agent = true;
  /// Why it cannot be reached, where that is known beforehand.
  std::string error;
};

/// A Site is all the places of one job.
struct Site {
  /// For messages: "in Slurm job 12".
  std::string where;
  std::vector<Place> places;
  /// The agents' first message, which agent/streams/look_verb.h explains.
  Value search = Value::map();
  /// The job cannot have other nodes.
  bool is_whole = false;
  /// Much else runs there, so only what is certain to be a rank counts.
  bool is_shared = false;
  /// How the user can choose among several jobs.
  std::string how_to_choose;
};

/// These throw InputError when there is no such job, and RunError when the cluster cannot be asked.
Site site_of_processes(const std::vector<int>& pids);
/// `id` is as Slurm spells it: 12, 12_3 for an array's task, 12+1 for a heterogeneous job, or any of them and
/// .STEP.
Site site_of_slurm_job(const SlurmTarget& target, const std::string& id);
Site site_of_pods(const KubernetesTarget& target, const std::string& selector);
Site site_of_hosts(const SshTarget& target);

}  // namespace paceline::launch::attach
