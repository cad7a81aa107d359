#include <map>

#include "base/text.h"
#include "engine/planners/planner.h"
#include "engine/simulation.h"
#include "support/expectations.h"

namespace paceline::engine {
namespace {

using testing::cases_to_try;
using testing::has_text;
using testing::passes_unless;
using testing::sets;
using testing::simulate;

/// For each case a letter for each trial: pass, fail, error, or slow pass.
Result scripted(const std::vector<std::string>& scripts) {
  Experiment experiment = cases_to_try(static_cast<int>(scripts.size()) - 1);
  experiment.design = Fixed{.trials = static_cast<int>(scripts[0].size())};
  std::map<std::string, std::size_t> used;
  return make_result(
      simulate(experiment, 1,
               [&](const Case& of, std::size_t, stats::Random& random) {
                 const char letter = scripts[parse_integer(of.name.substr(1)).value_or(0)][used[of.name]++];
                 return letter == 'e'
                            ? Outcome{.status = TrialStatus::kError}
                            : passes_unless(letter == 'f', (letter == 's' ? 2 : 1) + 0.01 * random.normal());
               }),
      "run");
}

std::string verdicts(const Result& result) {
  std::vector<std::string> names;
  names.reserve(result.cases.size());
  for (const CaseResult& each : result.cases) names.emplace_back(name_of(each.judgement.verdict));
  return join(names, " ");
}

TEST(FixedTrials, OneFailureInTwoAgainstNoneIsNoCure) {
  const Result result = scripted({"fp", "pp", "pf"});
  EXPECT_EQ(verdicts(result), "baseline inconclusive no-fix");
  EXPECT_EQ(result.best, std::nullopt);
  EXPECT_EQ(result.exit_status, kExitBadNews);
  const int needed = result.cases[1].judgement.trials_needed.value_or(0);
  EXPECT_GT(needed, 10);
  EXPECT_EQ(result.commands,
            std::vector{"paceline run run/experiment.yaml --trials " + std::to_string(needed)});
}

TEST(FixedTrials, ASlowCureIsMaskedAndNeverBest) {
  const Result result = scripted({"ffffffffpp", "ssssssssss", "pppppppppp"});
  EXPECT_EQ(verdicts(result), "baseline masked better");
  EXPECT_EQ(result.best, 2U);
  EXPECT_EQ(result.commands, std::vector<std::string>{"export m2=1"});
  EXPECT_EQ(result.exit_status, kExitGood);
  EXPECT_EQ(scripted({"ffffffffpp", "ssssssssss"}).exit_status, kExitBadNews);
}

TEST(FixedTrials, ACleanBaselineReproducesNothing) {
  const Result result = scripted({"pppppp", "pppppp", "ffffff"});
  EXPECT_EQ(verdicts(result), "baseline not-reproduced worse");
  EXPECT_EQ(result.exit_status, kExitBadNews);
}

TEST(FixedTrials, ACaseThatFailsBesideACleanBaselineHasReproducedSomething) {
  const Result result = scripted({"pppppppppp", "pfpfpfpfpf", "pppppppppp", "pppppppppp", "pppppppppp"});
  EXPECT_EQ(verdicts(result), "baseline inconclusive not-reproduced not-reproduced not-reproduced");
  EXPECT_GT(result.cases[1].judgement.trials_needed, 10);
  EXPECT_TRUE(has_text(result.answer, "baseline never failed, but m1 did."));

  Experiment experiment = cases_to_try(1);
  experiment.design = Fixed{10, StopAfter{.events = 2}};
  const auto world = testing::failing([](const Case& of, std::size_t) { return sets(of, "m1"); });
  const Result stopped = make_result(simulate(experiment, 1, world), "run");
  EXPECT_EQ(verdicts(stopped), "baseline inconclusive");
  EXPECT_LT(stopped.cases[1].judgement.trials_needed.value(), 10);
}

TEST(AutoTrials, ACaseOnAnotherTargetIsNeitherIdleNorPartOfACombination) {
  Experiment experiment = cases_to_try(3);
  experiment.cases[3].job.env.clear();
  experiment.cases[2].target = experiment.cases[3].target = Target{SlurmTarget{}, "slurm"};
  const RunState state = simulate(experiment, 1, [](const Case&, std::size_t, stats::Random&) {
    return Outcome{.status = TrialStatus::kFailed, .cause = Cause::kUnknown, .hosts = {"a"}};
  });
  EXPECT_TRUE(state.combinations().empty());
  EXPECT_EQ(join(make_result(state, "run").notes, "\n"), "");
}

TEST(FixedTrials, ErrorsAreNeitherFailuresNorPasses) {
  const Result result = scripted({"ffffff", "eeeeee"});
  EXPECT_EQ(verdicts(result), "baseline inconclusive");
  EXPECT_FALSE(result.cases[1].failure_rate);
  EXPECT_EQ(scripted({"pp", "pe"}).exit_status, kExitCouldNotRun);
}

TEST(Verdicts, TurningFailuresIntoErrorsIsNoCure) {
  EXPECT_EQ(verdicts(scripted({"fpfpfpfpfpfpfpfpfpfp", "epepepepepepepepepep"})), "baseline inconclusive");
  const auto with_errors = [](Cause cause, int one_in) {
    int trials = 0;
    return make_result(simulate(cases_to_try(1), 1,
                                [&](const Case& of, std::size_t, stats::Random& random) {
                                  if (!sets(of, "m1")) return passes_unless(random.uniform() < 0.5);
                                  return trials++ % one_in == 0
                                             ? Outcome{.status = TrialStatus::kError, .cause = cause}
                                             : passes_unless(false);
                                }),
                       "run");
  };
  EXPECT_TRUE(has_text(with_errors(Cause::kTimeLimit, 2).answer, "m1 had errors"));
  EXPECT_EQ(with_errors(Cause::kTimeLimit, 1000).best, 1U);
  EXPECT_EQ(with_errors(Cause::kNodeFailure, 2).best, 1U);
}

TEST(FixedTrials, RoundsWithoutTheBaselineProveNothing) {
  Experiment experiment = cases_to_try(1);
  experiment.design = Fixed{.trials = 25};
  experiment.cases[0].trials = 5;
  const RunState state =
      simulate(experiment, 1, testing::failing([](const Case&, std::size_t tick) { return tick < 10; }));
  EXPECT_EQ(verdicts(make_result(state, "run")), "baseline no-fix");
}

TEST(AutoTrials, ACombinationThatRanOutOfTrialsIsShownAsInconclusive) {
  Experiment experiment = cases_to_try(2);
  experiment.design = Triage{.max_trials = 4};
  const Result result = make_result(simulate(experiment, 1, testing::failing([](const Case& of, std::size_t) {
                                               return !sets(of, "m1") || !sets(of, "m2");
                                             })),
                                    "run");
  EXPECT_TRUE(has_text(result.answer, "m1+m2 never failed"));
}

TEST(FixedTrials, HelpingIsNotCuring) {
  const Result result = scripted({"ffffffffff", "pppppppppf"});
  EXPECT_EQ(verdicts(result), "baseline better");
  EXPECT_EQ(result.exit_status, kExitBadNews);
  EXPECT_TRUE(has_text(result.answer, "no complete cure"));
}

TEST(Rounds, OnlyCompleteOnesCount) {
  Experiment experiment = cases_to_try(1);
  experiment.design = Fixed{.trials = 2};
  RunState state(experiment);
  state.plan({.cases = {0, 1}});
  state.plan({.cases = {0, 1}});
  state.end(0, passes_unless(true));
  state.end(2, passes_unless(true));
  state.end(3, passes_unless(false));
  EXPECT_EQ(state.baseline_counts().failed, 0);
  EXPECT_FALSE(make_result(state, "run").finished);
  state.end(1, passes_unless(false));
  EXPECT_EQ(state.counts(1).discordant.baseline_only, 2);
}

TEST(Rounds, AreShuffledByTheSeedAlone) {
  Experiment experiment = cases_to_try(9);
  experiment.design = Fixed{.trials = 2};
  const auto order = [&](std::uint64_t seed) {
    std::string text;
    const RunState state =
        simulate(experiment, seed, testing::failing([](const Case&, std::size_t) { return 0.5; }));
    for (const Trial& trial : state.trials()) text += std::to_string(trial.case_index);
    return text;
  };
  EXPECT_EQ(order(1), order(1));
  EXPECT_NE(order(1), order(2));
  EXPECT_NE(order(1).substr(0, 10), order(1).substr(10));
}

TEST(AutoTrials, GivesUpOnABaselineThatNeverFails) {
  const Result result = make_result(
      simulate(cases_to_try(20), 1, testing::failing([](const Case&, std::size_t) { return 0; })), "run");
  EXPECT_LT(result.trials, 40U);
  EXPECT_LT(result.cases[0].failure_rate->interval->high, 0.1);
  EXPECT_EQ(result.cases[1].judgement.verdict, Verdict::kNotReproduced);
  EXPECT_TRUE(has_text(result.answer, "below 10%"));
}

TEST(AutoTrials, KeepsToMaxTrialsAndDropsACaseThatCannotStart) {
  Experiment experiment = cases_to_try(2);
  experiment.design = Triage{.max_trials = 5};
  const Result result = make_result(simulate(experiment, 1,
                                             [](const Case& of, std::size_t, stats::Random&) {
                                               return sets(of, "m2") ? Outcome{.status = TrialStatus::kError}
                                                                     : passes_unless(!sets(of, "m1"));
                                             }),
                                    "run");
  EXPECT_EQ(verdicts(result), "baseline inconclusive inconclusive");
  EXPECT_EQ(result.cases[0].failed, 5);
  EXPECT_EQ(result.cases[2].errors, 3);
  EXPECT_EQ(result.cases[1].judgement.trials_needed, 6);
}

TEST(AutoTrials, FindsThreeThatCureOnlyTogetherPastConflictsAndAHarmfulCase) {
  Experiment experiment = cases_to_try(8);
  experiment.cases[1].job.env.push_back({"shared", "a"});
  experiment.cases[5].job.env.push_back({"shared", "b"});
  const Result result =
      make_result(simulate(experiment, 1,
                           [](const Case& of, std::size_t, stats::Random&) {
                             if (sets(of, "m3"))
                               return Outcome{.status = TrialStatus::kFailed, .cause = Cause::kUserError};
                             return passes_unless(!sets(of, "m2") || !sets(of, "m5") || !sets(of, "m8"));
                           }),
                  "run");
  ASSERT_TRUE(result.best);
  EXPECT_EQ(result.cases[*result.best].name, "m2+m5+m8");
}

TEST(AutoTrials, StepTimesTellMaskingEvenWhenTheBaselineNeverPasses) {
  const Result result = make_result(simulate(cases_to_try(1), 1,
                                             [](const Case& of, std::size_t, stats::Random& random) {
                                               Outcome outcome = passes_unless(!sets(of, "m1"));
                                               outcome.metrics[kStepTimeMetric] =
                                                   (sets(of, "m1") ? 140 : 100) + random.normal();
                                               return outcome;
                                             }),
                                    "run");
  EXPECT_EQ(verdicts(result), "baseline masked");
  EXPECT_TRUE(result.cases[1].time->from_step_times);
}

TEST(Goal, AFailedTrialGivesNoScoreAndItsCaseNeverWins) {
  Experiment experiment = cases_to_try(2);
  experiment.design = Fixed{.trials = 6, .goal = Goal{"speed", Direction::kHigherIsBetter}};
  int runs = 0;
  const Result result = make_result(simulate(experiment, 1,
                                             [&](const Case& of, std::size_t, stats::Random& random) {
                                               const bool fails = sets(of, "m2") && runs++ == 0;
                                               Outcome outcome = passes_unless(fails);
                                               outcome.metrics["speed"] = fails ? 1e9
                                                                                : (sets(of, "m2")   ? 200
                                                                                   : sets(of, "m1") ? 120
                                                                                                    : 100) +
                                                                                      random.normal();
                                               return outcome;
                                             }),
                                    "run");
  EXPECT_EQ(result.best, 1U);
  EXPECT_LT(result.cases[2].metrics.at("speed").interval->high, 210);
}

TEST(Notes, SayWhenTheBlameKeepsFallingOnOneHost) {
  const auto notes = [](int trials) {
    Experiment experiment = cases_to_try(0);
    experiment.design = with_trials(experiment.design, trials, {});
    return join(make_result(simulate(experiment, 1,
                                     [](const Case&, std::size_t tick, stats::Random&) {
                                       Outcome outcome = passes_unless(true);
                                       outcome.hosts = {"a", "b", "c", "d"};
                                       outcome.findings = {{.kind = FindingKind::kHang,
                                                            .ranks = {static_cast<int>(tick)},
                                                            .hosts = {"c"}}};
                                       return outcome;
                                     }),
                            "run")
                    .notes,
                "\n");
  };
  EXPECT_TRUE(has_text(notes(2), "host c in 2 of the 2 trials that named one, which may still be chance"));
  EXPECT_TRUE(has_text(notes(5), "beyond chance"));
}

}  // namespace
}  // namespace paceline::engine
