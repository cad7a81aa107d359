#include <array>
#include <cmath>
#include <set>

#include "base/documents/yaml.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/text.h"
#include "engine/bisect_simulation.h"
#include "engine/planners/planner.h"
#include "engine/simulation.h"
#include "experiment/experiment_file.h"
#include "support/expectations.h"

namespace paceline::testing {
namespace {

Value bisected(const Experiment& experiment, std::size_t first_bad, const History& history,
               std::uint64_t seed = 1) {
  const engine::Result result =
      engine::make_result(simulate_bisection(experiment, seed, first_bad, history), "run");
  return to_value(result).set("status", result.exit_status);
}

/// The cases from `first` to `last` end as `outcome`, and the others fail from the first bad one on.
History untestable(std::size_t first, std::size_t last, const Outcome& outcome) {
  return [=](const Spot& spot, stats::Random&) {
    return spot.index >= first && spot.index <= last ? outcome : passes_unless(spot.is_bad());
  };
}

const Outcome kBrokenBuild{
    .status = TrialStatus::kError, .cause = Cause::kUserError, .evidence = "no compiler"};

Experiment bisection_from(const std::string& yaml) {
  const Value document = parse_yaml(yaml, "e.yaml");
  return read_experiment(Field(document, "e.yaml"), {});
}

TEST(BisectPlanner, FindsAFlakyChangeInFewTrialsWherePlainBisectionCannot) {
  const BisectScore score = score_bisection(row_of_cases(1000), failing_at(0, 0.35), true, 100);
  EXPECT_GE(score.exact, 0.94);
  EXPECT_LE(score.trials, 95);
  EXPECT_LE(score_plain_bisection(1000, failing_at(0, 0.35), true, 100, {}).exact, 0.1);
}

TEST(BisectPlanner, FindsASureFailureAtEveryPlaceForAFewMoreTrialsThanHalving) {
  for (const std::size_t count : {2, 3, 5, 33}) {
    for (std::size_t first_bad = 1; first_bad < count; ++first_bad) {
      const Value result = bisected(row_of_cases(count), first_bad, failing_at(0, 1));
      EXPECT_EQ(result["first_bad"].text(), "c" + std::to_string(first_bad)) << count;
      EXPECT_LE(result["trials"].number(), std::ceil(std::log2(count)) + 14) << count << " " << first_bad;
      EXPECT_EQ(result["status"], 1);
    }
  }
}

TEST(BisectPlanner, FindsARiseOverABackgroundOfFailures) {
  const BisectScore score = score_bisection(row_of_cases(50), failing_at(0.1, 0.6), true, 100);
  EXPECT_GE(score.exact, 0.9);
  EXPECT_LE(score.false_name, 0.05);
}

TEST(BisectPlanner, FindsASlowDownDespiteOutliersAndDrift) {
  const BisectScore plain =
      score_bisection(row_of_cases(1000, true), slower_by(1.05, normal_noise(0.01)), true, 40);
  EXPECT_GE(plain.exact, 0.95);
  EXPECT_LE(plain.trials, 35);
  for (const Noise& noise : {heavy_noise(0.01), drifting_noise(0.01, 0.003)})
    EXPECT_GE(score_bisection(row_of_cases(100, true), slower_by(1.05, noise), true, 20).exact, 0.89);
}

TEST(BisectPlanner, NamesNothingWhenNothingIsWorse) {
  // From the twelfth trial on, the machine is broken for every case.
  const History breaking = [](const Spot& spot, stats::Random&) { return passes_unless(spot.tick > 10); };
  for (const History& history :
       {failing_at(0, 0), failing_at(1, 1), failing_at(0.35, 0.35), failing_at(0.6, 0), breaking}) {
    const BisectScore score = score_bisection(row_of_cases(100), history, false, 60);
    EXPECT_LE(score.false_name + score.wrong_range, 0.05);
  }
  for (const History& history : {slower_by(1, heavy_noise(0.02)), slower_by(1, drifting_noise(0.002, 0.02)),
                                 slower_by(0.9, normal_noise(0.01)), slower_by(1.01, normal_noise(0.001))}) {
    const BisectScore score = score_bisection(row_of_cases(100, true), history, false, 20);
    EXPECT_LE(score.false_name + score.wrong_range, 0.05);
    EXPECT_GE(score.no_difference, 0.9);
  }
}

TEST(BisectPlanner, SoundEndsAreGoodNewsAndFailingOnesAreNot) {
  const Value sound = bisected(row_of_cases(9), 4, failing_at(0, 0));
  EXPECT_EQ(sound["bisect"]["verdict"], "no-difference");
  EXPECT_TRUE(sound["first_bad"].is_null());
  EXPECT_EQ(sound["status"], 0);
  const Value failing = bisected(row_of_cases(9), 4, failing_at(1, 1));
  EXPECT_TRUE(has_text(failing["next"]["advice"].text(), "The first case is not a good one"));
  EXPECT_EQ(failing["status"], 3);
}

TEST(BisectPlanner, FollowsTheGoalsDirectionAndTakesScoresOfAnySign) {
  Experiment experiment = row_of_cases(40);
  experiment.design = Bisect{.goal = Goal{"reward", Direction::kHigherIsBetter}};
  for (const auto& [good, bad] : {std::pair(900.0, 3.0), {-2.0, -3.0}, {1.0, 0.0}}) {
    const History history = [good = good, bad = bad](const Spot& spot, stats::Random&) {
      return Outcome{.metrics = {{"reward", spot.is_bad() ? bad : good}}};
    };
    EXPECT_EQ(bisected(experiment, 17, history)["first_bad"], "c17") << good;
  }
  EXPECT_TRUE(has_text(bisected(experiment, 17, failing_at(0, 0))["answer"].text(),
                       "No trial of c0 gave the metric reward"));
}

TEST(BisectPlanner, BlamesNoOneCaseForALossThatComesByDegrees) {
  const History creeping = [](const Spot& spot, stats::Random& random) {
    return passes_unless(false, std::exp(0.005 * static_cast<double>(spot.index) + 0.002 * random.normal()));
  };
  Experiment experiment = row_of_cases(30, true);
  std::get<Bisect>(experiment.design).max_trials = 100;
  const Value result = bisected(experiment, 1, creeping);
  EXPECT_TRUE(result["first_bad"].is_null());
  EXPECT_TRUE(has_text(to_json(result["notes"]), "by degrees")) << result["answer"].text();

  const History two_small_steps = [](const Spot& spot, stats::Random& random) {
    return passes_unless(false, std::array{1.0, 1.018, 1.032}[spot.index] + 0.001 * random.normal());
  };
  EXPECT_EQ(bisected(row_of_cases(3, true), 1, two_small_steps)["bisect"]["verdict"].text(), "gradual");
}

TEST(BisectPlanner, WarnsThatASecondSlowDownMayHide) {
  const History twice = [](const Spot& spot, stats::Random& random) {
    return passes_unless(
        false, (spot.index >= 10 ? 1.2 : 1) * (spot.index >= 30 ? 1.2 : 1) + 0.005 * random.normal());
  };
  const Value result = bisected(row_of_cases(40, true), 10, twice);
  EXPECT_TRUE(is_among(result["first_bad"].text(), "c10 c30")) << result["answer"].text();
  EXPECT_TRUE(has_text(to_json(result["notes"]), "There may be another change"));
}

TEST(BisectPlanner, StepsOverALongRunOfBrokenBuilds) {
  const Value result = bisected(row_of_cases(1000), 750, untestable(300, 700, kBrokenBuild));
  EXPECT_EQ(result["first_bad"], "c750");
  EXPECT_LE(result["bisect"]["skipped"].items().size(), 15U);
}

TEST(BisectPlanner, GivesARangeWhenSkippedCasesHideTheChange) {
  const Outcome asks{.status = TrialStatus::kFailed, .exit = ExitStatus{.code = 125}};
  for (const Outcome& outcome : {kBrokenBuild, asks}) {
    const Value result = bisected(row_of_cases(50), 21, untestable(20, 23, outcome));
    EXPECT_TRUE(result["first_bad"].is_null());
    EXPECT_EQ(to_json(result["bisect"]["range"]), R"({"first":"c20","last":"c24","cases":5})");
    EXPECT_EQ(result["bisect"]["last_good"], "c19");
    EXPECT_EQ(result["cases"][21]["failed"], 0);
    EXPECT_EQ(result["cases"][21]["errors"], 1);
    EXPECT_EQ(result["status"], 1);
  }
}

TEST(BisectPlanner, ALostNodeSkipsNoCase) {
  const History history = [](const Spot& spot, stats::Random&) {
    return spot.tick % 5 == 2 ? Outcome{.status = TrialStatus::kError, .cause = Cause::kNodeFailure}
                              : passes_unless(spot.is_bad());
  };
  const Value result = bisected(row_of_cases(50), 21, history);
  EXPECT_EQ(result["first_bad"], "c21");
  EXPECT_TRUE(result["bisect"]["skipped"].items().empty());
}

TEST(BisectPlanner, MovesInFromABrokenEndButSoonGivesUpOnABrokenJob) {
  EXPECT_EQ(bisected(row_of_cases(50), 21, untestable(0, 1, kBrokenBuild))["first_bad"], "c21");
  const Value result = bisected(row_of_cases(50), 21, untestable(0, 49, kBrokenBuild));
  EXPECT_EQ(result["bisect"]["verdict"], "untestable");
  EXPECT_TRUE(has_text(result["answer"].text(), "no compiler"));
  EXPECT_EQ(result["trials"], 6);
  EXPECT_EQ(result["status"], 3);
  const Value last = bisected(row_of_cases(50), 21, [](const Spot& spot, stats::Random&) {
    return spot.index == 0 || spot.index > 30 ? kBrokenBuild : passes_unless(false);
  });
  EXPECT_TRUE(has_text(last["answer"].text(), "The last case, c49, cannot be tested"));
}

TEST(BisectPlanner, KeepsToItsBudgetAndThenGivesARangeThatHoldsTheChange) {
  Experiment experiment = row_of_cases(1000);
  experiment.design = Bisect{.max_trials = 61};
  const BisectScore score = score_bisection(experiment, failing_at(0, 0.35), true, 100);
  EXPECT_GE(score.right_range, 0.25);
  EXPECT_LE(score.wrong_range + score.false_name, 0.06);
  for (std::uint64_t seed = 0; seed < 20; ++seed)
    EXPECT_LE(simulate_bisection(experiment, seed, 500, failing_at(0, 0.35)).trials().size(), 61U);
}

TEST(BisectPlanner, FillsTheTargetsRoomAndSoNeedsFewerRounds) {
  const BisectScore alone = score_bisection(row_of_cases(200), failing_at(0, 0.5), true, 20);
  const BisectScore wide = score_bisection(row_of_cases(200, false, 8), failing_at(0, 0.5), true, 20);
  EXPECT_GE(wide.exact, 0.94);
  EXPECT_NEAR(wide.trials, 8 * wide.rounds, 1e-6);
  EXPECT_LT(wide.rounds, alone.rounds / 2);
}

TEST(BisectPlanner, IgnoresARoundUntilAllOfItHasEnded) {
  engine::RunState state(row_of_cases(10));
  state.plan(*engine::plan_round(state));
  EXPECT_EQ((std::set{state.trials()[0].case_index, state.trials()[1].case_index}),
            (std::set<std::size_t>{0, 9}));
  state.end(0, passes_unless(true));
  EXPECT_FALSE(engine::plan_round(state));
  const engine::Result result = engine::make_result(state, "run");
  EXPECT_FALSE(result.finished);
  EXPECT_FALSE(result.bisect()->range);
}

TEST(BisectFile, ASweepKeepsItsListedOrderAndTheStoredFormReadsBack) {
  for (const std::string goal : {"", "goal: wall_time_s\n"}) {
    const Experiment experiment = bisection_from(
        goal +
        "bisect: true\nmax_trials: 70\ncommand: [x]\nimage: 'app:{tag}'\nsweep: {tag: [2.9, 2.10, 2.8]}");
    EXPECT_EQ(join(mapped(experiment.cases, &Case::name), " "), "tag=2.9 tag=2.10 tag=2.8");
    const Experiment stored = bisection_from(to_yaml(to_value(experiment)));
    EXPECT_EQ(to_value(stored), to_value(experiment));
    EXPECT_EQ(stored.bisect()->max_trials, 70);
    EXPECT_EQ(stored.bisect()->goal.has_value(), !goal.empty());
  }
  EXPECT_EQ(bisection_from("bisect: true\ncommand: [x]\nsweep: {env: {depth: [8, 4, 2]}}").cases[0].name,
            "depth=8");
}

TEST(BisectFile, RefusesCasesWithNoOneOrder) {
  const auto said = [](const std::string& keys) {
    return refusal([&] { bisection_from("bisect: true\ncommand: [x]\n" + keys); });
  };
  EXPECT_TRUE(has_text(said(""), "two or more cases"));
  EXPECT_TRUE(has_text(said("sweep: {A: [1, 2], B: [1, 2]}"), "just one thing"));
  EXPECT_TRUE(has_text(said("sweep: {A: [1, 2]}\ncases: [{name: a}, {name: b}]"), "not both"));
  EXPECT_TRUE(has_text(said("sweep: {A: [1, 2]}\ntrials: 4"), "chooses its own trials"));
  EXPECT_TRUE(has_text(said("cases: [{name: a}, {name: b}]\nbaseline: b"), "starts from its first case"));
  EXPECT_TRUE(has_text(said("try: [A=1]"), "cannot be a part"));
}

}  // namespace
}  // namespace paceline::testing
