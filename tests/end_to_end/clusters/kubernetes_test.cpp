#include <gmock/gmock.h>

#include <csignal>

#include "testbeds/bed.h"

namespace paceline::testing {
namespace {

using ::testing::HasSubstr;

class Kubernetes : public ::testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(bed->leftovers(), ""); }

  std::shared_ptr<Bed> bed = Bed::of("Kubernetes");
};

TEST_F(Kubernetes, ThePodsGetWhatTheTargetAsksForAndQueueForOurOwnGpus) {
  bed->sh(
      "kubectl create namespace ml; kubectl -n ml create secret generic hub "
      "--from-literal=HF_TOKEN=from-a-secret");
  // The node has four GPUs, so the second trial waits for the first.
  ClusterRun run(
      *bed, R"(
nodes: 2
trials: 2
command: [sh, -c, 'test "$HF_TOKEN" = from-a-secret || exit; echo $HF_TOKEN; df -m /dev/shm;
                   until nslookup -type=a ${HOSTNAME%-*}-0.${HOSTNAME%-*}.ml.svc.cluster.local; do sleep 0.3; done']
)",
      "namespace: ml, secrets: [hub], gpus_per_node: 2, shared_memory: 200Mi, parallel: 2, "
      "resources: {memory: 500Mi}, node_selector: {kubernetes.io/hostname: node1}, labels: {team: 7}, "
      "tolerations: [{key: gpu, operator: Exists}], ");
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_EQ(run.counts(), "2/0/0");
  EXPECT_THAT(read_file(run.trial() / "rank-1.out"), ::testing::ContainsRegex("^\\*{13}\n.*tmpfs +200 "));
}

TEST_F(Kubernetes, APodThatCannotStartIsReportedWithTheReason) {
  bed->sh("kubectl create namespace full; kubectl -n full create quota none --hard=pods=0");
  const std::vector<std::array<const char*, 3>> faults = {
      {"gpus_per_node: 5, start_timeout: 1s, ", "", "Insufficient nvidia.com/gpu"},
      {"helper_image: localhost/absent, start_timeout: 1s, ", "", "localhost/absent"},
      {"helper_image: localhost/busybox, ",
       "container: {pull: never}\ncases: [{name: a, image: localhost/absent}]", "ErrImageNeverPull"},
      {"namespace: full, start_timeout: 1s, ", "", "quota"},
      {"namespace: nowhere, ", "", "\"nowhere\" not found"},
      {"pod: {hostNetwerk: true}, ", "", "hostNetwerk"}};
  std::vector<std::unique_ptr<ClusterRun>> runs;
  runs.reserve(faults.size());
  for (const auto& [settings, lines, reason] : faults)
    runs.push_back(std::make_unique<ClusterRun>(*bed, std::string("command: [true]\n") + lines, settings));
  for (std::size_t i = 0; i < runs.size(); ++i) {
    EXPECT_EQ(runs[i]->finish(), 3) << runs[i]->said();
    EXPECT_EQ(runs[i]->counts(), "0/0/1");
    EXPECT_THAT(runs[i]->result()["causes"].items().at(0)["evidence"].text(), HasSubstr(faults[i][2]));
  }
}

TEST_F(Kubernetes, ARegistrysPasswordIsInASecretForAsLongAsTheJobAndInNoFile) {
  ClusterRun run(*bed, ClusterRun::waiting_job(),
                 "registry_logins: [{registry: r.example, username: me, password: {secret: PULL}}], ",
                 {{"PULL", "open-sesame"}});
  ASSERT_TRUE(run.started()) << run.said();
  const std::string name =
      bed->sh("kubectl get pods -o 'jsonpath={.items[0].spec.imagePullSecrets[0].name}'");
  const std::string field = "kubectl get secret " + name + " -o jsonpath=";
  EXPECT_EQ(bed->sh(field + R"('{.data.\.dockerconfigjson}' | base64 -d)"),
            R"({"auths":{"r.example":{"username":"me","password":"open-sesame"}}})");
  EXPECT_EQ(bed->sh(field + "'{.metadata.ownerReferences[0].name}'"), name);
  run.signal(SIGKILL);
  run.finish();
  run.release();
  run.resume();
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_EQ(bed->sh("kubectl get secrets -o name"), "");
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(run.folder()))
    EXPECT_EQ(read_file_end(entry, kMebibyte).find("open-sesame"), std::string::npos) << entry;
}

TEST_F(Kubernetes, MpirunStartsRanksInEachPodAndTheOneThatDiesIsNamed) {
  // This machine's own programs make the small image into one with Open MPI and OpenSSH.
  const std::string job = R"(
launcher: mpirun
nodes: 2
ranks_per_node: 2
container: {mounts: ['/usr:ro', '/bin:ro', '/lib:ro', '/lib64:ro', '/etc/alternatives:ro', '/etc/openmpi:ro',
                     '/etc/passwd:ro']}
env:
  PATH: /usr/bin
  T: {secret: MY_TOKEN}
)";
  const Environment secret = {{"MY_TOKEN", "hunter2-hunter2"}};
  ClusterRun run(*bed, job + "command: 'echo $OMPI_COMM_WORLD_RANK $RANK ${#T} $HOSTNAME'", "", secret);
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_THAT(read_file(run.trial() / "rank-1.out"), ::testing::MatchesRegex("1 1 15 paceline-.*-0\n"));
  EXPECT_THAT(read_file(run.trial() / "rank-3.out"), ::testing::MatchesRegex("3 3 15 paceline-.*-1\n"));
  ClusterRun crash(*bed, job + "command: '[ $RANK != 2 ] || { sleep 2; kill -SEGV $$; }; sleep 100'", "",
                   secret);
  EXPECT_EQ(crash.finish(), 1) << crash.said();
  EXPECT_THAT(crash.said(), HasSubstr("rank 2 was killed by SIGSEGV"));
}

TEST_F(Kubernetes, ADeletedPodIsTriedAgainButADeletedJobIsNot) {
  ClusterRun run(*bed, ClusterRun::waiting_job());
  ASSERT_TRUE(run.started()) << run.said();
  bed->sh("kubectl delete pod -l batch.kubernetes.io/job-completion-index=1 --wait=false");
  ASSERT_TRUE(run.started(2)) << run.said();
  EXPECT_TRUE(fs::exists(run.trial() / "attempt-1/rank-1.out"));
  bed->sh("kubectl delete job --all --wait=false");
  EXPECT_EQ(run.finish(), 3) << run.said();
  EXPECT_EQ(run.counts(), "0/0/1");
  EXPECT_THAT(run.said(), HasSubstr("deleted from outside"));
  EXPECT_EQ(run.starts(0), 2);
}

TEST_F(Kubernetes, ABrokenStreamIsMadeAgainAndTheJobGoesOn) {
  ClusterRun run(*bed, ClusterRun::waiting_job());
  ASSERT_TRUE(run.started()) << run.said();
  // A second connection makes the pod drop the first.
  bed->sh(
      "for pod in $(kubectl get pods -o name); do\n"
      "  kubectl exec $pod -c main -- /paceline/paceline-agent attach /paceline\n"
      "done");
  run.release();
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_EQ(run.starts(1), 1);
  EXPECT_EQ(read_file(run.trial() / "rank-1.out"), "done\n");
}

TEST_F(Kubernetes, PodsWhosePacelineNeverComesBackEndByThemselves) {
  ClusterRun run(*bed, ClusterRun::waiting_job(), "keep: 10s, ");
  ASSERT_TRUE(run.started()) << run.said();
  run.signal(SIGKILL);
  run.finish();
  run.release();
  bed->sh("kubectl wait job --all --for=condition=Complete --timeout=120s");
  run.resume();
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_THAT(run.said(), HasSubstr("ended before its files were fetched"));
  EXPECT_EQ(run.starts(0), 2);
}

}  // namespace
}  // namespace paceline::testing
