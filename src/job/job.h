#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/process.h"
#include "job/container.h"
#include "job/step.h"
#include "job/tool.h"

// This header describes a job, which the engine writes and the agents run.
namespace paceline {

/// The recorder writes to this folder below the trial's.
inline constexpr const char* kTraceFolder = "trace";

inline constexpr const char* kJobFile = "job.json";
inline constexpr const char* kMainStep = "main";
inline constexpr const char* kLauncherStep = "launcher";

/// Marks every process of one job, so that strays can be found after their agent has died.
inline constexpr const char* kJobIdVariable = "PACELINE_JOB_ID";
/// On a node, the folder of Paceline's helper programs and libraries.
inline constexpr const char* kHelpersVariable = "PACELINE_HELPERS";
/// A backend hands `Job::secrets` to the agent in variables with this prefix.
inline constexpr std::string_view kSecretPrefix = "PACELINE_SECRET_";

/// An IdleWatch says when a job counts as idle: after `grace` seconds, `window` seconds without activity.
struct IdleWatch {
  double grace = 60;
  double window = 30;

  bool operator==(const IdleWatch&) const = default;
};

/// A RankLauncher is a program such as torchrun that starts the main step's ranks in the agent's place.
struct RankLauncher {
  /// It runs on each node, or once. The agent adds to its command the program that becomes one rank.
  Step step;
  /// The first of these that is set tells a process its rank.
  std::vector<std::string> rank_variables;
};

/// A Job is what one trial runs, as the node agent reads it. Each node goes through the steps at its own
/// pace.
struct Job {
  /// Differs between any two attempts anywhere; lower-case letters, digits and dashes. After the last
  /// dash comes the number of the attempt.
  std::string id;
  /// For people: "CASE #3".
  std::string name;

  int nodes = 1;
  /// The target's names for the very nodes on which the job must run. When empty, the target chooses.
  std::vector<std::string> hosts;
  /// Nothing means one for each GPU that the node has, but at least `fewest_ranks_per_node`.
  std::optional<int> ranks_per_node;
  int fewest_ranks_per_node = 1;

  /// For all steps. The agent sets torchrun's variables before these.
  Variables env;
  /// When one of these fails, the trial could not start.
  std::vector<Step> before;
  Step main;
  /// These also run after `main` has failed.
  std::vector<Step> after;
  /// Without one, the agent starts the ranks.
  std::optional<RankLauncher> launcher;
  /// When there is one, Slurm gives the job the nodes that this script asks for, and `nodes` is only the
  /// least. The main step's command is then the script's name and arguments.
  std::string batch_script;
  /// These go around each process of the main step; the first is outermost.
  std::vector<Tool> tools;
  /// What each node finds in $PACELINE_ROLE. May be empty.
  std::vector<std::string> roles;
  std::optional<Container> container;
  /// Written into the trial's folder first, readable by the user alone.
  std::map<std::string, std::string> files;

  /// Where the steps run; where the agent does when empty.
  std::string directory;
  std::optional<double> timeout;
  /// Seconds between SIGTERM and SIGKILL.
  double stop_grace = 2;
  IdleWatch idle;
  /// The agents look at the ranks' stacks in the last seconds before the time limit.
  bool looks_at_time_limit = true;
  /// The agents sample the ranks' stacks all through the trial, to show where a straggler's time goes.
  bool takes_profile = false;

  /// For the backend: the `target:` of a case that has its own.
  Value target;

  /// The values of the `{secret: NAME}` texts. Not part of the stored form.
  Environment secrets;
};

inline bool uses_pyxis(const Job& job) {
  return job.container && job.container->runtime == Container::Runtime::kPyxis;
}

/// "rank-3" for the main step's ranks, else "STEP.rank-3" or "STEP.node-0".
std::string output_name(const Step& step, int node, std::optional<int> rank);

/// `Job::secrets` under the names by which the agent takes them.
Environment secrets_for_agent(const Job& job);

Value to_value(const Job& job);
Job read_job(const Field& root);
std::map<std::string, std::string> read_files(const Field& map);

}  // namespace paceline
