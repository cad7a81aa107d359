// A fleet of eight real Slurm nodes or ssh hosts. Every run is killed in mid-round, and resumed.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

#include "base/text.h"
#include "support/programs.h"
#include "testbeds/bed.h"

namespace paceline::testing {
namespace {

using ::testing::HasSubstr;
using Verdicts = std::map<std::string, std::string>;

class RealFleet : public ::testing::TestWithParam<std::string> {
 protected:
  /// In `experiment`, NODE stands for what comes before a node's number.
  void run_fleet(const std::string& experiment, int expected_status) {
    std::string prefix = bed_.node_name(1);
    prefix.pop_back();
    ClusterRun run(bed_, replaced(experiment, "NODE", prefix));
    const auto has_begun_second_round = [&] {
      const std::string journal = read_file_end(run.folder() / "journal.jsonl", 1 << 20);
      const std::size_t second = journal.find("\"planned\"", journal.find("\"ended\""));
      return second != std::string::npos && journal.find("\"started\"", second) != std::string::npos;
    };
    ASSERT_TRUE(eventually(has_begun_second_round, 180)) << run.said();
    run.signal(SIGKILL);
    ASSERT_EQ(run.finish(), 128 + SIGKILL);
    run.resume();
    const int status = run.finish();
    said_ = run.said();
    ASSERT_EQ(status, expected_status) << said_;
    result_ = read_json(run.folder() / "result.json");
    EXPECT_EQ(result_["hosts"].items().size(), 8U);
    EXPECT_TRUE(eventually([&] { return bed_.leftovers().empty(); })) << bed_.leftovers();
  }

  /// The hosts and links that are not healthy.
  Verdicts verdicts() const {
    Verdicts found;
    for (const Value& host : result_["hosts"].items()) {
      if (host["verdict"] != "healthy") found[host["name"].text()] = host["verdict"].text();
    }
    for (const Value& link : result_["links"].items())
      found[link["hosts"].items()[0].text() + " " + link["hosts"].items()[1].text()] = link["verdict"].text();
    return found;
  }

  std::string node(int number) const { return bed_.node_name(number); }

  Bed bed_{GetParam(), 8};
  Value result_;
  std::string said_;
};

TEST_P(RealFleet, TheBuiltInChecksNameNoHealthyNode) {
  ASSERT_NO_FATAL_FAILURE(run_fleet("fleet: {}\n", 0));
  EXPECT_EQ(verdicts(), Verdicts{}) << said_;
  EXPECT_EQ(result_["answer"],
            "No node needs draining: all 8 are healthy. The checks saw no GPU, and tested CPUs.");
  EXPECT_EQ(result_["measures"].items().size(), 4U);
}

TEST_P(RealFleet, ASlowNodeACorruptingNodeAndASlowPairAreNamedInOneRun) {
  ASSERT_NO_FATAL_FAILURE(run_fleet(R"(fleet: {all_pairs: true}
cases:
  - {name: compute, workload: node-check, config: {inject: {kind: slow, host: NODE3, factor: 2}}}
  - {name: network, workload: link-check, nodes: 2, config: {inject: {kind: slow, host: NODE2, peer: NODE6, factor: 8}}}
  - name: corruption
    workload: race
    nodes: 2
    trials: 2
    config: {transport: best, iterations: 50, inject: {kind: bit_flip, host: NODE5}}
)",
                                    1));
  EXPECT_EQ(verdicts(),
            (Verdicts{{node(3), "slow"}, {node(5), "failing"}, {node(2) + " " + node(6), "slow"}}))
      << said_;
  EXPECT_THAT(result_["answer"].text(), HasSubstr("wrong-results"));
  EXPECT_EQ(result_["exclude"], GetParam() == "Slurm" ? "node[3,5]" : "host3,host5");
}

TEST_P(RealFleet, ANodeThatFailsAThirdOfItsJobsIsNamed) {
  ASSERT_NO_FATAL_FAILURE(run_fleet(R"yaml(fleet: {}
seed: 1
nodes: 2
command: [sh, -c, 'test "$(hostname)" != NODE4 || test $((PACELINE_TRIAL_SEED % 100)) -ge 35']
)yaml",
                                    1));
  EXPECT_EQ(verdicts(), (Verdicts{{node(4), "failing"}})) << said_;
}

TEST_P(RealFleet, ANodeThatIsDownIsUntested) {
  if (GetParam() == "Slurm") {
    bed_.sh("scontrol update nodename=node7 state=drain reason=cable");
  } else {
    bed_.control("kill_node", node(7));
  }
  ASSERT_NO_FATAL_FAILURE(run_fleet("fleet: {min_rounds: 2}\nnodes: 2\ncommand: [sleep, '0.5']\n", 0));
  EXPECT_EQ(verdicts(), (Verdicts{{node(7), "untested"}})) << said_;
  EXPECT_EQ(result_["answer"], "7 of 8 nodes are healthy. " + node(7) + " is untested.");
}

TEST_P(RealFleet, ANodeWhoseAgentKeepsBeingKilledIsNotHealthy) {
  ASSERT_NO_FATAL_FAILURE(run_fleet(R"yaml(fleet: {min_rounds: 2, max_rounds: 4}
command: [sh, -c, 'test "$(hostname)" != NODE6 || kill -9 $PPID']
)yaml",
                                    1));
  EXPECT_THAT(verdicts(), ::testing::ElementsAre(::testing::Key(node(6)))) << said_;
}

TEST(FleetOnSlurm, TheChecksAskForGpusWhereSlurmWouldHideThem) {
  const Bed bed("Slurm");
  const std::string dry_run = shell_quote(paceline_program().string()) + " fleet --target slurm --dry-run";
  EXPECT_THAT(bed.sh(dry_run), ::testing::Not(HasSubstr("--gpus-per-node=2")));
  // The bed has no control groups, so a script makes scontrol say that it has.
  const TempDir programs;
  const fs::path script = programs.write(
      "scontrol", "#!/bin/sh\n/usr/bin/scontrol \"$@\" | sed '/^TaskPlugin /s/=.*/= task\\/cgroup/'\n");
  fs::permissions(script, fs::perms::owner_exec, fs::perm_options::add);
  EXPECT_THAT(bed.sh("PATH=" + shell_quote(programs.path().string()) + ":$PATH " + dry_run),
              HasSubstr("--gpus-per-node=2"));
}

INSTANTIATE_TEST_SUITE_P(Beds, RealFleet, ::testing::Values("Slurm", "Ssh"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace paceline::testing
