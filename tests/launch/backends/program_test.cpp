#include <gmock/gmock.h>

#include <future>

#include "agent/node/ports.h"
#include "base/json.h"
#include "rendezvous/sockets.h"
#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

/// With nothing on PATH, no cluster can be touched.
Ran run_without_clients(const TempDir& dir, const std::string& experiment, std::vector<std::string> options) {
  options.insert(options.begin(), {"run", dir.write("e.yaml", experiment)});
  return run_paceline(options, {{"PATH", dir.path()}, {"SLURM_JOB_ID", ""}}, dir.path());
}

TEST(DryRun, PrintsWhatEachTargetWouldBeGivenAndWritesNothing) {
  const std::vector<std::pair<const char*, const char*>> targets = {
      {"{slurm: {partition: gpu}}",
       "--partition=gpu --exclusive --mem=0 RUN/trials/b/1/slurm.sh\n#!/bin/bash\n"},
      {"{slurm: {one_allocation: true}}", "--jobid=ALLOCATION"},
      {"kubernetes", "\"completionMode\": \"Indexed\""},
      {"{kubernetes: {registry_logins: [{username: a, password: {secret: HF_TOKEN}}]}}", "imagePullSecrets"},
      {"{ssh: {hosts: [one, me@two]}}", "\nssh -l me "}};
  for (const auto& [target, expected] : targets) {
    const TempDir dir;
    const Ran ran = run_without_clients(
        dir, "{command: [a], image: i, nodes: 2, env: {HF_TOKEN: hf_hidden}, cases: [{name: a}, {name: b}]}",
        {"--dry-run", "--target", target});
    ASSERT_EQ(ran.status, 0) << ran.err;
    EXPECT_THAT(ran.out, HasSubstr(expected));
    EXPECT_THAT(ran.out + ran.err, Not(HasSubstr("hf_hidden")));
    EXPECT_EQ(std::distance(fs::directory_iterator(dir.path()), {}), 1);
  }
}

TEST(Targets, WhatCouldNeverRunIsRefusedBeforeARunIsMade) {
  const std::vector<std::tuple<const char*, int, const char*>> table = {
      {"target: kubernetes", 2, "a pod needs an image"},
      {"image: i\ntarget: {kubernetes: {node_selector: {kubernetes.io/arch: arm64}}}", 2,
       "is aarch64, and this Paceline is for x86_64"},
      {"nodes: 3\ntarget: {ssh: {hosts: [a, b]}}", 2, "needs 3 nodes, but the target lists 2"},
      {"nodes: 2\ntarget: {slurm: {nodelist: 'n[1-2]', exclude: n1}}", 2, "the target lists 1"},
      {"image: i\ncontainer: {runtime: pyxis}", 2, "Pyxis is a part of Slurm"},
      {"dockerfile: e.yaml\ntarget: slurm", 2, "paceline build"},
      {"image: i\ntarget: {kubernetes: {registry_logins: [{username: a, password: {secret: UNSET}}]}}", 2,
       "needs the secret UNSET"},
      {"launcher: torchrun\ntarget: slurm", 3, "needs the program sbatch"},
      {"image: i\ntarget: kubernetes", 3, "needs the program kubectl"}};
  for (const auto& [lines, status, expected] : table) {
    const TempDir dir;
    const Ran ran = run_without_clients(dir, std::string("command: [a.py]\n") + lines, {});
    EXPECT_EQ(ran.status, status) << lines;
    EXPECT_THAT(ran.err, HasSubstr(expected));
    EXPECT_FALSE(fs::exists(dir / "paceline-runs"));
  }
}

TEST(RendezvousPort, OneThatIsInUseCostsAnAttemptAndIsNoFailure) {
  const TempDir dir;
  // Like PyTorch's store, rank 0 fails if another server has its port.
  const fs::path experiment = dir.write("e.yaml", R"(
nodes: 2
trials: 2
command: |
  [ $RANK = 0 ] || exit 0
  echo $PACELINE_JOB_ID >id.new && mv id.new id
  until [ -e go ] || ((SECONDS > 30)); do sleep 0.02; done
  ! (: </dev/tcp/127.0.0.1/$MASTER_PORT)
)");
  auto run = std::async(std::launch::async, [&] {
    return run_paceline({"run", experiment, "--out", dir / "run"}, {}, dir.path());
  });
  while (!fs::exists(dir / "id"))
    ASSERT_EQ(run.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  // An id is RUN-TRIAL-ATTEMPT.
  const std::string first = read_file(dir / "id");
  const int port = agent::rendezvous_port(first.substr(0, first.find('-')) + "-1-1");
  const Descriptor squatter = rendezvous::listen_on("127.0.0.1", port);
  dir.write("go", "");
  const Ran ran = run.get();
  EXPECT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_THAT(ran.err, HasSubstr("port " + std::to_string(port) + " is in use"));
  EXPECT_TRUE(fs::exists(dir / "run/trials/baseline/2/attempt-1"));
}

TEST(OuterLauncher, AHangIsStoppedAndBlamedOnItsRank) {
  const TempDir dir;
  const fs::path experiment = dir.write("e.yaml", R"(
workload: race
trace: true
hang_timeout: 3s
config: {iterations: 9, simulate_compute: false, inject: {kind: hang, rank: 1, iteration: 2}}
)");
  const agent::ReservedPort port = agent::reserve_port();
  const auto run_rank = [&](const std::string& rank) {
    return run_paceline({"run", experiment, "--out", dir / "run"},
                        {{"RANK", rank},
                         {"LOCAL_RANK", rank},
                         {"WORLD_SIZE", "3"},
                         {"LOCAL_WORLD_SIZE", "3"},
                         {"MASTER_ADDR", "127.0.0.1"},
                         {"MASTER_PORT", std::to_string(port.number)},
                         {"XDG_CONFIG_HOME", dir.path()},
                         {"TORCHELASTIC_RUN_ID", "test"}});
  };
  auto second = std::async(std::launch::async, run_rank, "1");
  auto third = std::async(std::launch::async, run_rank, "2");
  const Ran first = run_rank("0");
  EXPECT_EQ(second.get().status + third.get().status, 0);
  ASSERT_EQ(first.status, 1) << first.err;
  const Value findings = read_json(dir / "run/result.json")["cases"].items().at(0)["findings"];
  ASSERT_EQ(findings.items().size(), 1U) << first.out;
  EXPECT_EQ(findings.items()[0]["kind"].text() + to_json(findings.items()[0]["ranks"]), "hang[1]");
  EXPECT_NE(to_json(findings).find("Injector::disturb"), std::string::npos) << first.out;
}

}  // namespace
}  // namespace paceline::testing
