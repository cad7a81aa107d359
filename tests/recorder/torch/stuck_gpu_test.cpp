// The real NCCL on the pretend GPU, with a stand-in for PyTorch's watchdog.
#include <gmock/gmock.h>

#include "base/json.h"
#include "support/places.h"
#include "support/programs.h"
#include "testbeds/pretend_gpu/bed.h"

namespace paceline::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;
using Words = std::vector<std::string>;

constexpr const char* kStep = "begin_work+all_reduce+end_work+sync";
constexpr const char* kExperts = "begin_work+all_to_all+end_work+sync";
constexpr const char* kStuckGpu = "1@compute:600000";

Environment with_timing() { return {{"TORCH_NCCL_ENABLE_TIMING", "1"}}; }

/// The job's exit status, and what `diagnose` then says.
std::string outcome_of(Words paceline, const std::string& release, const Words& actions,
                       Environment environment) {
  const TempDir folder;
  paceline.insert(paceline.end(), {"--out", "out", "--", "env", "-u", "RANK", "python3",
                                   source_dir() / "tests/recorder/programs/real_nccl_job.py", "3"});
  paceline.insert(paceline.end(), actions.begin(), actions.end());
  environment.merge(pretend_gpu_environment(release));
  const Ran ran = run_paceline(paceline, environment, folder.path());
  return "exit " + std::to_string(ran.status) + ": " + run_paceline({"diagnose", folder / "out"}).out;
}

std::string stopped_as_hung(const std::string& release, const Words& actions,
                            const Environment& environment) {
  return outcome_of({"run", "--hang-timeout", "8s"}, release, actions, environment);
}

TEST(StuckGpu, IsNamedWhereNcclsOwnEventsAreOffOrDistrusted) {
  EXPECT_THAT(stopped_as_hung("2.27", {kStep, kStuckGpu, kStep}, with_timing()), HasSubstr("hang by rank 1"));
  EXPECT_THAT(stopped_as_hung("2.30",
                              {kStep, kExperts, "capture+all_reduce+end_capture", kStep, "replay+sync",
                               kStuckGpu, kExperts},
                              with_timing()),
              HasSubstr("hang by rank 1"));
}

TEST(StuckGpu, WithoutTimingIsAHangOfNoRankThatSaysHowToGetOne) {
  EXPECT_THAT(stopped_as_hung("2.30", {kStep, kExperts, kStuckGpu, kStep}, {}),
              AllOf(HasSubstr("hang, rank unknown"), HasSubstr("TORCH_NCCL_ENABLE_TIMING=1")));
}

TEST(StuckGpu, IsNamedAndNotThePeerWhoseWatchdogAborts) {
  Environment environment = with_timing();
  environment["STAND_IN_TIMEOUT"] = "10";
  environment["TORCH_FR_BUFFER_SIZE"] = "2000";
  // The wait for rank 1 makes a peer's time run out first.
  EXPECT_THAT(outcome_of({"trace"}, "2.27", {kStep, kStuckGpu, "1@sleep:1000", kStep}, environment),
              AllOf(StartsWith("exit 1: hang by rank 1"), ::testing::Not(HasSubstr("crash"))));
}

TEST(StuckGpu, IsNotOneThatCatchesUpEvenIfPyTorchFailsToDump) {
  for (const Environment& environment : {with_timing(), Environment{{"STAND_IN_DUMP_THROWS", "1"}}}) {
    EXPECT_THAT(outcome_of({"trace"}, "2.27", {kStep, "1@compute:2500", kStep, "sleep:500"}, environment),
                StartsWith("exit 0: No finding"));
  }
}

}  // namespace
}  // namespace paceline::testing
