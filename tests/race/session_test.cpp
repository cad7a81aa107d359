// Whole runs, with each rank a thread, over real sockets and rank 0's own store.

#include "race/session.h"

#include <gmock/gmock.h>

#include <future>

#include "base/errors.h"
#include "ranks.h"

namespace paceline::race {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using Ranks = std::vector<int>;

struct Outcome {
  /// A status, or the error that was thrown.
  std::vector<std::string> endings;
  WorkloadReport report;
};

Outcome run_threads(const std::vector<Config>& configs, const Environment& environment = {}) {
  const ReservedPort port;
  const int ranks = static_cast<int>(configs.size());
  Outcome outcome;
  const Outlets outlets{[&](const WorkloadReport& report) { outcome.report = report; },
                        [](const std::string&) {}};
  std::vector<std::future<int>> running;
  for (const Config& config : configs) {
    Environment variables = environment;
    variables.merge(port.variables(static_cast<int>(running.size()), ranks));
    variables.emplace(kTrialSeedVariable, "1");
    running.push_back(
        std::async(std::launch::async, [&, variables] { return run_rank(config, variables, outlets); }));
  }
  for (auto& each : running) {
    try {
      outcome.endings.push_back(std::to_string(each.get()));
    } catch (const InputError& error) {
      outcome.endings.push_back(std::string("bad input: ") + error.what());
    }
  }
  return outcome;
}

Config small_config(const std::string& settings) {
  return config_from(
      "{<<: {transport: tcp, iterations: 3, h2d_tensor_size: 999, alltoall_tensor_size: 301, "
      "allreduce_tensor_size: 401, fsdp_shard_size: 501, gemm_size: 8, gemm_layers: 2, model_dim: 8, "
      "num_layers: 2, seq_len: 4}, " +
      settings + "}");
}

Outcome run_threads(int ranks, const std::string& settings, const Environment& environment = {}) {
  return run_threads(std::vector(static_cast<std::size_t>(ranks), small_config(settings)), environment);
}

TEST(RaceRun, AHealthyRunHasNoFindings) {
  int ranks = 2;
  for (const std::string mode : {"default", "ddp", "fsdp"}) {
    for (const char* more :
         {"dtype: bf16", "dtype: fp16, h2d_prefetch: true, same_stream_mode: true, optimizer: shampoo",
          "dtype: fp32, ddp_bucketed: true, simulate_compute: false",
          "compute_type: transformer, shared_layer_weights: true, real_backward: true, deterministic: true",
          "h2d_tensor_size: 1, alltoall_tensor_size: 1, allreduce_tensor_size: 1, fsdp_shard_size: 1"}) {
      ranks = 2 + (ranks - 1) % 6;
      const Outcome outcome = run_threads(ranks, "iterations: 5, mode: " + mode + ", " + more);
      EXPECT_THAT(outcome.endings, Each("0")) << mode << ", " << more;
      EXPECT_THAT(outcome.report.findings, IsEmpty());
      EXPECT_EQ(outcome.report.ranks, ranks);
      EXPECT_EQ(outcome.report.iterations_done, 5);
      EXPECT_THAT(outcome.report.step_times_ms, SizeIs(4));
    }
  }
}

TEST(RaceRun, SixteenBitSumsStayExactOnManyRanks) {
  EXPECT_THAT(run_threads(24, "mode: ddp, iterations: 1, gemm_layers: 1").endings, Each("0"));
}

TEST(RaceRun, ChecksMoreThanItsRingHolds) {
  const Outcome outcome = run_threads(2,
                                      "mode: fsdp, fsdp_shard_size: 300001, gemm_layers: 5, iterations: 2, "
                                      "inject: {kind: bit_flip, rank: 1, operation: reduce_scatter}");
  ASSERT_THAT(outcome.report.findings, SizeIs(1));
  EXPECT_EQ(outcome.report.findings[0].details["occurrences"], Value::map({{"reduce_scatter", 5}}));
  EXPECT_EQ(outcome.report.metrics.at("bytes_checked_per_rank"), 2 * 2 * (999 + 15 * 3 * 300001));
}

using Target = std::pair<std::string, std::string>;

class RacePlanted : public ::testing::TestWithParam<Target> {
 protected:
  /// Calls `check` for each kind, side and world size.
  static void plant_each(const std::string& more,
                         const std::function<void(const Finding&, int rank, int ranks,
                                                  const std::string& kind, const std::string& side)>& check) {
    const auto& [mode, operation] = GetParam();
    int turn = 0;
    for (const std::string side : {"sender", "link", "receiver"}) {
      for (const std::string kind : {"bit_flip", "stale", "dropped_write", "misroute"}) {
        for (const int ranks : {2, 3, 5}) {
          const int rank = ++turn / 2 % ranks;
          std::ostringstream settings;
          settings << "mode: " << mode << ", dtype: " << std::array{"bf16", "fp16", "fp32"}[turn / 4 % 3]
                   << ", inject: {iteration: 1, kind: " << kind << ", rank: " << rank << ", side: " << side
                   << ", operation: " << operation << more << "}";
          SCOPED_TRACE(settings.str() + " on " + std::to_string(ranks));
          const Outcome outcome = run_threads(ranks, settings.str());
          EXPECT_THAT(outcome.endings, Each("1"));
          EXPECT_EQ(outcome.report.iterations_done, 2);
          ASSERT_THAT(outcome.report.findings, SizeIs(1));
          const Finding& finding = outcome.report.findings[0];
          EXPECT_TRUE(finding.planted);
          EXPECT_EQ(finding.details["iteration"], 1);
          EXPECT_EQ(finding.details["operation"], operation);
          check(finding, rank, ranks, kind, side);
        }
      }
    }
  }
};

TEST_P(RacePlanted, NamesTheRankAndTheDamage) {
  const bool sum = GetParam().second.find("reduce") != std::string::npos;
  plant_each("",
             [&](const Finding& finding, int rank, int, const std::string& kind, const std::string& side) {
               EXPECT_EQ(finding.ranks, Ranks{rank}) << finding.evidence;
               // A term that was damaged on its way is seen only as part of the sum.
               if (sum && side == "link") return;
               EXPECT_EQ(finding.details["damage"].text(), kind);
             });
}

TEST_P(RacePlanted, AFaultThatStrikesOnceIsNeverBlamedOnAnother) {
  const std::string operation = GetParam().second;
  plant_each(", once: true", [&](const Finding& finding, int rank, int ranks, const std::string&,
                                 const std::string& side) {
    const bool one_of_many_receivers = ranks > 2 && (operation == "all_gather" || operation == "all_reduce");
    const bool provable =
        side == "sender" || (side == "link" ? operation == "all_gather" : one_of_many_receivers);
    EXPECT_EQ(finding.ranks, provable ? Ranks{rank} : Ranks{}) << finding.evidence;
    if (provable) return;
    EXPECT_THAT(finding.details["suspects"].items(), Contains(Value(rank)));
    EXPECT_THAT(finding.evidence, HasSubstr("singles out none"));
  });
}

INSTANTIATE_TEST_SUITE_P(, RacePlanted,
                         ::testing::Values(Target{"default", "all_to_all"}, Target{"default", "all_reduce"},
                                           Target{"ddp", "all_reduce"}, Target{"fsdp", "all_gather"},
                                           Target{"fsdp", "reduce_scatter"}),
                         [](const auto& each) { return each.param.first + "_" + each.param.second; });

TEST(RaceRun, NamesTheRankWhoseCopyOrComputeIsWrong) {
  for (const std::string mode : {"default", "ddp", "fsdp"}) {
    for (const std::string kind : {"bit_flip", "stale", "dropped_write", "misroute"}) {
      for (const std::string operation : {"h2d", "compute"}) {
        if (kind == "stale" && operation == "compute") continue;
        std::ostringstream settings;
        settings << "shared_layer_weights: true, h2d_prefetch: true, mode: " << mode
                 << ", inject: {rank: 1, kind: " << kind << ", operation: " << operation << "}";
        const std::vector<Finding> findings = run_threads(2, settings.str()).report.findings;
        ASSERT_THAT(findings, SizeIs(1)) << settings.str();
        EXPECT_EQ(headline(findings[0]), "corruption by rank 1 (planted)");
        EXPECT_EQ(findings[0].details["damage"].text(), kind) << settings.str();
      }
    }
  }
}

TEST(RaceRun, TwoFaultyRanksAtOnceNeverConvictAThird) {
  for (const char* mode : {"default", "ddp", "fsdp"}) {
    for (const char* first : {"sender", "link", "receiver"}) {
      for (const char* second : {"sender", "link", "receiver"}) {
        std::ostringstream settings;
        settings << "mode: " << mode << ", inject: [{kind: stale, rank: 0, side: " << first
                 << "}, {kind: stale, rank: 2, side: " << second << "}]";
        const std::vector<Finding> findings = run_threads(4, settings.str()).report.findings;
        EXPECT_FALSE(findings.empty());
        for (const Finding& finding : findings) {
          EXPECT_THAT(finding.ranks, ::testing::IsSubsetOf({0, 2})) << settings.str() << finding.evidence;
        }
      }
    }
  }
}

TEST(RaceRun, GoesOnWhenAskedAndMergesFindingsByCulprit) {
  const WorkloadReport report =
      run_threads(3,
                  "iterations: 6, warmup_iterations: 2, stop_on_first_corruption: false, inject: ["
                  "{kind: stale, rank: 2, iteration: 0}, {kind: bit_flip, rank: 1, iteration: 2}, "
                  "{kind: misroute, rank: 2, iteration: 5}]")
          .report;
  ASSERT_THAT(report.findings, SizeIs(2));
  EXPECT_EQ(report.findings[0].ranks, Ranks{2});
  EXPECT_THAT(report.findings[0].evidence, HasSubstr("Seen 4 times in 2 iterations"));
  EXPECT_EQ(report.findings[0].hosts, std::vector{host_name()});
  EXPECT_EQ(report.findings[1].ranks, Ranks{1});
  EXPECT_EQ(report.iterations_done, 6);
  EXPECT_EQ(report.iterations_failed, 3);
  EXPECT_EQ(report.first_failed_iteration, 0);
}

TEST(RaceRun, ASlowRankShowsInEveryStepTime) {
  const Outcome outcome = run_threads(2, "inject: {kind: slow, rank: 0, delay: 30ms}");
  EXPECT_THAT(outcome.endings, Each("0"));
  EXPECT_THAT(outcome.report.step_times_ms, ::testing::AllOf(SizeIs(3), Each(::testing::Ge(30))));
}

TEST(RaceRun, AVariableCuresAFault) {
  const std::string settings = "inject: {kind: stale, rank: 1, unless_env: {CURE: 1}}";
  EXPECT_THAT(run_threads(2, settings, {{"CURE", "1"}}).endings, Each("0"));
  EXPECT_THAT(run_threads(2, settings, {{"CURE", "0"}}).endings, Each("1"));
}

TEST(RaceRun, AllRanksRefuseToStartTogether) {
  EXPECT_THAT(
      run_threads({small_config(""), small_config(""), small_config("alltoall_tensor_size: 5")}).endings,
      Each(HasSubstr("bad input: the ranks have different settings")));
  EXPECT_THAT(run_threads(2, "inject: {kind: hang, rank: 2}").endings, Each(HasSubstr("the last rank is 1")));
}

TEST(RaceRun, NotesAnUnexpectedTopology) {
  EXPECT_THAT(run_threads(2, "expected_local_world_size: 8").report.notes,
              Contains("expected_local_world_size is 8, but rank 0's node has 2 ranks"));
}

}  // namespace
}  // namespace paceline::race
