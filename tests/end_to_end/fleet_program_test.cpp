// The command line of a fleet. A script stands in for ssh, and runs each host's commands here.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {
namespace {

using ::testing::HasSubstr;

class FleetProgram : public ::testing::Test {
 protected:
  void add_program(const std::string& name, const std::string& script) {
    fs::permissions(folder_.write(name, "#!/bin/sh\n" + script), fs::perms::owner_exec,
                    fs::perm_options::add);
  }

  Ran fleet(std::vector<std::string> words) {
    words.insert(words.begin(), "fleet");
    return run_paceline(words, {{"PATH", folder_.path().string() + ":" + plain_path()}}, folder_.path());
  }

  TempDir folder_;
};

TEST_F(FleetProgram, AHostWhoseGpusAreInUseIsLeftAlone) {
  add_program(
      "ssh",
      "for word; do case $word in busy|broken|free) export HOST=$word;; esac; done\nexec sh -c \"$word\"\n");
  add_program("nvidia-smi",
              "case $HOST in busy) echo 4242;; broken) echo 'No devices were found'; exit 6;; esac\n");
  const Ran ran = fleet({"--target", "{ssh: {hosts: [busy, broken, free]}}", "--dry-run"});
  EXPECT_EQ(ran.status, 0) << ran.err;
  EXPECT_THAT(ran.out, HasSubstr("3 checks on 2 of 3 nodes (broken, free)"));
}

TEST_F(FleetProgram, OneMachineIsJudgedByItsFloor) {
  const std::vector<std::string> job = {"--goal", "samples_per_second", "--", "echo",
                                        "performance: 90 samples_per_second"};
  const auto with = [&](std::vector<std::string> words) {
    words.insert(words.end(), job.begin(), job.end());
    return fleet(words);
  };
  EXPECT_EQ(with({"--floor", "80"}).status, 0);
  EXPECT_EQ(with({"--floor", "samples_per_second=100"}).status, 1);
  EXPECT_EQ(with({}).status, 3);
  EXPECT_THAT(with({"--floor", "fast"}).err, HasSubstr("--floor takes"));
  EXPECT_THAT(with({"--nodes", "2"}).err, HasSubstr("the target has 1 node"));
  EXPECT_THAT(with({"--workload", "nccl-tests"}).err, HasSubstr("either --workload or a command"));
}

}  // namespace
}  // namespace paceline::testing
