// How often `compare` and `history` raise a false alarm, and how often they catch a real change.

#include <fmt/core.h>

#include <cstdio>

#include "report/compare/simulated_runs.h"
#include "support/benchmark.h"

namespace paceline::testing {
namespace {

constexpr int kRepeats = 2000;
constexpr double kMostFalse = 0.05;
constexpr double kLeastCaught = 0.9;

bool show(const char* label, Scenario scenario, double least_caught = 0) {
  const Alarms equal = simulate_comparisons(scenario, kRepeats);
  scenario.slowdown = 0.04;
  const double caught = simulate_comparisons(scenario, kRepeats).caught;
  const bool met = equal.any <= kMostFalse && caught >= least_caught;
  fmt::print("{:<50} {:>6.1f}% {:>9.1f}% {:>22.1f}%{}\n", label, equal.any * 100, caught * 100,
             equal.by_threshold_alone * 100, met ? "" : "  MISSED");
  return met;
}

bool show(const char* label, Course course) {
  const double false_steps = simulate_histories(course, kRepeats).any;
  fmt::print("{:<50} {:>6.1f}%", label, false_steps * 100);
  for (const double step : {0.05, 0.1}) {
    course.step = step;
    fmt::print(" {:>13.1f}%", simulate_histories(course, kRepeats).exact * 100);
  }
  fmt::print("{}\n", false_steps <= kMostFalse ? "" : "  MISSED");
  return false_steps <= kMostFalse;
}

bool measure() {
  fmt::print("{:<50} {:>7} {:>10} {:>23}\n", "compare: 10 cases, 5 trials a side, 1% noise", "false",
             "4% caught", "false, threshold alone");
  bool met = show("one metric", Scenario{}, kLeastCaught);
  met &= show("7 metrics", {.full_metrics = true}, kLeastCaught);
  met &= show("7 metrics, noise from 1% to 8% by case", {.last_noise = 0.08, .full_metrics = true},
              kLeastCaught);
  met &= show("7 metrics, 100 cases", {.cases = 100, .full_metrics = true});
  met &= show("one metric, 5% noise", {.noise = 0.05});
  met &= show("one metric, 5% noise, skewed", {.noise = 0.05, .shape = Noise::kSkewed});
  met &= show("7 metrics, spikes", {.shape = Noise::kSpiky, .full_metrics = true});
  met &= show("7 metrics, a fifth of trials fail", {.full_metrics = true, .failure_rate = 0.2});
  met &= show("one metric, 5% noise, 10 trials against 2",
              {.trials_before = 10, .trials_after = 2, .noise = 0.05});

  fmt::print("\n{:<50} {:>7} {:>14} {:>14}\n", "history: 1% noise between runs", "false", "5% step placed",
             "10% placed");
  met &= show("10 runs", {.runs = 10});
  met &= show("30 runs", {.runs = 30});
  met &= show("300 runs", {.runs = 300});
  met &= show("100 runs, spikes", {.runs = 100, .shape = Noise::kSpiky});
  met &= show("100 runs, skewed", {.runs = 100, .shape = Noise::kSkewed});
  met &= show("100 runs, drifting 0.2% a run", {.runs = 100, .drift = 0.002});
  return met;
}

}  // namespace
}  // namespace paceline::testing

int main() { return paceline::testing::benchmark_status(paceline::testing::measure); }
