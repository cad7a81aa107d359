#include "base/text.h"
#include "engine/simulation.h"
#include "support/expectations.h"

namespace paceline::engine {
namespace {

using testing::has_text;

/// Every other trial ends as `failure`, whichever case it is of.
Result flaky(Outcome failure, int mitigations = 0, bool is_traced = false) {
  Experiment experiment = testing::cases_to_try(mitigations);
  experiment.design = Fixed{.trials = 12};
  if (is_traced) experiment.cases[0].job.trace = TraceSettings{};
  failure.status = TrialStatus::kFailed;
  const auto world = [&](const Case&, std::size_t tick, stats::Random&) {
    return tick / experiment.cases.size() % 2 == 0 ? failure : Outcome{};
  };
  return make_result(testing::simulate(experiment, 1, world), "run");
}

std::string advice(const Result& result) { return result.next + "\n" + join(result.commands, "\n"); }

Outcome blaming(FindingKind kind, Cause cause, std::vector<int> ranks = {1}, bool is_deadlock = false) {
  return {.cause = cause,
          .findings = {{.kind = kind,
                        .ranks = std::move(ranks),
                        .hosts = {"b"},
                        .details = Value::map({{"deadlock", is_deadlock}})}},
          .hosts = {"a", "b", "c", "d"}};
}

Outcome hang_with(const char* key, const std::vector<int>& listed, std::vector<int> culprits = {}) {
  Outcome outcome = blaming(FindingKind::kHang, Cause::kCollectiveTimeout, std::move(culprits));
  outcome.findings[0].details.set(key, listed);
  return outcome;
}

TEST(Remedies, NoSettingIsAdvisedForWhatNoSettingCures) {
  const std::vector<std::pair<Outcome, const char*>> faults = {
      {blaming(FindingKind::kMismatch, Cause::kCollectiveTimeout), "line that makes rank 1 skip"},
      {blaming(FindingKind::kMismatch, Cause::kNetwork), "line that makes rank 1 skip"},
      {blaming(FindingKind::kHang, Cause::kCollectiveTimeout, {}, true), "bug in the job's code"},
      {blaming(FindingKind::kHang, Cause::kCollectiveTimeout), "only wait for rank 1"},
      {hang_with("suspects", {0, 1}), "take the stacks of ranks 0"},
      {hang_with("unrecorded", {2}), "lacks a whole record of rank 2"},
      {hang_with("gpu_stuck", {1}, {1}), "A kernel or a GPU is stuck on rank 1"},
      {blaming(FindingKind::kCrash, Cause::kUnknown), "began with rank 1"},
      {blaming(FindingKind::kCrash, Cause::kNetwork), "began with rank 1"},
      {blaming(FindingKind::kCrash, Cause::kUserError), "line that raises it"},
      {blaming(FindingKind::kCrash, Cause::kGpuFault), "A GPU failed. Drain b,"},
      {{.cause = Cause::kGpuFault, .evidence = "an illegal memory access was encountered"},
       "bug in a kernel"},
      {{.cause = Cause::kOutOfMemory}, "smaller batch"},
      {{.cause = Cause::kNodeFailure}, "Drain it"},
      {{.cause = Cause::kTimeLimit}, "longer --timeout"},
      {{.cause = Cause::kUnknown, .exit = ExitStatus{.signal = 11}}, "core file"}};
  for (auto [outcome, expected] : faults) {
    if (outcome.cause == Cause::kNetwork) outcome.evidence = "Connection closed by peer";
    for (const int mitigations : {0, 2}) {
      const std::string text = advice(flaky(outcome, mitigations, true));
      EXPECT_TRUE(has_text(text, expected));
      EXPECT_FALSE(has_text(text, "--try") || has_text(text, "mitigations")) << text;
    }
  }
}

Outcome hang_at(int line) {
  Outcome outcome = blaming(FindingKind::kHang, Cause::kTimeLimit);
  const Value stack = Value::List{Value::map({{"file", "train.py"}, {"line", line}})};
  outcome.status = TrialStatus::kFailed;
  outcome.findings[0].details.set("culprits", Value::List{Value::map({{"stack", stack}})});
  return outcome;
}

TEST(Remedies, StacksAloneLeadToTheirLineOrElseToATrace) {
  EXPECT_TRUE(has_text(advice(flaky(hang_at(20))), "Look at the line named above"));
  EXPECT_TRUE(has_text(advice(flaky(blaming(FindingKind::kHang, Cause::kTimeLimit, {}))), "--trace"));
}

TEST(RepeatedFindings, AreKeptApartWhenTheirLinesDiffer) {
  Experiment experiment = testing::cases_to_try(0);
  experiment.design = Fixed{.trials = 3};
  const auto world = [](const Case&, std::size_t tick, stats::Random&) {
    return hang_at(tick == 1 ? 7 : 20);
  };
  const Result result = make_result(testing::simulate(experiment, 1, world), "run");
  ASSERT_EQ(result.cases[0].findings.size(), 2U);
  EXPECT_EQ(result.cases[0].findings[0].trials, (std::vector{1, 3}));
}

TEST(Remedies, ASettingIsAdvisedForTheTransportAndATraceWhereOnlyThatCanTell) {
  Outcome lost_packets = blaming(FindingKind::kCrash, Cause::kNetwork);
  lost_packets.evidence = "NET/IB : Got completion from peer with error 12";
  for (const Outcome& outcome : {lost_packets, blaming(FindingKind::kHang, Cause::kCollectiveTimeout, {}),
                                 blaming(FindingKind::kCorruption, Cause::kWrongResults)}) {
    EXPECT_TRUE(advice(flaky(outcome, 0, true)).ends_with("--try all")) << name_of(outcome.cause);
    EXPECT_TRUE(has_text(advice(flaky(outcome, 2, true)), "Try other mitigations"));
  }
  Outcome connecting = blaming(FindingKind::kHang, Cause::kCollectiveTimeout, {});
  connecting.findings[0].details.set("connecting", true);
  EXPECT_TRUE(has_text(advice(flaky(connecting, 0, true)), "set its time limits beyond"));
  EXPECT_TRUE(advice(flaky({.cause = Cause::kCollectiveTimeout})).ends_with("--trace"));
  EXPECT_TRUE(advice(flaky({.cause = Cause::kNetwork, .evidence = "Connection closed by peer"}))
                  .ends_with("--trace"));
}

TEST(Remedies, NoHostIsDrainedForWhatItsRanksCodeMayExplain) {
  const auto notes = [](FindingKind kind, Cause cause) {
    return join(flaky(blaming(kind, cause)).notes, "\n");
  };
  EXPECT_EQ(notes(FindingKind::kMismatch, Cause::kCollectiveTimeout), "");
  EXPECT_EQ(notes(FindingKind::kCrash, Cause::kUserError), "");
  EXPECT_TRUE(has_text(notes(FindingKind::kHang, Cause::kCollectiveTimeout), "always on the same rank"));
  EXPECT_TRUE(has_text(notes(FindingKind::kCrash, Cause::kGpuFault), "consider draining"));
  EXPECT_TRUE(has_text(notes(FindingKind::kCorruption, Cause::kWrongResults), "consider draining"));
}

TEST(Remedies, AStragglerReachesTheAnswerOnlyWhenItRecurs) {
  const auto result_with = [](std::size_t one_in) {
    Experiment experiment = testing::cases_to_try(0);
    experiment.design = Fixed{.trials = 20};
    const auto world = [&](const Case&, std::size_t tick, stats::Random&) {
      return tick % one_in == 0 ? blaming(FindingKind::kStraggler, Cause::kNone) : Outcome{};
    };
    return make_result(testing::simulate(experiment, 1, world), "run");
  };
  EXPECT_TRUE(has_text(result_with(2).answer, "straggler by rank 1 on b in 10 of 20 trials"));
  EXPECT_EQ(result_with(2).exit_status, kExitGood);
  EXPECT_EQ(result_with(20).answer, "All 20 trials passed.");
  EXPECT_TRUE(has_text(join(result_with(20).notes, "\n"), "may be chance: straggler by rank 1"));
}

}  // namespace
}  // namespace paceline::engine
