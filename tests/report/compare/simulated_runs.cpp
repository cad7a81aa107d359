#include "report/compare/simulated_runs.h"

#include <cmath>

#include "report/compare/comparison.h"
#include "stats/change_points.h"

namespace paceline::testing {
namespace {

double draw(Noise shape, stats::Random& random) {
  if (shape == Noise::kSkewed) return -std::log1p(-random.uniform()) - 1;
  const bool is_spike = shape == Noise::kSpiky && random.uniform() < 0.05;
  return is_spike ? 4 + 8 * random.uniform() : random.normal();
}

Outcome trial(const Scenario& scenario, double time, stats::Random& random) {
  if (random.uniform() < scenario.failure_rate) return {.status = TrialStatus::kFailed};
  Outcome outcome{.metrics = {{kStepTimeMetric, 250 * time}}};
  if (!scenario.full_metrics) return outcome;
  for (const char* rate : {"tflops_per_gpu", "tokens_per_s", "samples_per_s"})
    outcome.metrics[rate] = 400 / time * (1 + 0.002 * random.normal());
  outcome.metrics[kWallTimeMetric] = 100 * time + 40 * std::exp(0.15 * random.normal());
  outcome.metrics["loss"] = 2.5 * (1 + 0.005 * random.normal());
  outcome.metrics["memory_gib"] = 61.25;
  return outcome;
}

report::Side simulated_run(const Scenario& scenario, int trials, double slowdown, stats::Random& random) {
  report::Side side;
  for (int index = 0; index < scenario.cases; ++index) {
    const double noise =
        std::lerp(scenario.noise, scenario.last_noise, index / std::max(scenario.cases - 1.0, 1.0));
    report::CaseSample& sample = side.cases.emplace_back(std::to_string(index));
    for (int number = 0; number < trials; ++number) {
      const double time = (index == 0 ? 1 + slowdown : 1) * (1 + noise * draw(scenario.shape, random));
      sample.add(trial(scenario, time, random));
    }
  }
  return side;
}

}  // namespace

Alarms simulate_comparisons(const Scenario& scenario, int comparisons) {
  Alarms counts;
  for (int seed = 0; seed < comparisons; ++seed) {
    stats::Random random(seed);
    const report::Side before = simulated_run(scenario, scenario.trials_before, 0, random);
    const report::Side after = simulated_run(scenario, scenario.trials_after, scenario.slowdown, random);
    const report::Comparison comparison = report::compare(before, after);
    bool is_past_threshold = false;
    for (const report::Change& change : comparison.changes) {
      const double rise = change.difference.ratio.value_or(1) - 1;
      is_past_threshold |= (change.better == Direction::kLowerIsBetter ? rise : -rise) > comparison.threshold;
      if (change.case_name == "0" && change.metric == kStepTimeMetric)
        counts.caught += change.verdict == report::ChangeKind::kRegression ? 1 : 0;
    }
    counts.any += comparison.exit_status == 1 ? 1 : 0;
    counts.by_threshold_alone += is_past_threshold ? 1 : 0;
  }
  return {counts.any / comparisons, counts.caught / comparisons, counts.by_threshold_alone / comparisons};
}

Steps simulate_histories(const Course& course, int histories) {
  Steps counts;
  for (int seed = 0; seed < histories; ++seed) {
    stats::Random random(seed);
    std::vector<double> values(course.runs);
    for (std::size_t run = 0; run < course.runs; ++run) {
      const double level = (run >= course.runs / 2 ? 1 + course.step : 1) * std::pow(1 + course.drift, run);
      values[run] = 100 * level * (1 + 0.01 * draw(course.shape, random));
    }
    const auto steps = stats::find_change_points(values, report::kDefaultThreshold);
    counts.any += steps.empty() ? 0 : 1;
    counts.exact += steps.size() == 1 && steps[0].index == course.runs / 2 ? 1 : 0;
  }
  return {counts.any / histories, counts.exact / histories};
}

}  // namespace paceline::testing
