#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/process.h"
#include "experiment/cause.h"
#include "experiment/settings/detectors.h"
#include "job/finding.h"
#include "job/hardware_note.h"

namespace paceline {

/// A TrialStatus says how a trial ended. An error says nothing about the workload: the trial could not start,
/// or its node went away.
enum class TrialStatus { kPassed, kFailed, kError };
inline const EnumNames<TrialStatus> kTrialStatuses = {"passed", "failed", "error"};
std::string_view name_of(TrialStatus status);

inline constexpr const char* kWallTimeMetric = "wall_time_s";
inline constexpr const char* kStepTimeMetric = "step_time_ms";

/// These are the reasons for which the engine sets `Outcome::cut_short`.
inline constexpr const char* kStoppedAtTimeLimit = "stopped at its time limit";
inline constexpr const char* kStoppedByDependency = "stopped when the case that it ran beside ended";

/// An Outcome is what one trial showed, as the journal stores it.
struct Outcome {
  TrialStatus status = TrialStatus::kPassed;
  Cause cause = Cause::kNone;
  /// This tells a person why the trial did not pass.
  std::string evidence;
  /// Why the trial was ended early, if that alone is no failure: "stopped at its time limit". Usually empty.
  std::string cut_short;
  /// How the first process that failed by itself ended.
  std::optional<ExitStatus> exit;
  /// The metrics of a trial that did not pass are no score.
  std::map<std::string, double> metrics;
  std::vector<Finding> findings;
  FiredDetectors detectors;
  std::vector<std::string> notes;

  std::vector<std::string> hosts;
  int ranks = 0;
  /// The vendor is empty when the nodes have no GPU.
  std::string gpu_vendor;
  /// The case's variables that every node had set to the same value anyway.
  std::vector<std::string> redundant_variables;
  std::vector<HardwareNote> hardware;
  /// For a trial on chosen hosts, each host's versions and link widths, by which a fleet compares all its
  /// nodes.
  std::map<std::string, std::map<std::string, std::string>> host_facts;

  std::optional<double> metric(const std::string& name) const;
  bool operator==(const Outcome&) const = default;
};

Value to_value(const Outcome& outcome);
Outcome read_outcome(const Field& field);

}  // namespace paceline
