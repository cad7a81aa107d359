#include "engine/planners/planner.h"

#include <algorithm>
#include <map>
#include <set>

#include "engine/search/scores.h"
#include "engine/search/spaces.h"
#include "support/expectations.h"

namespace paceline::testing {
namespace {

using engine::Result;

Result searched(const std::string& keys, std::uint64_t seed, const World& world) {
  return engine::make_result(simulate(search_of(keys), seed, world), "run");
}

Outcome scoring(double speed) { return {.metrics = {{"speed", speed}}}; }
std::string best_of(const Result& result) { return result.best ? result.cases[*result.best].name : "none"; }

TEST(Search, AdaptiveFindsTheBestWithATenthOfThePoints) {
  constexpr int kSeeds = 20;
  int near = 0;
  for (int seed = 0; seed < kSeeds; ++seed) {
    const SearchScore score = score_search(parallel_layout(), "adaptive", seed);
    ASSERT_GE(score.points, 500U);
    EXPECT_LE(score.trials * 10, score.points);
    near += score.shortfall <= 0.02 ? 1 : 0;
  }
  EXPECT_GE(near, kSeeds * 9 / 10);
}

TEST(Search, ThePlannerRecallsFewPointsOfThousandsButAlwaysTheBestAndTheLatest) {
  const Landscape landscape = vast_landscape(1, 0);
  const engine::RunState state =
      simulate(search_of(landscape.sweep + "search: {method: random, budget: 3000, reruns: 0}"), 1,
               world_of(landscape));
  stats::Random random(1);
  const std::vector<stats::Visit> recalled = engine::telling_visits(state, random);
  const std::vector<stats::Visit> all = engine::visits_of(state);
  ASSERT_EQ(all.size(), 3000U);
  EXPECT_LE(recalled.size(), 240U);
  EXPECT_EQ(std::ranges::max(recalled, {}, &stats::Visit::merit).setting,
            std::ranges::max(all, {}, &stats::Visit::merit).setting);
  EXPECT_EQ(
      std::ranges::count(recalled, state.point_at(state.trials().back().case_index), &stats::Visit::setting),
      1);
}

TEST(Search, ALongSearchTriesNoPointTwiceAndEndsNearTheBest) {
  const Landscape landscape = vast_landscape(1, 0);
  const engine::RunState state = simulate(
      search_of(landscape.sweep + "search: {method: adaptive, budget: 300}"), 1, world_of(landscape));
  EXPECT_GT(state.case_count(), 280U);
  EXPECT_EQ(state.tried_points().size(), state.case_count());
  EXPECT_LE(shortfall_of(engine::make_result(state, "run"), landscape, kVastBest), 0.02);
}

TEST(Search, AFailureWarnsOffThePointsBeyondIt) {
  const Landscape cliff{"sweep: {MBS: {from: 1, to: 200}, OTHER: [1, 2, 3]}\n", [](const Value& params) {
                          return params["MBS"].number() > 40 ? std::nullopt
                                                             : std::optional(100 + params["MBS"].number());
                        }};
  std::map<std::string, double> failed;
  for (int seed = 0; seed < 5; ++seed) {
    const SearchScore score = score_search(cliff, "adaptive", seed);
    EXPECT_LT(score.shortfall, 0.02);
    failed["adaptive"] += static_cast<double>(score.failed_trials);
    failed["random"] += static_cast<double>(score_search(cliff, "random", seed).failed_trials);
  }
  EXPECT_LT(failed["adaptive"], 0.75 * failed["random"]);
}

TEST(Search, NeitherALuckyPointNorOneThatFailsLaterWins) {
  for (const char* method : {"grid", "{method: adaptive, budget: 40}"}) {
    std::map<int, int> visits;
    const Result result =
        searched(std::string("sweep: {N: {from: 1, to: 12}}\nsearch: ") + method, 1,
                 [&](const Case& of, std::size_t, stats::Random& random) {
                   const int n = static_cast<int>(of.job.params["N"].integer());
                   const bool is_first = visits[n]++ == 0;
                   if (n == 12 && !is_first)
                     return Outcome{.status = TrialStatus::kFailed, .metrics = {{"speed", 900}}};
                   return scoring((n <= 2 && is_first ? 500 : 100 + 10 * n) + 0.3 * random.normal());
                 });
    EXPECT_EQ(best_of(result), "N=11") << method;
    EXPECT_TRUE(result.search()->ties.empty()) << result.answer;
    EXPECT_GE(result.cases[*result.best].passed, 3);
    EXPECT_EQ(result.exit_status, 0);
  }
}

TEST(Search, ALuckyPointDoesNotWinByTakingTheOnlyRerun) {
  bool is_first = true;
  const Result result =
      searched("sweep: {N: {from: 1, to: 6}}\nsearch: {budget: 7}", 1,
               [&](const Case& of, std::size_t, stats::Random&) {
                 const double n = of.job.params["N"].number();
                 return scoring(n == 1 && std::exchange(is_first, false) ? 500 : 100 + 10 * n);
               });
  EXPECT_EQ(best_of(result), "N=6");
  EXPECT_TRUE(has_text(result.answer, "may have been lucky"));
}

TEST(Search, NothingIsAMultipleOfABestScoreOfZero) {
  const Result result = searched("sweep: {N: [0, 1]}", 1, [](const Case& of, std::size_t, stats::Random&) {
    return scoring(-0.001 * of.job.params["N"].number());
  });
  const engine::Judgement& other = result.cases[1 - *result.best].judgement;
  EXPECT_EQ(other.verdict, engine::Verdict::kSlower);
  EXPECT_FALSE(other.goal_ratio);
}

TEST(Search, EqualPointsAreCalledATieAndAClearLeadIsNot) {
  const auto ties_in_200 = [](double lead) {
    int ties = 0;
    for (int seed = 0; seed < 200; ++seed) {
      const Result result =
          searched("sweep: {N: [1, 2, 3, 4]}", seed, [&](const Case& of, std::size_t, stats::Random& random) {
            const auto n = of.job.params["N"].integer();
            return scoring((n == 1 ? 100 + lead : n == 2 ? 100 : 50) + random.normal());
          });
      ties += result.answer.find("It is a tie with N=") != std::string::npos ? 1 : 0;
    }
    return ties;
  };
  EXPECT_GE(ties_in_200(0), 190);
  EXPECT_EQ(ties_in_200(10), 0);
}

TEST(Search, IdenticalPointsAreRarelyCalledSlowerThanTheOnePickedAsBest) {
  const std::vector<std::pair<int, std::string>> searches = {{2, "search: grid"},
                                                             {3, "search: {reruns: 20}"},
                                                             {4, "search: grid"},
                                                             {8, "search: grid"},
                                                             {8, "trials: 3"},
                                                             {8, "trials: 3\nsearch: {reruns: 0}"},
                                                             {16, "search: grid"},
                                                             {8, "search: {method: random, budget: 30}"},
                                                             {40, "search: {method: random, budget: 16}"},
                                                             {8, "search: {method: adaptive, budget: 30}"},
                                                             {20, "search: {method: adaptive, budget: 12}"}};
  for (const auto& [points, keys] : searches) {
    const PointVerdicts shares = score_verdicts(points, keys, 0.03, 0, 300);
    EXPECT_LE(shares.false_slower, 0.05) << points << " points, " << keys;
    EXPECT_LE(shares.missed, 0.05) << points << " points, " << keys;
  }
}

TEST(Search, PointsBehindTheBestAreCalledSlowerAndRarelyTheSame) {
  EXPECT_LE(score_verdicts(8, "", 0.003, 0.021, 300).false_same, 0.05);
  EXPECT_GE(score_verdicts(8, "", 0.01, 0.1, 300).found_slower, 0.95);
}

TEST(Search, APointThatIsSometimesFarSlowerDoesNotWinByItsMedian) {
  int visits = 0;
  const Result result = searched(
      "sweep: {N: [1, 2, 3]}\ntrials: 3", 1, [&](const Case& of, std::size_t, stats::Random& random) {
        const auto n = of.job.params["N"].integer();
        return scoring((n == 3 ? 20 : n == 2 ? 100 : visits++ % 4 == 1 ? 35 : 105) + 0.1 * random.normal());
      });
  EXPECT_EQ(best_of(result), "N=2");
  EXPECT_TRUE(has_text(result.notes.at(0), "trials of N=1, by up to 3.0 times"));
  EXPECT_TRUE(has_text(result.notes.at(1), "A verdict is about the typical trial"));
}

TEST(Search, MinimizesAlsoBelowZeroAndShowsWhatMattered) {
  Experiment experiment = search_of("sweep: {IDLE: [a, b, c], N: [1, 2, 3, 4]}");
  std::get<Search>(experiment.design).goal.direction = Direction::kLowerIsBetter;
  const Result result = engine::make_result(
      simulate(experiment, 1,
               [](const Case& of, std::size_t, stats::Random& random) {
                 return scoring(10 * of.job.params["N"].number() - 25 + 0.01 * random.normal());
               }),
      "run");
  EXPECT_TRUE(best_of(result).ends_with("N=1"));
  EXPECT_EQ(result.search()->effects[0].parameter, "N");
  EXPECT_GT(result.search()->effects[0].share, 0.95);
  EXPECT_NEAR(*result.search()->effects[0].levels[3].best, 15, 0.1);
}

TEST(Search, NoiseAloneMakesNoParameterMatter) {
  int claims = 0;
  for (int seed = 0; seed < 40; ++seed) {
    const Result result = searched(
        "sweep: {A: [1, 2, 3], B: [1, 2, 3]}", seed,
        [](const Case&, std::size_t, stats::Random& random) { return scoring(100 + random.normal()); });
    claims += result.search()->effects[0].share ? 1 : 0;
  }
  EXPECT_LE(claims, 2);
}

TEST(Search, ProposesAsManyPointsAsRunAtOnceInASpaceTooLargeToList) {
  Experiment experiment = search_of(R"(
sweep: {A: &r {from: 1, to: 1000}, B: *r, C: *r, D: *r, E: *r}
where: A == B and C == D + 1
search: {method: adaptive, budget: 24}
target: {local: {parallel: 4}})");
  EXPECT_EQ(engine::plan_round(engine::RunState(experiment))->points.size(), 4U);
  const engine::RunState state = simulate(experiment, 1, [](const Case& of, std::size_t, stats::Random&) {
    EXPECT_EQ(of.job.params["A"], of.job.params["B"]);
    return scoring(of.job.params["E"].number());
  });
  std::set<Point> points;
  for (std::size_t index = 0; index < state.case_count(); ++index) points.insert(state.point_at(index));
  EXPECT_EQ(points.size(), 21U);
  EXPECT_EQ(state.case_count(), 21U);
  EXPECT_LE(state.trials().size(), 24U);
}

TEST(Search, StopsEarlyWhenTheMetricIsNeverPrintedAndNamesNoBestWhenAllFail) {
  const std::string keys = "sweep: {N: {from: 1, to: 100}}";
  const Result silent = searched(
      keys, 1, [](const Case&, std::size_t, stats::Random&) { return Outcome{.metrics = {{"sped", 1}}}; });
  EXPECT_EQ(silent.trials, 5U);
  EXPECT_EQ(silent.exit_status, kExitCouldNotRun);
  EXPECT_TRUE(has_text(silent.answer, "did you mean \"sped\""));
  const Result broken = searched(keys, 1, failing([](const Case&, std::size_t) { return 1; }));
  EXPECT_EQ(broken.trials, 100U);
  EXPECT_EQ(best_of(broken), "none");
  EXPECT_EQ(broken.exit_status, kExitBadNews);
}

}  // namespace
}  // namespace paceline::testing
