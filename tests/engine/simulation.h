#pragma once

#include <functional>
#include <string>

#include "engine/planners/planner.h"
#include "engine/result.h"
#include "stats/random.h"

// Runs the real planners and verdicts against a made-up workload, with no process started.
namespace paceline::testing {

/// `tick` counts all trials so far.
using World = std::function<Outcome(const Case& of, std::size_t tick, stats::Random& random)>;

/// A baseline and cases m1, m2 and so on, each of which sets the variable of its name. `trials: auto`.
Experiment cases_to_try(int count);
bool sets(const Case& of, const std::string& variable);

Outcome passes_unless(bool fails, double seconds = 1);
/// Fails at the rate that `rate` gives.
World failing(const std::function<double(const Case& of, std::size_t tick)>& rate);

using Planner = std::function<std::optional<engine::Round>(const engine::RunState& state)>;

engine::RunState simulate(Experiment experiment, std::uint64_t seed, const World& world,
                          const Planner& planner = engine::plan_round);

/// Hindrances are the cases that may hide the cure, m7, from a screen.
struct Hindrances {
  /// How a job ends that sets m12, or both m3 and m16. It passes where these do no harm.
  Outcome harm;
  /// m7 is no cure when this variable is set too.
  std::string antidote;
};
/// Fails at `rate` unless m7 is set.
World hindered_cure(double rate, const Hindrances& hindrances);

struct Scorecard {
  /// Shares of the experiments.
  double cure_found = 0;
  double false_better = 0;
  double mean_trials = 0;
};

/// A cure is found when just the variables of `cure` are called better. With `cure` empty, every `better` or
/// `masked` is false; otherwise those of cases that lack a part of it.
Scorecard score_triage(const Experiment& experiment, const World& world, const std::vector<std::string>& cure,
                       int runs);

}  // namespace paceline::testing
