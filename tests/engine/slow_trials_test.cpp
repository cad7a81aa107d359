#include <cmath>

#include "base/text.h"
#include "engine/simulation.h"
#include "stats/ratios.h"
#include "support/expectations.h"

namespace paceline::engine {
namespace {

using testing::has_text;
using testing::sets;

/// The case m1 is `gain` times as fast as the baseline, and `factor` times slower than that when `is_slow`.
Result race(Direction direction, std::optional<int> trials, std::uint64_t seed, double gain, double factor,
            const std::function<bool(stats::Random&)>& is_slow) {
  Experiment experiment = testing::cases_to_try(1);
  experiment.design = with_trials(GoalTest{{"score", direction}}, trials, {});
  const auto world = [&](const Case& of, std::size_t, stats::Random& random) {
    const double own = !sets(of, "m1") ? 1 : is_slow(random) ? gain / factor : gain;
    const double speed = own * (1 + 0.001 * random.normal());
    return Outcome{.metrics = {{"score", direction == Direction::kHigherIsBetter ? speed : 1 / speed}}};
  };
  return make_result(testing::simulate(experiment, seed, world), "run");
}

TEST(SlowTrials, AreThoseFarBeyondTheTypicalOneAndItsNoise) {
  const stats::SlowTrials rate = stats::find_slow_trials({90, 90, 30, 90}, 1);
  EXPECT_EQ(rate.count, 1);
  EXPECT_NEAR(rate.worst, 3, 1e-9);
  EXPECT_NEAR(rate.mean_score, 60, 1e-9);
  EXPECT_NEAR(stats::find_slow_trials({10, 10, 30, 10}, -1).mean_score, 15, 1e-9);
  EXPECT_EQ(stats::find_slow_trials({10, 10, 30, 10}, 1).count, 0) << "that one was fast";
  EXPECT_EQ(stats::find_slow_trials({60, 80, 100, 125, 150}, -1).count, 0);
  EXPECT_EQ(stats::find_slow_trials({-1, 0, 50}, -1).count, 0);
}

TEST(SlowTrials, ThatWentUnseenAreBounded) {
  int unseen = 0;
  for (int seed = 0; seed < 100; ++seed) {
    const Result result = race(Direction::kHigherIsBetter, std::nullopt, seed, 1.05, 3,
                               [](stats::Random& random) { return random.uniform() < 0.15; });
    const std::string notes = join(result.notes, "\n");
    if (result.cases[1].judgement.verdict != Verdict::kFaster) {
      EXPECT_TRUE(has_text(notes, "trials of m1, by up to 3.0 times"));
      continue;
    }
    ++unseen;
    ASSERT_EQ(result.cases[1].passed, 4);
    EXPECT_TRUE(has_text(result.answer, "m1 is faster in a typical trial"));
    EXPECT_TRUE(has_text(notes, "No slow trial showed in 4 trials of m1, but up to 60% of its trials"));
  }
  EXPECT_NEAR(unseen, 100 * std::pow(0.85, 4), 15);
}

TEST(SlowTrials, ThatShowAreWeighedByWhatTheyCost) {
  for (const Direction direction : {Direction::kHigherIsBetter, Direction::kLowerIsBetter}) {
    int count = 0;
    const auto every_tenth = [&](stats::Random&) { return count++ % 10 == 0; };
    // The geometric mean shows a gain of 9%, while all the trials together take 4% longer.
    const Result costly = race(direction, 300, 1, 1.25, 4, every_tenth);
    EXPECT_EQ(costly.cases[1].judgement.verdict, Verdict::kInconclusive);
    EXPECT_NEAR(costly.cases[1].judgement.goal_ratio->value,
                direction == Direction::kLowerIsBetter ? 1.04 : 1 / 1.04, 0.001);
    EXPECT_TRUE(has_text(race(direction, 30, 1, 3, 2, every_tenth).answer, "m1 is faster on average"));
    count = 0;
    EXPECT_NE(race(direction, std::nullopt, 1, 1.25, 4, every_tenth).best, 1U);
  }
}

}  // namespace
}  // namespace paceline::engine
