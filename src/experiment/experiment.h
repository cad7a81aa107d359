#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "experiment/design.h"
#include "experiment/job_spec.h"
#include "experiment/settings/hooks.h"
#include "experiment/targets/target.h"

namespace paceline {

inline constexpr std::size_t kMaxCases = 10'000;
inline constexpr int kMaxTrials = 1'000'000;

/// A Dependency makes a case wait on another. A case has ended when its last trial has, or it will run no
/// more.
struct Dependency {
  enum class Kind {
    /// The case starts once the other is running on its nodes, not merely queued, or has ended.
    kStartAfterStart,
    kStartAfterEnd,
    /// The case is background load, and is stopped when the other ends. A trial that is stopped so has
    /// passed.
    kStopAfterEnd,
  };

  Kind kind = Kind::kStartAfterEnd;
  /// The other case's name.
  std::string on;
};

/// A Case is one job of an experiment, which runs once in each of its trials.
struct Case {
  std::string name;
  JobSpec job;
  /// Overrides the experiment's fixed number.
  std::optional<int> trials;
  /// "FILE:LINE: cases[2]", for error messages.
  std::string place;
  /// Only the Listed design has dependencies.
  std::vector<Dependency> depends;
  /// Replaces the experiment's target, with whole settings of the same kind or with `local`. How many trials
  /// run at once, and an allocation that they share, remain the experiment's.
  std::optional<Target> target;
};

/// Retention says how much of a trial's folder is kept. The job and the nodes' records always are.
enum class Retention { kNone, kLog, kSummary, kFull };
inline const EnumNames<Retention> kRetentionNames = {"none", "log", "summary", "full"};

/// An Experiment says what to run and what to ask of it. Every door makes one.
struct Experiment {
  std::string name;
  /// Where it was read from, for error messages.
  std::string file;
  std::vector<Case> cases;
  std::size_t baseline = 0;
  Target target;
  /// A run that is given no seed draws one when it starts.
  std::optional<std::int64_t> seed;

  Design design;
  /// A cure that takes this many times the baseline's time may only be hiding a race.
  double confound_threshold = 1.15;
  /// What is kept of a trial's folder, indexed by its `TrialStatus`.
  std::array<Retention, 3> retain = {Retention::kFull, Retention::kFull, Retention::kFull};
  Hooks hooks;

  /// The values of the `{secret: NAME}` texts. Not part of the stored form.
  Environment secrets;

  /// Null when the cases are compared by how often they fail.
  const Goal* goal() const;
  /// These three are null for any other design.
  const Search* search() const { return std::get_if<Search>(&design); }
  const Fleet* fleet() const { return std::get_if<Fleet>(&design); }
  const Bisect* bisect() const { return std::get_if<Bisect>(&design); }
  /// The axes that a search sweeps. No other design has any.
  const std::vector<Axis>& axes() const;
  /// The number of trials of each case. Nothing for `trials: auto`.
  std::optional<int> trials() const;
};

/// Adds a case for each mitigation, or for all that could matter when `names` is {"all"}.
void add_mitigation_cases(const std::vector<std::string>& names, const Registry& registry,
                          const std::string& place, Experiment& experiment);

/// Returns the target's `parallel`, raised where a dependency needs cases to overlap, or a fleet's groups.
int trials_at_once(const Experiment& experiment);

/// Returns an experiment with one trial of `chosen`, on the same target.
Experiment with_only(const Experiment& experiment, Case chosen);

/// Turns the literal values of variables such as HF_TOKEN into secrets, so that they are not written down.
/// Returns the names that they now go by.
std::vector<std::string> hide_literal_secrets(Experiment& experiment);

/// Takes the values that `secrets` lacks from this process's variables. Throws InputError for a missing one.
void fetch_secrets(Experiment& experiment);

}  // namespace paceline
