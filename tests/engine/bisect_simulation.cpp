#include "engine/bisect_simulation.h"

#include <cmath>

#include "engine/simulation.h"

namespace paceline::testing {
namespace {

std::size_t draw_first_bad(std::size_t count, int run) {
  return 1 + stats::Random(stats::mix(run, "first bad")).below(count - 1);
}

}  // namespace

History failing_at(double good_rate, double bad_rate) {
  return [=](const Spot& spot, stats::Random& random) {
    return passes_unless(random.uniform() < (spot.is_bad() ? bad_rate : good_rate));
  };
}

History slower_by(double factor, const Noise& noise) {
  return [=](const Spot& spot, stats::Random& random) {
    return passes_unless(false, (spot.is_bad() ? factor : 1) * std::exp(noise(spot, random)));
  };
}

Noise normal_noise(double deviation) {
  return [=](const Spot&, stats::Random& random) { return deviation * random.normal(); };
}

Noise heavy_noise(double scale) {
  return [=](const Spot&, stats::Random& random) {
    const double value = random.normal();
    return scale * value / std::sqrt(-std::log1p(-random.uniform()));
  };
}

Noise drifting_noise(double deviation, double slope) {
  return [=](const Spot& spot, stats::Random& random) {
    return deviation * random.normal() + slope * static_cast<double>(spot.tick);
  };
}

Experiment row_of_cases(std::size_t count, bool is_timed, int parallel) {
  Experiment experiment{
      .name = "simulated",
      .target = {LocalTarget{parallel}},
      .design = Bisect{.goal = is_timed ? std::optional(Goal{kWallTimeMetric}) : std::nullopt}};
  for (std::size_t index = 0; index < count; ++index)
    experiment.cases.push_back({.name = "c" + std::to_string(index)});
  return experiment;
}

engine::RunState simulate_bisection(Experiment experiment, std::uint64_t seed, std::size_t first_bad,
                                    const History& history) {
  return simulate(std::move(experiment), seed, [&](const Case& of, std::size_t tick, stats::Random& random) {
    return history({std::stoul(of.name.substr(1)), first_bad, tick}, random);
  });
}

BisectScore score_bisection(const Experiment& experiment, const History& history, bool has_change, int runs) {
  BisectScore score;
  const double share = 1.0 / runs;
  for (int run = 0; run < runs; ++run) {
    const std::size_t first_bad = draw_first_bad(experiment.cases.size(), run);
    const engine::RunState state = simulate_bisection(experiment, run, first_bad, history);
    const engine::Result result = engine::make_result(state, "run");
    const engine::BisectResult& found = *result.bisect();
    if (const auto& range = found.range) {
      const bool is_right = has_change && range->first <= first_bad && first_bad <= range->last;
      if (found.first_bad()) {
        (is_right ? score.exact : score.false_name) += share;
      } else {
        (is_right ? score.right_range : score.wrong_range) += share;
      }
    }
    if (found.verdict == engine::BisectResult::Verdict::kNoDifference) score.no_difference += share;
    score.trials += share * static_cast<double>(state.ended_count());
    score.rounds += share * static_cast<double>(state.rounds());
    score.cases_tried += share * static_cast<double>(found.tried.size());
  }
  return score;
}

BisectScore score_plain_bisection(std::size_t count, const History& history, bool has_change, int runs,
                                  std::optional<double> limit) {
  BisectScore score;
  for (int run = 0; run < runs; ++run) {
    const std::size_t first_bad = draw_first_bad(count, run);
    stats::Random random(stats::mix(run, "world"));
    std::size_t good = 0;
    std::size_t bad = count - 1;
    for (std::size_t tick = 0; bad - good > 1; ++tick) {
      const std::size_t middle = (good + bad) / 2;
      const Outcome outcome = history({middle, first_bad, tick}, random);
      const bool looks_bad =
          limit ? outcome.metric(kWallTimeMetric) > *limit : outcome.status != TrialStatus::kPassed;
      (looks_bad ? bad : good) = middle;
      score.trials += 1.0 / runs;
    }
    (has_change && bad == first_bad ? score.exact : score.false_name) += 1.0 / runs;
  }
  return score;
}

}  // namespace paceline::testing
