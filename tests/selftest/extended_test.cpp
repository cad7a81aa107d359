#include <gmock/gmock.h>

#include "base/json.h"
#include "base/units.h"
#include "selftest/job/protocol.h"
#include "selftest/machine.h"
#include "testbeds/pretend_gpu/bed.h"
#include "transcript.h"

namespace paceline::selftest {
namespace {

using ::testing::AnyOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using ::testing::Key;
using testing::Ran;
using testing::TempDir;

/// Runs the checks on NCCL, and returns those that gave the very answer. race's own are left out, since the
/// pretend GPU moves no data.
Words answered_on(const std::string& release) {
  const TempDir folder;
  const Ran ran = run_only({"nccl/h", "nccl/t", "nccl/s", "nccl/w", "nccl/k"}, folder,
                           testing::pretend_gpu_environment(release));
  EXPECT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_THAT(ran.out, HasSubstr("nccl: NCCL " + release));
  auto checks = checks_by_grade(ran.out);
  EXPECT_EQ(checks["ok"].size() + checks["cannot tell"].size(), 13) << ran.out;
  return checks["ok"];
}

TEST(SelftestOnRealNccl, PassesWithTheGpusEvents) {
  EXPECT_THAT(answered_on("2.30"), IsSupersetOf({"nccl/healthy", "nccl/stuck-device", "nccl/straggler"}));
}

TEST(SelftestOnRealNccl, PassesOnAReleaseWithoutThem) {
  EXPECT_THAT(answered_on("2.27"), IsSupersetOf({"nccl/healthy", "nccl/sleeping-host"}));
}

// The pretend kernel cannot work over sockets, so these ranks come only as far as their communicator.
TEST(SelftestOnRealNccl, ItsRanksMayShareOneGpu) {
  const TempDir folder;
  Environment bed = testing::pretend_gpu_environment("2.30");
  bed["CUDA_VISIBLE_DEVICES"] = "0";
  const Environment before = current_environment();
  for (const auto& [name, value] : bed) setenv(name.c_str(), value.c_str(), 1);
  const Installation installation{.native_job = installed_file("paceline-selftest")};
  Programs programs;
  programs.set_deadline(monotonic_seconds() + 300);
  Value experiment = Machine(installation, programs, folder.path()).job_experiment(kNccl, {"hold-memory"});
  clearenv();
  for (const auto& [name, value] : before) setenv(name.c_str(), value.c_str(), 1);

  const auto connects = [&](const fs::path& name) {
    folder.write(name / "experiment.yaml", to_json(experiment));
    std::vector<std::string> command = {"env"};
    for (const auto& [variable, value] : bed)
      command.push_back(std::string(variable).append("=").append(value));
    command.insert(command.end(), {testing::paceline_program(), "run", "experiment.yaml"});
    const Program& run = programs.start(command, folder / name / "run");
    const auto has_arrived = [&] { return fs::exists(folder / name / arrival_file(kCulprit)); };
    programs.wait_until([&] { return run.status || has_arrived(); });
    programs.stop_all();
    return has_arrived();
  };
  EXPECT_TRUE(connects("as-it-is"));
  Value variables = experiment["env"];
  variables.erase("NCCL_HOSTID");
  experiment.set("env", variables);
  EXPECT_FALSE(connects("as-one-host"));
}

TEST(SelftestOnRealNccl, FailsOnGpusThatLoseData) {
  const TempDir folder;
  const Ran ran = run_only({"nccl/race-clean"}, folder, testing::pretend_gpu_environment("2.30"));
  EXPECT_EQ(ran.status, 1);
  EXPECT_THAT(ran.out, HasSubstr("expected no finding, but got corruption"));
}

TEST(SelftestWithOpenMpi5, PassesThoughAnotherMpiIsOnTheLibraryPath) {
  const TempDir folder;
  const Ran ran =
      run_only({"mpi/healthy", "mpi/race"}, folder,
               {{"PATH", (testing::conda_prefix("openmpi-5") / "bin").string() + ":/usr/bin:/bin"}});
  EXPECT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_THAT(checks_by_grade(ran.out), ElementsAre(Key("ok"))) << ran.out;
}

TEST(SelftestWithPytorch, PassesOverGloo) {
  const TempDir folder;
  const Ran ran =
      run_only({"pytorch-gloo"}, folder,
               {{"PATH", (testing::conda_prefix("pytorch") / "bin").string() + ":/usr/bin:/bin"}});
  EXPECT_EQ(ran.status, 0) << ran.out << ran.err;
  auto checks = checks_by_grade(ran.out);
  EXPECT_THAT(checks, Each(Key(AnyOf("ok", "cannot tell"))));
  // The straggler shows only in the ranks' profiles, of which so short a job may have too few samples.
  EXPECT_THAT(checks["cannot tell"], ::testing::IsSubsetOf({"pytorch-gloo/straggler"}));
}

}  // namespace
}  // namespace paceline::selftest
