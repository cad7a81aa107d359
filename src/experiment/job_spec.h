#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "experiment/settings/detectors.h"
#include "experiment/settings/launcher_settings.h"
#include "experiment/settings/log_settings.h"
#include "experiment/settings/registry.h"
#include "experiment/settings/trace_settings.h"
#include "experiment/workload.h"
#include "job/container.h"
#include "job/job.h"

namespace paceline {

inline constexpr int kMaxRanks = 1 << 20;
inline constexpr int kMaxRanksPerNode = 1024;

/// Ranks says how many ranks a job has.
struct Ranks {
  enum class Rule {
    /// A command gets one rank on each node; a workload chooses for itself.
    kUnstated,
    kTotal,
    kPerNode,
    kPerGpu,
  };
  Rule rule = Rule::kUnstated;
  int count = 0;

  bool operator==(const Ranks&) const = default;
};

/// A JobSpec holds the keys of experiment.yaml that describe a job, each of which a case may override.
struct JobSpec {
  /// The command is empty for `race`. In it, `{name}` still stands for each parameter.
  std::vector<Text> command;
  /// The text of a script for sbatch, whose name and arguments `command` then holds.
  std::string batch_script;
  /// This is `race`, or else the name under which `command` was found.
  std::string workload;
  Value config = Value::map();
  Value params = Value::map();
  /// A registered workload that is distributed needs at least this many ranks.
  std::optional<int> min_ranks;

  /// A container image to run in.
  std::string image;
  /// A Dockerfile stands in place of `image` until it has been built.
  std::optional<ImageBuild> dockerfile;
  /// This says how the image is run. `container.image` stays empty.
  Container container;
  LauncherSettings launcher;
  /// The tools have their presets filled in, and the first is outermost.
  std::vector<Tool> tools;

  int nodes = 1;
  Ranks ranks;

  /// The mitigations' variables are already part of `env`.
  std::vector<Mitigation> mitigations;
  Variables env;
  std::vector<Step> before;
  std::vector<Step> after;
  std::map<std::string, std::string> files;
  std::string directory;

  std::optional<double> timeout;
  std::optional<double> hang_timeout;
  /// A stall of so many seconds is reported, and the job goes on.
  std::optional<double> hang_warning;
  double stop_grace = Job{}.stop_grace;
  std::optional<TraceSettings> trace;
  LogSettings logs;
  DetectorSettings detectors;
  PassRule pass;
  std::vector<DerivedMetric> metrics;

  bool operator==(const JobSpec&) const = default;
};

const std::vector<std::string>& job_keys();

/// A parameter is used as it was spelt, so `1.10` must not be stored as 1.1.
Value read_param(const Field& field);

/// Reads the job keys that `map` has over `spec`. Mitigations beat the variables that `spec` came with,
/// and the map's own `env` beats both.
void read_job_keys(const Field& map, const Registry& registry, JobSpec& spec);

/// Adds the mitigations and their variables. Throws InputError, starting with `place`, when two disagree.
void apply_mitigations(const std::vector<Mitigation>& mitigations, const std::string& place, JobSpec& spec);

/// Sets a workload by name, with its command if it is registered.
void set_workload(const std::string& name, const Registry& registry, JobSpec& spec);

/// Writes every job key but `env` and `mitigations`, with null for what is unset.
Value job_keys_value(const JobSpec& spec);

/// The job's `logs`, with the units and directions that its `metrics` declare. It is not for reading logs.
LogSettings metric_declarations(const JobSpec& spec);

/// Lists the variables that `spec` sets otherwise than `baseline` does.
Variables changed_variables(const JobSpec& spec, const JobSpec& baseline);
/// Whether the two differ in nothing but variables.
bool differs_only_in_variables(const JobSpec& spec, const JobSpec& baseline);

}  // namespace paceline
