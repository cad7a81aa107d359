#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "experiment/job_spec.h"
#include "experiment/outcome.h"
#include "experiment/search.h"
#include "experiment/settings/metric.h"
#include "experiment/targets/target.h"

namespace paceline {

inline constexpr std::size_t kMaxCases = 10'000;
inline constexpr int kMaxTrials = 1'000'000;

/// How a case waits on another. A case has ended when its last trial has, or it will run no more.
struct Dependency {
  enum class Kind {
    /// Once the other is running on its nodes, not merely queued, or has ended.
    kStartAfterStart,
    kStartAfterEnd,
    /// It is background load. A trial that is stopped so has passed.
    kStopAfterEnd,
  };

  Kind kind = Kind::kStartAfterEnd;
  /// The other case's name.
  std::string on;
};

struct Case {
  std::string name;
  JobSpec job;
  /// Overrides the experiment's fixed number.
  std::optional<int> trials;
  /// "FILE:LINE: cases[2]", for error messages.
  std::string place;
  /// These need `Order::kListed`.
  std::vector<Dependency> depends;
  /// In place of the experiment's: whole settings of the same kind, or `local`. How many trials run at once,
  /// and an allocation that they share, remain the experiment's.
  std::optional<Target> target;
};

enum class Order {
  /// In rounds, shuffled by the seed, so that drift hits all cases alike.
  kShuffled,
  /// Cases start as listed, as soon as there is room and their dependencies allow, and a case's trials run
  /// one after another. They are different jobs, so they are not compared.
  kListed,
};

struct Goal {
  std::string metric;
  Direction direction = Direction::kLowerIsBetter;
  /// A case within this fraction of the baseline is the same.
  double tolerance = 0.02;
};

/// A case ends early after so many trials with this status.
struct StopAfter {
  int events = 1;
  TrialStatus status = TrialStatus::kFailed;
};

/// How much of a trial's folder is kept. The job and the nodes' records always are.
enum class Retention { kNone, kLog, kSummary, kFull };
const std::vector<std::string>& retention_names();

/// What to run and what to ask of it. Every door makes one of these.
struct Experiment {
  std::string name;
  /// Where it was read from, for error messages.
  std::string file;
  std::vector<Case> cases;
  std::size_t baseline = 0;
  Target target;
  /// Drawn when the run starts, if there is none.
  std::optional<std::int64_t> seed;

  /// For each case. Nothing means as many as the verdicts need, up to `max_trials`.
  std::optional<int> trials = 1;
  int max_trials = 100;
  /// With `trials: auto`: go on testing a case that has failed, in case it fails less.
  bool partial_cures = false;
  /// With `trials: auto`: when no case is a cure, look for a set of them that is.
  bool combinations = true;
  /// With `trials: auto`: give up once a baseline that never failed is shown to fail less often than this.
  double give_up_below = 0.1;
  std::optional<StopAfter> stop_after;

  Order order = Order::kShuffled;
  /// With `Order::kListed`: the first trial that does not pass ends the run, and those beside it.
  bool stop_on_failure = false;

  std::optional<Goal> goal;
  /// Needs a goal. `trials` is then the number for each point's first visit.
  std::optional<Search> search;
  /// A cure that takes this many times the baseline's time may only be hiding a race.
  double confound_threshold = 1.15;
  /// By `TrialStatus`.
  std::array<Retention, 3> retain = {Retention::kFull, Retention::kFull, Retention::kFull};

  /// The values of the `{secret: NAME}` texts. Not part of the stored form.
  Environment secrets;
};

/// Adds a case for each mitigation, or for all that could matter when `names` is {"all"}.
void add_mitigation_cases(const std::vector<std::string>& names, const Registry& registry,
                          const std::string& place, Experiment& experiment);

/// Whether its cases are different jobs, run in order and not compared.
inline bool runs_as_listed(const Experiment& experiment) {
  return experiment.order == Order::kListed && !experiment.search;
}
/// Whether the trials of a round start as they were planned.
inline bool keeps_listed_order(const Experiment& experiment) {
  return experiment.order == Order::kListed || (experiment.search && experiment.search->axes.empty());
}

/// One trial of `chosen`, on the same target.
Experiment with_only(const Experiment& experiment, Case chosen);

/// Turns the literal values of variables such as HF_TOKEN into secrets, so that they are not written down.
/// Returns the names that they now go by.
std::vector<std::string> hide_literal_secrets(Experiment& experiment);

/// Takes the values that `secrets` lacks from this process's variables. Throws InputError for a missing one.
void fetch_secrets(Experiment& experiment);

}  // namespace paceline
