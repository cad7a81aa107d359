#include <gmock/gmock.h>

#include <cstdlib>

#include "base/text.h"
#include "placed_jobs.h"

namespace paceline::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

void expect_unavailable(const launch::JobEnd& end, const std::string& host, const std::string& why) {
  EXPECT_THAT(end.error, AllOf(StartsWith(host + " is unavailable: "), HasSubstr(why)));
  EXPECT_EQ(end.error.find(" is unavailable"), end.error.rfind(" is unavailable")) << end.error;
  EXPECT_FALSE(end.worth_retrying);
}

void expect_ran_on(PlacedJobs& jobs, int number, const std::string& nodes) {
  EXPECT_EQ(jobs.end_of(number).error, "");
  EXPECT_EQ(jobs.nodes_of(number), nodes);
}

/// Three jobs hold all eight nodes at one time, and then the nodes are grouped anew.
void run_side_by_side(const Bed& bed, PlacedJobs& jobs) {
  const auto names = [&](const std::vector<int>& nodes) {
    std::string text;
    for (const int node : nodes) text += bed.node_name(node) + " ";
    return std::string(trim(text));
  };
  const std::vector<std::vector<int>> groups = {{1, 8}, {7, 2, 5}, {3, 4, 6}, {4, 1}};
  EXPECT_EQ(jobs.backend().capacity(), 8);
  for (int number = 0; number < 3; ++number) jobs.submit(number, groups[number]);
  jobs.await_ranks(8);
  jobs.release();
  for (int number = 0; number < 3; ++number) expect_ran_on(jobs, number, names(groups[number]));
  jobs.submit(3, groups[3]);
  expect_ran_on(jobs, 3, names(groups[3]));
}

class PlacedOnSlurm : public ::testing::Test {
 protected:
  void TearDown() override {
    EXPECT_TRUE(eventually([&] { return bed.leftovers().empty(); })) << bed.leftovers();
  }

  /// Returns the id of a job of the test's own that holds these nodes.
  std::string hold(const std::string& options) const {
    std::string id = bed.sh("sbatch --parsable --output=/dev/null " + options + " --wrap 'sleep 600'");
    EXPECT_TRUE(
        eventually([&] { return bed.sh("squeue --noheader --format=%T --jobs=" + id) == "RUNNING"; }));
    return id;
  }

  void put_first_on_path(const std::string& name, const std::string& script) const {
    fs::permissions(tools.write(name, "#!/bin/bash\n" + script + "\n"), fs::perms::owner_all);
    setenv("PATH", (tools.path().string() + ":" + bed.variables().at("PATH")).c_str(), 1);
  }

  void lose_nodes_before_the_start(const std::string& settings) {
    PlacedJobs jobs(bed, settings + "start_timeout: 4s");
    bed.sh("scontrol update nodename=node2 state=drain reason='bad cable'");
    hold("--nodelist=node4");
    jobs.release();
    jobs.submit(0, {1, 2});
    jobs.submit(1, {3, 4});
    jobs.submit(2, {5, 6});
    expect_unavailable(jobs.end_of(0), "node2", "drained: bad cable");
    expect_unavailable(jobs.end_of(1), "node4", "allocated to another job");
    expect_ran_on(jobs, 2, "node5 node6");
  }

  void lose_a_node_midway(const std::string& settings) {
    PlacedJobs jobs(bed, settings);
    jobs.submit(0, {3, 4});
    jobs.submit(1, {5, 6});
    jobs.await_ranks(4);
    bed.control("kill_node", "node4");
    bed.sh("scontrol update nodename=node4 state=down reason=dead");
    expect_unavailable(jobs.end_of(0), "node4", "dead");
    jobs.release();
    expect_ran_on(jobs, 1, "node5 node6");
    jobs.submit(2, {3, 5});
    expect_ran_on(jobs, 2, "node3 node5");
  }

  void survive_a_kill(const std::string& settings) {
    PlacedJobs jobs(bed, settings);
    EXPECT_EQ(jobs.adopt_after_a_kill({{0, {2, 7}}, {1, {3, 4}}}), 2);
    jobs.release();
    expect_ran_on(jobs, 0, "node2 node7");
    expect_ran_on(jobs, 1, "node3 node4");
    jobs.submit(2, {1, 8});
    expect_ran_on(jobs, 2, "node1 node8");
  }

  Bed bed{"Slurm", 8};
  BedVariables variables{bed};
  TempDir tools;
};

TEST_F(PlacedOnSlurm, TheListSaysWhyANodeIsUnavailable) {
  bed.sh(
      "scontrol update nodename=node2 state=drain reason='bad cable, port=2'; "
      "scontrol create reservation reservationname=r nodes=node6 starttime=now duration=10 users=root");
  hold("--nodelist=node3 --exclusive");
  hold("--nodelist=node4");
  bed.control("kill_node", "node5");
  bed.sh("scontrol update nodename=node5 state=down reason=dead");
  ASSERT_TRUE(eventually([&] { return bed.sh("sinfo --noheader --nodes=node6 --format=%T") == "reserved"; }));
  EXPECT_EQ(listing_of(bed, "exclude: node8"),
            "node1; node2 (drained: bad cable, port=2); node3 (allocated to another job); "
            "node4 (partly allocated to another job); node5 (down: dead); node6 (reserved); node7");
  EXPECT_EQ(listing_of(bed, "reservation: r"), "node6");
  EXPECT_EQ(listing_of(bed, "nodelist: 'node7,node1', partition: urgent"), "node1; node7");
}

TEST_F(PlacedOnSlurm, JobsRunSideBySide) {
  PlacedJobs jobs(bed);
  run_side_by_side(bed, jobs);
}

TEST_F(PlacedOnSlurm, StepsOfOneAllocationRunSideBySide) {
  PlacedJobs jobs(bed, "one_allocation: true, gpus_per_node: 2");
  run_side_by_side(bed, jobs);
  EXPECT_EQ(bed.sh("squeue --noheader --states=all | wc -l"), "1");
}

TEST_F(PlacedOnSlurm, StepsOfTheSurroundingAllocationRunOnItsNodesAlone) {
  setenv("SLURM_JOB_ID", hold("--exclusive --nodelist=node[2-5]").c_str(), 1);
  EXPECT_EQ(listing_of(bed), "node2; node3; node4; node5");
  PlacedJobs jobs(bed);
  jobs.submit(0, {2, 5});
  jobs.submit(1, {3, 4});
  jobs.submit(2, {6});
  jobs.await_ranks(4);
  jobs.release();
  expect_ran_on(jobs, 0, "node2 node5");
  expect_ran_on(jobs, 1, "node3 node4");
  expect_unavailable(jobs.end_of(2), "node6", "not in the allocation");
}

TEST_F(PlacedOnSlurm, SrunStartsTheRanksOnTheJobsOwnNodes) {
  PlacedJobs jobs(bed, "one_allocation: true", "launcher: srun");
  jobs.submit(0, {3, 6});
  jobs.submit(1, {4, 5});
  jobs.await_ranks(4);
  jobs.release();
  expect_ran_on(jobs, 0, "node3 node6");
  expect_ran_on(jobs, 1, "node4 node5");
}

TEST_F(PlacedOnSlurm, AJobGivesUpANodeThatIsBusyOrDrained) { lose_nodes_before_the_start(""); }
TEST_F(PlacedOnSlurm, AnAllocationDoesWithoutSuchNodes) {
  lose_nodes_before_the_start("one_allocation: true, ");
}
TEST_F(PlacedOnSlurm, ADeadNodeEndsOnlyItsJob) { lose_a_node_midway(""); }
TEST_F(PlacedOnSlurm, ADeadNodeEndsOnlyItsStep) { lose_a_node_midway("one_allocation: true"); }
TEST_F(PlacedOnSlurm, JobsSurviveAKill) { survive_a_kill(""); }
TEST_F(PlacedOnSlurm, StepsSurviveAKill) { survive_a_kill("one_allocation: true"); }

TEST_F(PlacedOnSlurm, ANodeThatDiedUnnoticedIsNamedBeforeSlurmGivesItUp) {
  PlacedJobs jobs(bed);
  for (const char* node : {"node2", "node3"}) bed.control("kill_node", node);
  jobs.submit(0, {1, 2});
  jobs.submit(1, {3, 4});
  expect_unavailable(jobs.end_of(0), "node2", "not responding");
  expect_unavailable(jobs.end_of(1), "node3", "not responding");
  // Slurm keeps the jobs in its queue until then.
  bed.sh("scontrol update nodename=node[2-3] state=down reason=dead");
  for (const char* node : {"node2", "node3"}) bed.control("start_node", node);
}

TEST_F(PlacedOnSlurm, ThePreflightMovesNoJob) {
  put_first_on_path("nvidia-smi", "[[ $(hostname) != node2 ]] || echo 4242");
  PlacedJobs jobs(bed, "preflight: true");
  jobs.submit(0, {1, 2});
  expect_unavailable(jobs.end_of(0), "node2", "leftover processes");
}

TEST_F(PlacedOnSlurm, ALimitOnSubmittedJobsOnlySlowsThem) {
  // The bed has no accounting database, so a script refuses a third job in the words of a QOS.
  put_first_on_path("sbatch", "(($(squeue --noheader | wc -l) >= 2)) || exec " +
                                  (bed.dir() / "bin/sbatch").string() +
                                  " \"$@\"\necho 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1");
  PlacedJobs jobs(bed, "start_timeout: 2s");
  jobs.release();
  for (int node = 1; node <= 8; ++node) jobs.submit(node, {node});
  for (int node = 1; node <= 8; ++node) expect_ran_on(jobs, node, bed.node_name(node));
  EXPECT_THAT(jobs.news(), ::testing::ElementsAre(HasSubstr("QOSMaxSubmitJobPerUserLimit")));
}

class PlacedOverSsh : public ::testing::Test {
 protected:
  Bed bed{"Ssh", 8};
  BedVariables variables{bed};
};

TEST_F(PlacedOverSsh, JobsRunSideBySideOnOneLoginForEachHost) {
  {
    PlacedJobs jobs(bed);
    const auto logins = [&] { return std::stoi(bed.sh("cat log/host*.log | grep -c 'Accepted publickey'")); };
    const int before = logins();
    run_side_by_side(bed, jobs);
    EXPECT_EQ(logins() - before, 8);
  }
  EXPECT_EQ(bed.leftovers(), "");
}

TEST_F(PlacedOverSsh, ADeadHostEndsOnlyItsJobs) {
  PlacedJobs jobs(bed);
  bed.control("kill_node", "host2");
  EXPECT_THAT(listing_of(bed),
              ::testing::MatchesRegex("host1; host2 \\(cannot be reached: [^(]*refused\\); host3; [^(]*"));
  jobs.submit(0, {1, 2});
  jobs.submit(1, {3, 4});
  jobs.submit(2, {5, 6});
  expect_unavailable(jobs.end_of(0), "host2", "refused");
  jobs.await_ranks(4);
  bed.control("kill_node", "host4");
  EXPECT_THAT(jobs.end_of(1).error, HasSubstr("host4"));
  jobs.release();
  expect_ran_on(jobs, 2, "host5 host6");

  // One host comes back, and another dies between two jobs.
  bed.control("start_node", "host2");
  bed.control("kill_node", "host6");
  jobs.submit(3, {2, 3});
  expect_ran_on(jobs, 3, "host2 host3");
  jobs.submit(4, {5, 6});
  expect_unavailable(jobs.end_of(4), "host6", "refused");
}

TEST_F(PlacedOverSsh, JobsThatShareAHostTakeTurnsAndCanBeCancelled) {
  PlacedJobs jobs(bed);
  jobs.submit(0, {1, 2});
  jobs.submit(1, {2, 3});
  jobs.submit(2, {1});
  jobs.await_ranks(2);
  EXPECT_FALSE(jobs.backend().has_begun(jobs.id_of(1)));
  jobs.backend().cancel(jobs.id_of(2), StopReason::kCancelled);
  EXPECT_THAT(jobs.end_of(2).error, HasSubstr("stopped before"));
  jobs.release();
  expect_ran_on(jobs, 0, "host1 host2");
  expect_ran_on(jobs, 1, "host2 host3");
}

TEST_F(PlacedOverSsh, JobsRunAgainAfterAKill) {
  PlacedJobs jobs(bed);
  EXPECT_EQ(jobs.adopt_after_a_kill({{0, {2, 7}}, {1, {3, 4}}}), 0);
  jobs.release();
  expect_ran_on(jobs, 0, "host2 host7");
  expect_ran_on(jobs, 1, "host3 host4");
}

class PlacedOnKubernetes : public ::testing::Test {
 protected:
  static void SetUpTestSuite() { bed = std::make_unique<Bed>("Kubernetes", 3); }
  static void TearDownTestSuite() { bed.reset(); }
  void TearDown() override {
    EXPECT_TRUE(eventually([&] { return bed->leftovers().empty(); })) << bed->leftovers();
  }

  static inline std::unique_ptr<Bed> bed;
  BedVariables variables{*bed};
};

TEST_F(PlacedOnKubernetes, EachNodeOfAJobRunsOnItsHost) {
  PlacedJobs jobs(*bed, "gpus_per_node: 1, ");
  jobs.submit(0, {3, 1});
  jobs.submit(1, {2});
  jobs.await_ranks(3);
  EXPECT_THAT(listing_of(*bed), StartsWith("node1 (other pods hold 1 of its GPUs); node2 (other"));
  jobs.release();
  expect_ran_on(jobs, 0, "node3 node1");
  expect_ran_on(jobs, 1, "node2");
  jobs.submit(2, {2, 3, 1});
  expect_ran_on(jobs, 2, "node2 node3 node1");
}

TEST_F(PlacedOnKubernetes, ACordonedNodeEndsOnlyItsJob) {
  PlacedJobs jobs(*bed, "start_timeout: 3s, ");
  bed->sh(R"(kubectl cordon node2; kubectl taint node node3 team=a:PreferNoSchedule
             echo '{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node4"}}' | kubectl create -f -)");
  EXPECT_THAT(listing_of(*bed), StartsWith("node1; node2 (cordoned); node3; node4 (not ready"));
  EXPECT_EQ(listing_of(*bed, "node_selector: {kubernetes.io/hostname: node3}, "), "node3");
  jobs.release();
  jobs.submit(0, {1, 2});
  jobs.submit(1, {3});
  expect_unavailable(jobs.end_of(0), "node2", "unschedulable");
  expect_ran_on(jobs, 1, "node3");
  bed->sh("kubectl uncordon node2; kubectl taint node node3 team-; kubectl delete node node4");
}

TEST_F(PlacedOnKubernetes, QuotasOnlySlowTheJobs) {
  for (const std::string quota : {"pods=2", "count/jobs.batch=1"}) {
    bed->sh("kubectl create quota few --hard=" + quota +
            "; until kubectl get quota few -o jsonpath={.status.used} | grep -q .; do sleep 0.2; done");
    PlacedJobs jobs(*bed);
    jobs.release();
    jobs.submit(0, {1, 2});
    jobs.submit(1, {3});
    expect_ran_on(jobs, 0, "node1 node2");
    expect_ran_on(jobs, 1, "node3");
    bed->sh("kubectl delete quota few");
  }
}

TEST_F(PlacedOnKubernetes, JobsSurviveAKill) {
  PlacedJobs jobs(*bed);
  EXPECT_EQ(jobs.adopt_after_a_kill({{0, {3, 2}}, {1, {1}}}), 2);
  jobs.release();
  expect_ran_on(jobs, 0, "node3 node2");
  expect_ran_on(jobs, 1, "node1");
}

}  // namespace
}  // namespace paceline::testing
