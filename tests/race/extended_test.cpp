#include <gmock/gmock.h>

#include "base/text.h"
#include "ranks.h"

namespace paceline::race {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;
using testing::Ran;

/// Runs one `paceline race` after another on each rank, and returns their reports.
std::vector<WorkloadReport> under_torchrun(const std::vector<std::vector<std::string>>& runs,
                                           bool last_passes, const Environment& environment = {}) {
  std::string script;
  for (std::vector<std::string> run : runs) {
    run.insert(run.begin(), {testing::paceline_program(), "race"});
    script += shell_command(run) + "\n";
  }
  const Ran ran =
      testing::run({testing::conda_prefix("pytorch") / "bin/torchrun", "--standalone",
                    "--local-addr=127.0.0.1", "--nproc_per_node=4", "--no-python", "bash", "-c", script},
                   environment);
  EXPECT_EQ(ran.status == 0, last_passes) << ran.err;
  std::vector<WorkloadReport> reports;
  for (const std::string_view line : split(trim(ran.out), '\n'))
    reports.push_back(report_from(std::string(line)));
  return reports;
}

TEST(RaceUnderTorchrun, CatchesEveryFaultInEveryModeAndThenPasses) {
  std::vector<std::vector<std::string>> runs;
  std::vector<std::string> expected;
  for (const char* mode : {"default", "ddp", "fsdp"}) {
    for (const char* kind : {"bit_flip", "stale", "dropped_write", "misroute"}) {
      for (const char* side : {"sender", "link", "receiver"}) {
        const std::string rank = std::to_string(runs.size() % 4);
        runs.push_back(
            small({"--mode", mode, "--inject", "rank=" + rank + ",kind=" + kind + ",side=" + side}));
        expected.push_back("corruption by rank " + rank + " (planted)");
      }
    }
  }
  runs.push_back(small({}));
  std::vector<std::string> found;
  for (const WorkloadReport& report : under_torchrun(runs, true)) {
    for (const Finding& finding : report.findings) found.push_back(headline(finding));
  }
  EXPECT_EQ(found, expected);
}

TEST(RaceUnderTorchrun, AnotherRankReportsWhenRank0Crashes) {
  // The shell outlives the crash, so that torchrun does not end the other ranks at once.
  const auto reports = under_torchrun({small({"--inject", "kind=crash,rank=0"}), small({})}, true);
  ASSERT_EQ(reports.size(), 2);
  EXPECT_EQ(headline(reports[0].findings.at(0)), "crash by rank 0 (planted)");
}

TEST(RaceUnderTorchrun, Rank0ServesTheStoreWhenTorchrunDoesNotShareItsOwn) {
  const auto reports = under_torchrun({small({}), small({}), small({"--inject", "kind=stale,rank=3"})}, false,
                                      {{"TORCH_DISABLE_SHARE_RDZV_TCP_STORE", "1"}});
  ASSERT_EQ(reports.size(), 3);
  EXPECT_EQ(reports[1].iterations_done, 4);
  EXPECT_EQ(headline(reports[2].findings.at(0)), "corruption by rank 3 (planted)");
}

Environment real_nccl(const Environment& more = {}) {
  Environment environment = more;
  environment["LD_LIBRARY_PATH"] += ":" + (testing::conda_prefix("nccl") / "lib").string();
  environment.insert(
      {{"NCCL_SOCKET_IFNAME", "lo"}, {"CUDA_VISIBLE_DEVICES", ""}, {"ROCR_VISIBLE_DEVICES", ""}});
  return environment;
}

TEST(RaceWithRealNccl, SaysThatThereIsNoGpu) {
  const Job job =
      run_processes(2, small({"--transport", "nccl"}), real_nccl({{"LD_LIBRARY_PATH", "/nowhere"}}));
  EXPECT_THAT(job.statuses, Each(3));
  EXPECT_THAT(job.err, HasSubstr("GPU"));
  EXPECT_EQ(job.out, "");
}

TEST(RaceWithRealNccl, PassesOnItsErrorWhenThereIsNoDriver) {
  // The runtime's stand-in claims a GPU, so that the real library is loaded and called.
  const testing::TempDir folder;
  const Job job = run_processes(2, small({"--transport", "nccl", "--set", "simulate_compute=false"}),
                                real_nccl(stand_in_gpus("runtime-only", folder)));
  EXPECT_THAT(job.statuses, Each(3));
  EXPECT_THAT(job.err, HasSubstr("ncclCommInitRank: unhandled cuda error"));
}

}  // namespace
}  // namespace paceline::race
