// What a bisection costs and how often it errs, in seeded simulation, beside the rule of `git bisect run`.

#include <fmt/core.h>

#include <cmath>

#include "base/units.h"
#include "engine/bisect_simulation.h"
#include "engine/simulation.h"
#include "support/benchmark.h"

namespace paceline::testing {
namespace {

constexpr std::size_t kCommits = 1000;

/// A Row is one history, with the targets that the planner must meet on it.
struct Row {
  const char* label;
  History history;
  bool has_change = true;
  bool is_timed = false;
  int runs = 200;
  int parallel = 1;
  int max_trials = Bisect{}.max_trials;
  double least_exact = 0;
  double most_trials = HUGE_VAL;
};

bool show(const Row& row) {
  Experiment experiment = row_of_cases(kCommits, row.is_timed, row.parallel);
  std::get<Bisect>(experiment.design).max_trials = row.max_trials;
  const BisectScore score = score_bisection(experiment, row.history, row.has_change, row.runs);
  // The plain rule is given the best threshold for a slow-down of 5%, which the planner is not told.
  const BisectScore plain = score_plain_bisection(kCommits, row.history, row.has_change, row.runs,
                                                  row.is_timed ? std::optional(1.025) : std::nullopt);
  const bool is_met =
      score.false_name <= 0.05 && score.exact >= row.least_exact && score.trials <= row.most_trials;
  fmt::print(
      "{:<40} {:>5} {:>6.1f} {:>6.1f} {:>6.1f} {:>6.1f} {:>6.1f} {:>7.1f} {:>6.0f} {:>6.0f} | {:>6.1f} "
      "{:>6.1f} {:>6.0f}{}\n",
      row.label, row.runs, score.exact * 100, score.false_name * 100, score.right_range * 100,
      score.wrong_range * 100, score.no_difference * 100, score.trials, score.rounds, score.cases_tried,
      plain.exact * 100, plain.false_name * 100, plain.trials, is_met ? "" : "  MISSED");
  return is_met;
}

/// The rates swing together over about 60 trials, between a fifth of their means and nearly twice those.
History swinging(double good_rate, double bad_rate) {
  return [=](const Spot& spot, stats::Random& random) {
    const double factor = 1 + 0.8 * std::sin(static_cast<double>(spot.tick) / 10);
    return failing_at(good_rate * factor, bad_rate * factor)(spot, random);
  };
}

Outcome with_broken_builds(const Spot& spot, stats::Random& random) {
  if (spot.index % 100 >= 40 && spot.index % 100 < 50)
    return {.status = TrialStatus::kError, .cause = Cause::kUserError};
  return failing_at(0, 0.35)(spot, random);
}

/// The machine is 8% slower in every other stretch of 15 trials.
double shifting_noise(const Spot& spot, stats::Random& random) {
  return 0.01 * random.normal() + (spot.tick / 15 % 2 == 1 ? 0.08 : 0);
}

Outcome creeping(const Spot& spot, stats::Random& random) {
  return passes_unless(false,
                       std::exp(0.1 * static_cast<double>(spot.index) / kCommits + 0.01 * random.normal()));
}

void time_the_planner(const char* label, bool is_timed, const History& history) {
  const Experiment experiment = row_of_cases(kMaxCases, is_timed);
  const double start = monotonic_seconds();
  const engine::RunState state = simulate_bisection(experiment, 1, 6789, history);
  fmt::print("10,000 commits, {}: {} trials, {} to plan a round\n", label, state.ended_count(),
             format_duration((monotonic_seconds() - start) / static_cast<double>(state.rounds())));
}

bool measure() {
  const Noise noise = normal_noise(0.01);
  const std::vector<Row> rows = {
      {.label = "failures, 0 to 35%",
       .history = failing_at(0, 0.35),
       .runs = 1000,
       .least_exact = 0.95,
       .most_trials = 90},
      {.label = "failures, 0 to 100%", .history = failing_at(0, 1), .least_exact = 0.95, .most_trials = 24},
      {.label = "failures, 0 to 10%", .history = failing_at(0, 0.1), .runs = 100},
      {.label = "failures, 5% to 40%", .history = failing_at(0.05, 0.4)},
      {.label = "failures, 0 to 35%, 8 at once", .history = failing_at(0, 0.35), .parallel = 8},
      {.label = "failures, 0 to 35%, swinging", .history = swinging(0, 0.35)},
      {.label = "failures, 0 to 35%, 10% do not build", .history = with_broken_builds},
      {.label = "no change, all pass", .history = failing_at(0, 0), .has_change = false, .runs = 20},
      {.label = "no change, all fail", .history = failing_at(1, 1), .has_change = false, .runs = 20},
      {.label = "no change, all fail 35%", .history = failing_at(0.35, 0.35), .has_change = false},
      {.label = "no change, all fail 5%", .history = failing_at(0.05, 0.05), .has_change = false},
      {.label = "no change, all fail 35%, swinging", .history = swinging(0.35, 0.35), .has_change = false},
      {.label = "5% slower, 1% noise",
       .history = slower_by(1.05, noise),
       .is_timed = true,
       .runs = 500,
       .least_exact = 0.95,
       .most_trials = 35},
      {.label = "5% slower, 3% noise",
       .history = slower_by(1.05, normal_noise(0.03)),
       .is_timed = true,
       .runs = 50},
      {.label = "5% slower, heavy tails", .history = slower_by(1.05, heavy_noise(0.01)), .is_timed = true},
      {.label = "5% slower, drift of 0.3% a trial",
       .history = slower_by(1.05, drifting_noise(0.01, 0.003)),
       .is_timed = true},
      {.label = "5% slower, shifts of 8%",
       .history = slower_by(1.05, shifting_noise),
       .is_timed = true,
       .runs = 50},
      {.label = "no change, 1% noise", .history = slower_by(1, noise), .has_change = false, .is_timed = true},
      {.label = "no change, heavy tails",
       .history = slower_by(1, heavy_noise(0.01)),
       .has_change = false,
       .is_timed = true},
      {.label = "no change, drift of 0.3% a trial",
       .history = slower_by(1, drifting_noise(0.01, 0.003)),
       .has_change = false,
       .is_timed = true},
      {.label = "no change, shifts of 8%",
       .history = slower_by(1, shifting_noise),
       .has_change = false,
       .is_timed = true},
      {.label = "10% slower by degrees, 100 trials",
       .history = creeping,
       .has_change = false,
       .is_timed = true,
       .runs = 20,
       .max_trials = 100}};
  fmt::print("{:<40} {:>5} {:>6} {:>6} {:>6} {:>6} {:>6} {:>7} {:>6} {:>6} | git bisect run\n",
             "1,000 commits; shares in %", "", "", "false", "right", "wrong", "no", "", "", "");
  fmt::print("{:<40} {:>5} {:>6} {:>6} {:>6} {:>6} {:>6} {:>7} {:>6} {:>6} | {:>6} {:>6} {:>6}\n", "", "runs",
             "exact", "name", "range", "range", "change", "trials", "rounds", "built", "exact", "false",
             "trials");
  bool is_met = true;
  for (const Row& row : rows) is_met &= show(row);
  time_the_planner("0 to 35%", false, failing_at(0, 0.35));
  time_the_planner("5% slower", true, slower_by(1.05, noise));
  return is_met;
}

}  // namespace
}  // namespace paceline::testing

int main() { return paceline::testing::benchmark_status(paceline::testing::measure); }
