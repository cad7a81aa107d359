#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "engine/simulation.h"

// The error rates that the manual promises, over seeded simulations of the real planners.
namespace paceline::testing {
namespace {

constexpr int kRuns = 2000;
constexpr double kRate = 0.35;

World cured_by(const std::vector<std::string>& cure, double rate_left = 0) {
  return failing([cure, rate_left](const Case& of, std::size_t) {
    return std::ranges::all_of(cure, [&](const std::string& name) { return sets(of, name); }) ? rate_left
                                                                                              : kRate;
  });
}

World incurable(const std::function<double(double)>& rate_at) {
  return failing([rate_at](const Case&, std::size_t tick) { return rate_at(static_cast<double>(tick)); });
}

TEST(Triage, FindsOneCureAmongTwentyUselessCasesCheaply) {
  const Scorecard card = score_triage(cases_to_try(21), cured_by({"m7"}), {"m7"}, kRuns);
  EXPECT_GE(card.cure_found, 0.95);
  EXPECT_LE(card.false_better, 0.05);
  EXPECT_LE(card.mean_trials, 150);
}

TEST(Triage, RarelyClaimsACureWhereThereIsNoneHoweverTheRateDrifts) {
  const std::vector<std::function<double(double)>> rates = {
      [](double) { return kRate; }, [](double tick) { return 0.9 * std::exp(-tick / 60); },
      [](double tick) { return std::min(0.9, 0.05 + tick / 200); },
      [](double tick) { return 0.4 + 0.38 * std::sin(tick / 5); },
      [](double tick) { return std::fmod(tick, 2) * 0.8; }};
  for (const auto& rate : rates) {
    for (const int cases : {1, 20})
      EXPECT_LE(score_triage(cases_to_try(cases), incurable(rate), {}, kRuns).false_better, 0.05);
  }
}

TEST(Triage, FindsExactlyTheTwoOfSixteenThatCureTogether) {
  for (const std::vector<std::string>& cure :
       {std::vector<std::string>{"m1", "m2"}, {"m4", "m13"}, {"m15", "m16"}}) {
    const Scorecard card = score_triage(cases_to_try(16), cured_by(cure), cure, kRuns);
    EXPECT_GE(card.cure_found, 0.9) << cure[0];
    EXPECT_LE(card.false_better, 0.05) << cure[0];
  }
}

TEST(Triage, FindsAPartialCureWhenAskedTo) {
  Experiment experiment = cases_to_try(21);
  experiment.design = Triage{.partial_cures = true};
  const Scorecard card = score_triage(experiment, cured_by({"m7"}, 0.05), {"m7"}, kRuns / 4);
  EXPECT_GE(card.cure_found, 0.85);
  EXPECT_LE(card.false_better, 0.05);
}

TEST(FixedTrials, RarelyClaimACureWhereThereIsNone) {
  Experiment experiment = cases_to_try(20);
  experiment.design = Fixed{.trials = 30};
  EXPECT_LE(score_triage(experiment, incurable([](double) { return kRate; }), {}, kRuns / 4).false_better,
            0.05);
}

TEST(Goal, TellsFasterSlowerAndSameThroughNoiseAndDrift) {
  using engine::Verdict;
  Experiment experiment = cases_to_try(4);
  experiment.design = GoalTest{{kWallTimeMetric, Direction::kLowerIsBetter}};
  const World world = [](const Case& of, std::size_t tick, stats::Random& random) {
    const double own = sets(of, "m1") ? 0.95 : sets(of, "m2") ? 1.05 : 1;
    return passes_unless(false, own * (1 + 0.001 * static_cast<double>(tick)) * (1 + 0.01 * random.normal()));
  };
  const std::vector truth = {Verdict::kBaseline, Verdict::kFaster, Verdict::kSlower, Verdict::kSame,
                             Verdict::kSame};
  int right = 0;
  for (int run = 0; run < kRuns; ++run) {
    right += std::ranges::equal(judge_cases(simulate(experiment, run, world)), truth, {},
                                &engine::Judgement::verdict)
                 ? 1
                 : 0;
  }
  EXPECT_GE(right, 0.95 * kRuns);
}

}  // namespace
}  // namespace paceline::testing
