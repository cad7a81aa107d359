#include <sys/wait.h>

#include <algorithm>

#include "base/json.h"
#include "driver/runs.h"
#include "engine/simulation.h"

// A screen's error rates and costs in seeded simulations of the real planner, and a screen in the real
// program.
namespace paceline::testing {
namespace {

using engine::Verdict;

constexpr int kScreens = 200;
constexpr double kFaultRate = 0.35;

Experiment screen_of(int cases) {
  Experiment experiment = cases_to_try(cases);
  experiment.design = Triage{.screen = true};
  return experiment;
}

engine::Result screened(const Experiment& experiment, std::uint64_t seed, const World& world) {
  return engine::make_result(simulate(experiment, seed, world), "run");
}

TEST(Screen, FindsOneCureAmongTwentyOneInSeventyTrials) {
  const Scorecard card = score_triage(screen_of(21), hindered_cure(kFaultRate, {}), {"m7"}, kScreens);
  EXPECT_GE(card.cure_found, 0.95);
  EXPECT_LE(card.false_better, 0.05);
  EXPECT_LE(card.mean_trials, 70);
}

TEST(Screen, NeitherAHarmfulCaseNorAConflictingPairHidesTheCure) {
  const std::vector<Hindrances> all = {{passes_unless(true)},
                                       {{.status = TrialStatus::kFailed, .cause = Cause::kCrash}},
                                       {{.status = TrialStatus::kError, .cause = Cause::kUserError}},
                                       {passes_unless(true), "m20"}};
  for (const Hindrances& hindrances : all) {
    const Scorecard card =
        score_triage(screen_of(21), hindered_cure(kFaultRate, hindrances), {"m7"}, kScreens);
    EXPECT_GE(card.cure_found, 0.95);
    EXPECT_LE(card.false_better, 0.05);
    EXPECT_LE(card.mean_trials, 100);
  }
}

TEST(Screen, RarelyNamesACureWhereThereIsNone) {
  for (const double rate : {0.0, kFaultRate, 1.0}) {
    const World world = failing([rate](const Case&, std::size_t) { return rate; });
    EXPECT_LE(score_triage(screen_of(21), world, {}, kScreens).false_better, 0.05) << rate;
  }
}

TEST(Screen, SaysThatNothingCuresOnlyAfterEachCaseHasFailedAlone) {
  const engine::Result result =
      screened(screen_of(21), 1, failing([](const Case&, std::size_t) { return kFaultRate; }));
  EXPECT_TRUE(result.answer.ends_with("and no case cures the fault.")) << result.answer;
  for (std::size_t index = 1; index <= 21; ++index) EXPECT_GT(result.cases[index].failed, 0) << index;
}

TEST(Screen, StillFindsTwoCasesThatCureTogether) {
  const World world =
      failing([](const Case& of, std::size_t) { return sets(of, "m4") && sets(of, "m13") ? 0 : kFaultRate; });
  EXPECT_GE(score_triage(screen_of(16), world, {"m4", "m13"}, kScreens / 4).cure_found, 0.9);
}

TEST(Screen, ACaseThatOnlyMasksTheFaultDoesNotEndIt) {
  const World world = [](const Case& of, std::size_t, stats::Random& random) {
    const bool fails = !sets(of, "m7") && !sets(of, "m2") && random.uniform() < kFaultRate;
    return passes_unless(fails, (sets(of, "m2") ? 2 : 1) + 0.02 * random.normal());
  };
  EXPECT_GE(score_triage(screen_of(21), world, {"m7"}, kScreens / 2).cure_found, 0.9);
}

TEST(Screen, NeverGroupsCasesThatDisagreeOrThatDifferInMoreThanVariables) {
  Experiment experiment = screen_of(21);
  for (std::size_t index = 5; index <= 10; ++index)
    set_variable(experiment.cases[index].job.env, "ALGO", std::to_string(index));
  experiment.cases[20].job.nodes = 2;
  for (int seed = 0; seed < 20; ++seed) {
    const engine::RunState state = simulate(experiment, seed, hindered_cure(kFaultRate, {}));
    for (const engine::Combination& group : state.combinations()) {
      EXPECT_LE(std::ranges::count_if(group.parts, [](std::size_t part) { return part >= 5 && part <= 10; }),
                1);
      EXPECT_EQ(std::ranges::count(group.parts, 20U), 0);
    }
    EXPECT_GT(state.counts(20).trials(), 0);
    EXPECT_EQ(engine::judge_cases(state)[7].verdict, Verdict::kBetter) << seed;
  }
}

TEST(Screen, OnlyTrialsBesideTheBaselineProveACureAndAGroupThatHidItClearsNobody) {
  for (int seed = 0; seed < 40; ++seed) {
    const engine::RunState state =
        simulate(screen_of(21), seed, hindered_cure(kFaultRate, {passes_unless(true)}));
    const engine::Result result = engine::make_result(state, "run");
    if (result.best != 7U) continue;
    EXPECT_GE(state.counts(7).discordant.baseline_only, 5);
    EXPECT_EQ(result.answer.find("never ran"), std::string::npos);
    for (const engine::CaseResult& each : result.cases) {
      EXPECT_TRUE(each.trials() > 0 || each.ran_only_in_groups()) << each.name;
      EXPECT_EQ(each.judgement.verdict == Verdict::kClearedInGroup, !each.cleared_by.empty());
      EXPECT_EQ(std::ranges::count(result.cases[7].groups, each.cleared_by), 0);
    }
  }
}

TEST(Screen, DoesNotSayThatNothingCuresWhenItsTrialsRunOut) {
  Experiment experiment = screen_of(21);
  experiment.design = Triage{.max_trials = 4, .screen = true};
  for (int seed = 0; seed < 40; ++seed) {
    const engine::Result result = screened(experiment, seed, hindered_cure(kFaultRate, {}));
    EXPECT_FALSE(result.best);
    EXPECT_EQ(result.answer.find("no case cures"), std::string::npos) << result.answer;
  }
}

/// G cures the fault, H keeps the job from working at all, and A and B do so together.
constexpr const char* kScreenFile = R"yaml(
command: |
  echo "$PACELINE_CASE $PACELINE_TRIAL" >> started
  [ -e hold ] && [ $(wc -l < started) = 8 ] && { touch held; sleep 120; }
  echo "performance: 100 step_time_ms"
  [ -n "$H" -o "$A$B" = 11 ] && exit 9
  [ -n "$G" ] || [ $((PACELINE_TRIAL_SEED % 2)) = 0 ]
try: [A=1, B=1, C=1, C=2, D=1, E=1, F=1, G=1, H=1, I=1, J=1, K=1, L=1, M=1, N=1, O=1]
seed: 1
)yaml";

class Screens : public Runs {};

TEST_F(Screens, AKilledScreenResumesToTheSameCureAndEveryViewSaysWhatRanOnlyInAGroup) {
  dir_.write("hold", "");
  const pid_t pid = start_file(std::string(kScreenFile) + "screen: true");
  ASSERT_TRUE(eventually([&] { return fs::exists(dir_ / "held"); }));
  kill(pid, SIGKILL);
  waitpid(pid, nullptr, 0);
  const Ran resumed = paceline({"resume", "out"});
  EXPECT_EQ(resumed.status, 0) << resumed.out << resumed.err;
  EXPECT_EQ(result()["best"], "G=1");
  // Only the trial that the kill interrupted ran twice.
  EXPECT_EQ(std::ranges::count(text_of("started"), '\n'), result()["trials"].integer() + 1);

  dir_.write("plain.yaml", kScreenFile);
  ASSERT_EQ(paceline({"run", "plain.yaml", "--screen", "--out", "whole", "--junit", "j.xml"}).status, 0);
  const Value whole = read_json(dir_ / "whole/result.json");
  EXPECT_EQ(whole["answer"], result()["answer"]);
  EXPECT_EQ(whole["trials"], result()["trials"]);

  const std::vector<Value>& cases = whole["cases"].items();
  const auto cleared =
      std::ranges::find(cases, Value("cleared-in-group"), [](const Value& each) { return each["verdict"]; });
  ASSERT_NE(cleared, cases.end());
  EXPECT_EQ(std::ranges::count((*cleared)["groups"].items(), (*cleared)["cleared_by"]), 1);
  for (const std::string& view :
       {resumed.out, text_of("out/report.md"), text_of("out/report.html"), text_of("j.xml")}) {
    EXPECT_TRUE(has_text(view, "cleared-in-group"));
    EXPECT_TRUE(has_text(view, "only cleared in a group"));
    EXPECT_EQ(view.find("never ran"), std::string::npos);
    EXPECT_EQ(view.find("no trial ran"), std::string::npos);
  }
}

TEST_F(Screens, AreSuggestedForManyCasesOnly) {
  const auto plan = [&](const std::string& names) {
    return paceline({"run", "--dry-run", "--try", names, "--", "true"}).out;
  };
  EXPECT_TRUE(has_text(plan("all"), "With --screen"));
  EXPECT_EQ(plan("A=1,B=1").find("--screen"), std::string::npos);
  EXPECT_TRUE(
      has_text(paceline({"run", "--try", "all", "--max-trials", "1", "--", "true"}).err, "With --screen"));
  EXPECT_TRUE(has_text(paceline({"run", "--dry-run", "--try", "all", "--screen", "--", "true"}).out,
                       "are screened in groups"));
}

TEST_F(Screens, AreRefusedWhereAFailureDoesNotRuleOutAGroup) {
  const std::vector<std::pair<std::string, std::string>> refusals = {
      {"trials: 5", "needs trials: auto"},
      {"goal: {minimize: wall_time_s}", "cannot serve a goal"},
      {"cures: partial", "cannot find a partial cure"}};
  for (const auto& [keys, reason] : refusals) {
    const std::string file = "command: [echo]\ncases: [{name: a}, {name: b, env: {B: 1}}]\n" + keys;
    const Ran by_key = run_file(file + "\nscreen: true");
    EXPECT_EQ(by_key.status, 2);
    EXPECT_TRUE(has_text(by_key.err, "e.yaml:4"));
    EXPECT_TRUE(has_text(by_key.err, reason));
    dir_.write("e.yaml", file);
    EXPECT_TRUE(has_text(paceline({"run", "e.yaml", "--screen"}).err, reason));
  }
  // A number on the command line overrides the file's way of choosing trials.
  dir_.write("e.yaml", "command: [echo]\ntry: [A=1]\nscreen: true");
  EXPECT_EQ(paceline({"run", "e.yaml", "--trials", "1", "--out", "out"}).status, 0);
  EXPECT_EQ(result()["trials"], 2);
}

}  // namespace
}  // namespace paceline::testing
