#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/field.h"
#include "base/files.h"
#include "job/finding.h"

// This header says how far a run has got, from its folder alone and without disturbing it.
namespace paceline::report {

/// A Waiting is some ranks that are in the same operation.
struct Waiting {
  std::vector<int> ranks;
  /// Empty when the trace was too large to read.
  std::string operation;
};

/// A TrialStanding is what the files of a trial with no outcome show. What they cannot show is missing.
struct TrialStanding {
  /// "queued", "running", or "ended" for one that has yet to be judged.
  std::string state;
  std::string case_name;
  int number = 0;
  fs::path folder;
  /// The scheduler's name for the job.
  std::string job;
  std::optional<double> seconds;
  std::optional<double> seconds_since_output;
  std::optional<std::int64_t> step;
  std::optional<double> step_time_ms;
  /// Whether any traced call began or ended during the look.
  std::optional<bool> is_moving;
  std::optional<std::vector<Waiting>> waiting;
  /// For how long the job has stood still, once `hang_warning` has reported that.
  std::optional<double> stalled_seconds;
  std::vector<Finding> findings;
  /// Sentences on what cannot be known, and why.
  std::vector<std::string> notes;
};

/// A Liveness says whether a Paceline is at work on a run. One that is stopped was interrupted, or has died.
enum class Liveness { kRunning, kFinished, kStopped };
inline const EnumNames<Liveness> kLivenessNames = {"running", "finished", "stopped"};

/// A RunStatus is a run at one moment.
struct RunStatus {
  std::string name;
  fs::path folder;
  Liveness liveness = Liveness::kRunning;
  int passed = 0;
  int failed = 0;
  int errors = 0;
  /// The trials with no outcome, the running ones among them. Nothing when that is not known.
  std::optional<std::int64_t> left;
  /// The planner may stop sooner, or add a combination.
  bool left_may_change = false;
  std::vector<TrialStanding> trials;
  /// A finished run's answer.
  std::string answer;
};

/// Reads a bounded part of each log and trace. Throws InputError when `folder` holds no run.
RunStatus status_of(const fs::path& folder);

std::string to_text(const RunStatus& status);
Value to_value(const RunStatus& status);

}  // namespace paceline::report
