#include <gmock/gmock.h>

#include <csignal>

#include "testbeds/bed.h"

namespace paceline::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class Kubernetes : public ::testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(bed->leftovers(), ""); }

  /// Makes a namespace, and returns the variables of a service account there that has the manual's Role.
  Environment user_of_new_namespace(const std::string& name) const {
    const std::string page = read_file(source_dir() / "docs/kubernetes.md");
    const std::size_t start = page.find("apiVersion: rbac");
    const fs::path role = own.write("role.yaml", page.substr(start, page.find("```", start) - start));
    bed->sh("ns=" + name + " role=" + role.string() + " config=" + (own / "config").string() + R"(
      kubectl create namespace $ns
      kubectl -n $ns create serviceaccount paceline
      kubectl -n $ns create -f $role
      token=$(kubectl -n $ns create token paceline)
      cp $KUBECONFIG $config
      export KUBECONFIG=$config
      kubectl config set-credentials paceline --token=$token
      kubectl config set-context --current --user=paceline)");
    return {{"KUBECONFIG", own / "config"}};
  }

  /// Returns a PATH whose kubectl creates Jobs suspended, as Kueue's webhook would make them.
  std::string path_with_suspending_kubectl() const {
    fs::permissions(own.write("kubectl", R"(#!/bin/bash
PATH=${PATH#*:}
[[ $* == *' create '* ]] || exec kubectl "$@"
sed 's/"backoffLimit"/"suspend": true, &/' | kubectl "$@"
)"),
                    fs::perms::owner_all);
    return own.path().string() + ":" + bed->variables().at("PATH");
  }

  static bool says(const ClusterRun& run, const std::string& words) {
    return eventually([&] { return run.said().find(words) != std::string::npos; }, 90);
  }

  std::shared_ptr<Bed> bed = Bed::of("Kubernetes");
  TempDir own;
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

TEST_F(Kubernetes, OpenMpi5ReachesTheOtherPodToo) {
  const std::string prefix = conda_prefix("openmpi-5");
  ClusterRun run(*bed, R"(
launcher: mpirun
nodes: 2
ranks_per_node: 2
command: 'echo $OMPI_VERSION $RANK $HOSTNAME'
container: {mounts: ['/usr:ro', '/bin:ro', '/lib:ro', '/lib64:ro', '/etc/passwd:ro', ')" +
                           prefix + ":ro']}\nenv:\n  PATH: " + prefix + "/bin:/usr/bin\n");
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_THAT(read_file(run.trial() / "rank-1.out"), ::testing::MatchesRegex("5[.0-9]* 1 paceline-.*-0\n"));
  EXPECT_THAT(read_file(run.trial() / "rank-3.out"), ::testing::MatchesRegex("5[.0-9]* 3 paceline-.*-1\n"));
}

TEST_F(Kubernetes, APodKilledWholeWhilePacelineIsAwayGivesItsOutputToAUserWithTheManualsRole) {
  Environment variables = user_of_new_namespace("least");
  variables["MY_TOKEN"] = "hunter2-hunter2";
  ClusterRun run(*bed, R"(
nodes: 2
command: [sh, -c, 'echo token $T; echo >>$MARKS/$RANK; until [ -e $MARKS/go ]; do sleep 0.1; done;
                   printf "last words"; touch $MARKS/spoke.$RANK; [ $(wc -l <$MARKS/$RANK) = 2 ] || sleep 999']
env:
  T: {secret: MY_TOKEN}
)",
                 "namespace: least, ", variables);
  ASSERT_TRUE(run.started()) << run.said();
  run.signal(SIGKILL);
  run.finish();
  const std::string second = " -n least -l batch.kubernetes.io/job-completion-index=1 ";
  const std::string id =
      bed->sh("kubectl get pods" + second + "-o 'jsonpath={..containerStatuses[0].containerID}'");
  run.release();
  ASSERT_TRUE(eventually([&] { return fs::exists(run.marks() / "spoke.1"); }));
  bed->sh("ctr-testbed tasks kill --all --signal KILL " + id.substr(id.rfind('/') + 1));
  bed->sh("kubectl wait pods" + second + "'--for=jsonpath={.status.phase}=Failed' --timeout=120s");
  EXPECT_EQ(bed->sh("kubectl logs" + second),
            "rank-1.out:0: token ***************\nrank-1.out:22+ last words\\");
  run.resume();
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_THAT(run.said(), HasSubstr("was killed whole by SIGKILL"));
  EXPECT_EQ(read_file(run.trial() / "attempt-1/rank-1.out"), "token ***************\nlast words");
}

TEST_F(Kubernetes, ARankThatPassesTheMemoryLimitFailsOfThatAndKeepsItsOutput) {
  ClusterRun run(*bed, "command: [sh, -c, 'echo growing; exec tail /dev/zero']",
                 "resources: {memory: 100Mi}, ");
  ASSERT_EQ(run.finish(), 1) << run.said();
  EXPECT_EQ(run.result()["causes"][0]["cause"].text(), "out-of-memory");
  EXPECT_EQ(read_file(run.trial() / "rank-0.out"), "growing\n");
}

TEST_F(Kubernetes, AQueuedJobSaysWhatItWaitsForAndSurvivesLosingItsTurn) {
  // The test does what Kueue would: it writes the Workload, and suspends and resumes the Job.
  bed->sh(R"(kubectl create -f - <<END
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: workloads.kueue.x-k8s.io, annotations: {api-approved.kubernetes.io: unapproved}}
spec:
  group: kueue.x-k8s.io
  scope: Namespaced
  names: {plural: workloads, kind: Workload}
  versions:
    - {name: v1beta2, served: true, storage: true,
       schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
END)");
  Environment variables = user_of_new_namespace("queued");
  variables["PATH"] = path_with_suspending_kubectl();
  // The pods find no node before it has this label.
  ClusterRun run(*bed, ClusterRun::waiting_job(),
                 "namespace: queued, node_selector: {late: a}, labels: {kueue.x-k8s.io/queue-name: tpyo}, ",
                 variables);
  ASSERT_TRUE(says(run, "is waiting: its Job is suspended in Kueue's queue tpyo")) << run.said();
  bed->sh(R"(kubectl -n queued create -f - <<END
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: w, labels: {kueue.x-k8s.io/job-uid: $(kubectl -n queued get jobs -o 'jsonpath={.items[0].metadata.uid}')}}
status: {conditions: [{type: QuotaReserved, status: "False", reason: Inadmissible, message: LocalQueue tpyo doesn't exist}]}
END)");
  ASSERT_TRUE(says(run, "Inadmissible: LocalQueue tpyo doesn't exist")) << run.said();
  const auto suspend = [&](const std::string& value) {
    bed->sh("kubectl -n queued patch $(kubectl -n queued get jobs -o name) -p '{\"spec\": {\"suspend\": " +
            value + "}}'");
  };
  const auto last_said_suspended = [&] {
    const std::string said = run.said();
    return said.find("is waiting: its Job is suspended", said.rfind('\n', said.size() - 2)) !=
           std::string::npos;
  };

  // It loses its turn before any rank has started, which costs no attempt.
  suspend("false");
  ASSERT_TRUE(says(run, "Unschedulable")) << run.said();
  suspend("true");
  ASSERT_TRUE(eventually(last_said_suspended, 90)) << run.said();
  bed->sh("kubectl label node node1 late=a");
  suspend("false");
  ASSERT_TRUE(run.started()) << run.said();
  EXPECT_THAT(run.said(), Not(HasSubstr("trying again")));

  suspend("true");
  ASSERT_TRUE(says(run, "the trial was pre-empted")) << run.said();
  ASSERT_TRUE(eventually(last_said_suspended, 90)) << run.said();
  run.release();
  suspend("false");
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_EQ(run.starts(0), 2);
}

TEST_F(Kubernetes, GatedPodsAndAGangUnderVolcanoSayWhatTheyWaitFor) {
  ClusterRun gated(*bed, "command: [true]",
                   "start_timeout: 1s, pod: {schedulingGates: [{name: example.com/turn}]}, ");
  // No scheduler of this name runs here, so the pods stay as they would in a full queue.
  ClusterRun gang(*bed, "nodes: 3\ncommand: [true]", "labels: {gang: a}, pod: {schedulerName: volcano}, ");
  EXPECT_TRUE(says(gated, "is waiting: its pods are behind the scheduling gate example.com/turn"))
      << gated.said();
  EXPECT_TRUE(says(gang, "is waiting: Volcano has yet to place its pods")) << gang.said();
  EXPECT_THAT(bed->sh("kubectl get jobs -l gang=a -o 'jsonpath={.items[0].metadata.annotations}'"),
              HasSubstr(R"("scheduling.volcano.sh/group-min-member":"3")"));
  EXPECT_THAT(gated.said(), Not(HasSubstr("did not start")));
}

TEST_F(Kubernetes, PodsGiveUpTheirPrivilegesOnlyWhereTheRestrictedLevelIsEnforced) {
  bed->sh(
      R"(kubectl create namespace strict; kubectl label namespace strict pod-security.kubernetes.io/enforce=restricted
             kubectl create namespace warned; kubectl label namespace warned pod-security.kubernetes.io/warn=restricted)");
  // A case's own target has none of the bed's host paths, which the level forbids.
  ClusterRun strict(*bed, R"(
command: [id, -u]
cases:
  - {name: root, target: {kubernetes: {namespace: strict}}}
  - {name: user, target: {kubernetes: {namespace: strict, helper_image: localhost/busybox}}, image: localhost/user1000}
)",
                    "namespace: strict, ");
  ClusterRun warned(*bed, "command: [sh, -c, 'chown 5 /tmp && id -u']", "namespace: warned, ");
  ClusterRun refused(*bed, "command: [true]\ncontainer: {capabilities: [SYS_PTRACE]}",
                     "namespace: strict, pod: {hostIPC: true, hostNetwork: true}, container: "
                     "{securityContext: {runAsUser: 0, seccompProfile: {type: Unconfined}}}, ");
  ASSERT_EQ(strict.finish(), 0) << strict.said();
  EXPECT_EQ(read_file(strict.folder() / "trials/root/1/rank-0.out"), "65532\n");
  EXPECT_EQ(read_file(strict.folder() / "trials/user/1/rank-0.out"), "1000\n");
  ASSERT_EQ(warned.finish(), 0) << warned.said();
  EXPECT_EQ(read_file(warned.trial() / "rank-0.out"), "0\n");
  ASSERT_EQ(refused.finish(), 3) << refused.said();
  EXPECT_THAT(refused.result()["causes"][0]["evidence"].text(),
              ::testing::EndsWith("host namespaces, unrestricted capabilities, restricted volume types, "
                                  "runAsUser=0, seccompProfile"));
  EXPECT_THAT(refused.said(), HasSubstr("seccompProfile.type to \"Unconfined\""));
}

TEST_F(Kubernetes, NodesOfAnotherArchitectureAreRefusedByName) {
  // This node has no kubelet, and only the scheduler's view of it matters.
  bed->sh(R"(kubectl create -f - <<<'{"apiVersion": "v1", "kind": "Node",
             "metadata": {"name": "grace", "labels": {"pool": "arm", "kubernetes.io/arch": "arm64"}}}')");
  ClusterRun listed(*bed, "command: [true]", "node_selector: {pool: arm}, ");
  ClusterRun unlisted(*bed, "command: [true]",
                      "namespace: blind, node_selector: {pool: arm}, start_timeout: 1s, ",
                      user_of_new_namespace("blind"));
  // Here the node's label is wrong. The image gets this machine's shell, since busybox's has its own uname.
  bed->sh(R"(printf '#!/bin/sh\necho aarch64\n' >shared/uname; chmod +x shared/uname)");
  ClusterRun mislabelled(
      *bed, "command: [true]\ncontainer: {mounts: ['/usr:ro', '/bin:ro', '/lib:ro', '/lib64:ro']}",
      "container: {env: [{name: PATH, value: '" + (bed->dir() / "shared").string() + ":/bin'}]}, ");
  for (ClusterRun* run : {&listed, &unlisted, &mislabelled}) EXPECT_EQ(run->finish(), 3) << run->said();
  bed->sh("kubectl delete node grace");
  EXPECT_THAT(listed.said(), HasSubstr("node grace is aarch64, and this Paceline is for x86_64"));
  EXPECT_THAT(unlisted.said(),
              HasSubstr("This Paceline is for x86_64, so its pods select kubernetes.io/arch=amd64"));
  EXPECT_THAT(mislabelled.said(),
              ::testing::ContainsRegex("pod paceline-.* is aarch64, and this Paceline is for x86_64"));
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
