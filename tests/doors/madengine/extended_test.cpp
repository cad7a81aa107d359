#include <csignal>
#include <future>

#include "doors/madengine/mongo_server.h"
#include "engine/journal.h"
#include "repository.h"
#include "testbeds/bed.h"
#include "testbeds/container_bed.h"

namespace paceline::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::UnorderedElementsAre;

constexpr const char* kBase = "'docker_build_arg': {'BASE_DOCKER': 'localhost/busybox'}";
constexpr const char* kBusybox = "'MAD_CONTAINER_IMAGE': 'localhost/busybox'";

class OnDocker : public ::testing::Test {
 protected:
  OnDocker() { mad_.variables = container_bed().variables; }

  Ran run_models(const std::string& tags, const std::string& settings = "",
                 std::vector<std::string> more = {}) const {
    more.insert(more.begin(), {"run", "-t", tags, "-c", std::string("{") + kBusybox + ", " + settings + "}"});
    return mad_(more);
  }
  std::string sh(const std::string& script) const {
    const Ran ran = run({"bash", "-ec", script}, mad_.variables, mad_.path());
    EXPECT_EQ(ran.status, 0) << script << ran.err;
    return ran.out;
  }
  Ran native(std::vector<std::string> arguments) const {
    return run_paceline(std::move(arguments), mad_.variables, mad_.path());
  }
  fs::path run_of(const std::string& model) const {
    return mad_.path() / trim(sh("ls -d paceline-runs/" + model + "-*"));
  }
  static Outcome outcome_in(const fs::path& folder) {
    return engine::read_run(folder).state.trials().at(0).outcome.value();
  }
  std::string registry() const { return mad_.variables.at("TESTBED_REGISTRY"); }

  /// Builds and pushes examples/mad, and leaves no image of it here.
  void build_the_example() const {
    fs::copy(source_dir() / "examples/mad", mad_.path(),
             fs::copy_options::recursive | fs::copy_options::overwrite_existing);
    ASSERT_TRUE(
        ends(mad_({"build", "-t", "demo", "-r", registry(), "-c", std::string("{") + kBase + "}"}), 0));
    sh("docker images --format '{{.ID}} {{.Repository}}' | awk '/ci-.*small/ { print $1 }' | sort -u | xargs "
       "docker rmi --force");
  }

  void run_the_example(const std::string& context, const std::string& shape) {
    const std::string manifest = mad_.file("build_manifest.json");
    ASSERT_TRUE(ends(
        mad_({"run", "-m", "build_manifest.json", "-c", context, "-o", "out.csv", "--timeout", "0"}), 0));
    EXPECT_EQ(mad_.file("build_manifest.json"), manifest);
    EXPECT_FALSE(fs::exists(mad_.path() / "perf.csv"));
    EXPECT_THAT(mad_.rows("model status metric deployment_type nnodes n_gpus", "out.csv"),
                ElementsAre("checksum SUCCESS files_per_second " + shape,
                            "compress/sizes_gzip SUCCESS bytes " + shape,
                            "compress/sizes_bzip2 SUCCESS bytes " + shape));
    ASSERT_TRUE(ends(mad_({"report", "to-html", "--csv-file-path", "out.csv"}), 0));
    EXPECT_THAT(mad_.file("out.html"), HasSubstr("compress/sizes_bzip2"));
    const MongoServer server;
    mad_.variables.merge(Environment(server.environment()));
    ASSERT_TRUE(ends(mad_({"database", "-f", "out.csv", "--db", "mad", "-c", "perf"}), 0));
    EXPECT_EQ(server.documents("mad", "perf").size(), 3U);
  }

  Repository mad_;
};

TEST_F(OnDocker, TheExampleGoesFromBuildToDatabase) {
  build_the_example();
  run_the_example("{}", "local 1 0");
  EXPECT_THAT(mad_.file("checksum_small.ubuntu.amd.run.live.log"),
              HasSubstr("torchrun --standalone --nproc_per_node=1\n"));
  EXPECT_THAT(mad_.file("checksum_env.csv"), HasSubstr("MemTotal|"));
}

TEST_F(OnDocker, ScriptsGetMadenginesFoldersVariablesAndOrder) {
  mad_.add_model(
      "m",
      R"sh(echo "model $PWD [$1] $CARD $OWN $FLAG $MAD_MODEL_NAME $MAD_SECRETS_KEY ${#MAD_SECRETS_KEY} $WRAPS"
cat made "$MAD_DATAHOME/datum" /mounted/datum; touch "$MAD_DATAHOME/new" || echo read-only
echo "./rocblas-bench -f gemm"; echo "./rocblas-bench -f gemm"; printf 'performance: 5 x')sh",
      R"({"args": "'a b'", "env_vars": {"CARD": "card", "OWN": "card"}, "data": "d",
                     "additional_docker_run_options": "-e FLAG=${FROM_HOST}"})");
  mad_.write("data.json", R"({"d": {"local": {"path": "store"}}})");
  mad_.write("store/datum", "datum\n");
  mad_.write("hook.sh", "echo hook \"$1\" | tee made");
  mad_.variables.insert({{"FROM_HOST", "host"}, {"MAD_SECRETS_KEY", "very-secret"}});
  const Ran ran = mad_({"run", "-t", "m", "-l", "-s", "summary.json", "-c", R"({
    'docker_env_vars': {'OWN': True}, 'docker_mounts': {'/mounted': './store'},
    'pre_scripts': [{'path': 'hook.sh', 'args': 'before'}], 'post_scripts': [{'path': 'hook.sh', 'args': 'after'}],
    'tools': [{'name': 'rocprof', 'cmd': 'env WRAPS=${WRAPS}A'}, {'name': 'rocblas_trace', 'cmd': 'env WRAPS=B'}]})"});
  ASSERT_TRUE(ends(ran, 0, "run on the CPU"));
  EXPECT_THAT(
      mad_.file("m_d.ubuntu.amd.live.log"),
      AllOf(
          HasSubstr("hook before\nmodel /myworkspace/run_directory [a b] card True host m *********** 11 BA\n"
                    "hook before\ndatum\ndatum\n"),
          HasSubstr("read-only\nperformance: 5 x\nhook after\n")));
  EXPECT_THAT(ran.out, AllOf(HasSubstr("hook after"), Not(HasSubstr("very-secret"))));
  EXPECT_THAT(mad_.rows("library config calls", "library_trace.csv"),
              ElementsAre("rocblas ./rocblas-bench -f gemm 2"));
  EXPECT_THAT(mad_.rows("model dataname data_provider_type base_docker"),
              ElementsAre("m d local localhost/busybox"));
  EXPECT_EQ(mad_.json("summary.json")["run_phase"]["successful_runs"][0]["performance"], "5");
  EXPECT_EQ(sh("grep -rl very-secret . || true; ls -d run_directory 2>/dev/null || true"), "");
}

TEST_F(OnDocker, EachWayToFailIsAFailure) {
  mad_.add_model("exits", "echo performance: 1 x; exit 1");
  mad_.add_model("silent", "true");
  mad_.add_model("logs", "echo performance: 1 x; echo RuntimeError: no >&2");
  mad_.add_model("slow", "sleep 600", R"({"timeout": 1})");
  mad_.add_model("stale", "true", R"({"multiple_results": "r.csv"})");
  mad_.add_model("gap", R"(printf 'model,performance,metric\na,1,x\nb,,x\n' >g.csv)",
                 R"({"multiple_results": "g.csv"})");
  mad_.add_model("clones", "echo performance: 1 x", R"({"url": "/myworkspace/absent"})");
  mad_.add_model("skipped", "exit 1", R"({"skip_gpu_arch": "gfx90a, A100"})");
  for (const char* old : {"r.csv", "scripts/stale/r.csv"})
    mad_.write(old, "model,performance,metric\nold,1,x\n");
  EXPECT_TRUE(
      ends(run_models("all", "'docker_env_vars': {'MAD_SYSTEM_GPU_ARCHITECTURE': 'NVIDIA A100-SXM4'}"), 3,
           "image has no git"));
  EXPECT_THAT(mad_.rows(),
              ElementsAre("exits FAILURE", "silent FAILURE", "logs FAILURE", "slow FAILURE", "stale FAILURE",
                          "gap_a SUCCESS 1", "gap_b FAILURE", "clones FAILURE", "skipped SKIPPED"));
}

TEST_F(OnDocker, TheDoorTheJournalAndANativeRunGiveOneVerdict) {
  mad_.add_model("good", "echo performance: 5 x");
  mad_.add_model("logs", "echo performance: 5 x; echo RuntimeError: no");
  mad_.add_model("silent", "true");
  mad_.add_model("gap", R"(printf 'model,performance,metric\na,,x\nb,1,x\n' >g.csv)",
                 R"({"multiple_results": "g.csv"})");
  for (const std::string name : {"good", "logs", "silent", "gap"}) {
    SCOPED_TRACE(name);
    const bool passes = name == "good";
    const Ran door = run_models(name, "", {"-o", name + ".csv"});
    EXPECT_EQ(mad_.rows("status", name + ".csv").at(0), passes ? "SUCCESS" : "FAILURE");
    const Outcome journal = outcome_in(run_of(name));
    EXPECT_EQ(journal.status, passes ? TrialStatus::kPassed : TrialStatus::kFailed);
    EXPECT_FALSE(journal.exit) << "every step exited with 0";
    EXPECT_TRUE(ends(door, passes ? 0 : 3, journal.evidence));
    EXPECT_TRUE(
        ends(native({"run", run_of(name) / "experiment.yaml", "--out", "again-" + name}), passes ? 0 : 1));
    const Outcome again = outcome_in(mad_.path() / ("again-" + name));
    EXPECT_EQ(again.status, journal.status);
    EXPECT_EQ(again.evidence, journal.evidence);
    EXPECT_EQ(again.metric("x"), journal.metric("x"));
  }
  EXPECT_THAT(mad_.file(run_of("good") / "report.html"), HasSubstr("cd "));
}

TEST_F(OnDocker, ResumeWritesAnInterruptedModelsRowOnce) {
  mad_.add_model("m", "touch ../began; [ -e ../go ] || sleep 600; echo performance: 5 x", R"({"tags": "t"})");
  const pid_t door = spawn({.arguments = {paceline_program(), "madengine", "run", "-t", "m", "-o", "own.csv",
                                          "-c", std::string("{") + kBusybox + "}"},
                            .environment = mad_.variables,
                            .directory = mad_.path(),
                            .dies_with_parent = true});
  EXPECT_TRUE(eventually([&] { return fs::exists(mad_.path() / "began"); }, 120));
  kill(door, SIGTERM);
  EXPECT_EQ(wait_for(door).code, 1);
  EXPECT_EQ(mad_.file("own.csv"), "");
  mad_.write("go", "");
  for (const char* words : {"Added 1 row", ""}) {
    EXPECT_TRUE(ends(run_paceline({"resume", run_of("m")}, mad_.variables, "/"), 0, words));
    EXPECT_THAT(mad_.rows("model tags status performance", "own.csv"), ElementsAre("m t SUCCESS 5"));
  }
  EXPECT_THAT(mad_.file("m_localhost_busybox.run.live.log"), HasSubstr("performance: 5 x"));
  // The door's finished run, and a native run of its experiment, add nothing either.
  mad_.add_model("n", "echo performance: 6 x");
  ASSERT_TRUE(ends(run_models("n"), 0));
  ASSERT_TRUE(ends(native({"run", run_of("n") / "experiment.yaml", "--out", "again"}), 0));
  for (const fs::path& folder : {run_of("n"), fs::path("again")})
    EXPECT_TRUE(ends(native({"resume", folder}), 0));
  EXPECT_THAT(mad_.rows(), ElementsAre("n SUCCESS 6"));
}

TEST_F(OnDocker, ResumeReplacesTheRowOfARunThatWasBrokenOffOrKilled) {
  // A folder in the report's place breaks the run off.
  mad_.add_model("m", "cd ../paceline-runs/m-*/; mkdir -p report.html/x; echo performance: 5 x");
  EXPECT_TRUE(ends(run_models("m"), 3, "paceline resume"));
  EXPECT_THAT(mad_.rows(), ElementsAre("m FAILURE"));
  fs::remove_all(run_of("m") / "report.html");
  for (int time = 0; time < 2; ++time) {
    EXPECT_TRUE(ends(native({"resume", run_of("m")}), 0, "Added 1 row"));
    EXPECT_THAT(mad_.rows(), ElementsAre("m SUCCESS 5"));
    EXPECT_EQ(mad_.json("perf_super.json").items().size(), 1U);
    // A kill just after the rows were written leaves no mark.
    EXPECT_TRUE(fs::remove(run_of("m") / "madengine-reported"));
  }
}

TEST_F(OnDocker, AFailedBuildOrPushIsNamedAndStopsNoOther) {
  mad_.add_model("bad", "true", R"({"dockerfile": "docker/bad"})");
  mad_.add_model("good", "echo performance: $(cat /built) x",
                 R"({"dockerfile": "docker/good", "docker_build_arg": {"N": 4}})");
  mad_.write("docker/bad.Dockerfile", "# CONTEXT {}\nFROM localhost/busybox\nRUN false\n");
  mad_.write("docker/good.Dockerfile",
             "# CONTEXT {}\nFROM localhost/busybox\nARG N\nARG MAD_SECRETS_KEY\n"
             "RUN echo $MAD_SECRETS_KEY; echo $N${#MAD_SECRETS_KEY} >/built\n");
  mad_.variables["MAD_SECRETS_KEY"] = "very-secret";
  EXPECT_TRUE(ends(mad_({"run", "-t", "all"}), 1, "cannot build docker/bad.Dockerfile"));
  EXPECT_THAT(mad_.rows(), ElementsAre("good SUCCESS 411"));
  EXPECT_EQ(sh("grep -rl very-secret . || true"), "");
  EXPECT_TRUE(
      ends(mad_({"build", "-t", "good", "-a", "gfx90a", "gfx942", "-r", registry() + "/NOT ALLOWED"}), 2));
  EXPECT_EQ(mad_.json("build_manifest.json")["built_images"]["ci-good_good_gfx942"]["gpu_architecture"],
            "gfx942");
  EXPECT_EQ(mad_.json("build_manifest.json")["summary"]["failed_pushes"].items().size(), 2U);
}

TEST_F(OnDocker, ClonesAndProfilesAPythonModel) {
  // The image borrows this machine's git, bash and Python, and has a stand-in for rocprofv3.
  mad_.write("bin/rocprofv3", R"(#!/bin/sh
until [ "$1" = -- ]; do
  [ "$1" != -d ] || { mkdir -p "$2"; echo traced >"$2/42_kernel_trace.csv"; }
  [ "$1" != -i ] || cat "$2"
  shift
done
shift; exec "$@")");
  mad_.write("origin/number", "3");
  const std::string commit =
      sh("chmod +x bin/rocprofv3; cd origin; git init -q; git add .; "
         "git -c user.name=a -c user.email=a@example.com commit -qm a; git rev-parse HEAD");
  mad_.write("scripts/m/m.py", "import os; print('performance:', open('number').read(), os.getcwd())");
  mad_.add_model("m", "exit 1", R"({"url": "/origin/", "scripts": "scripts/m/m.py"})");
  const std::string settings = R"('docker_env_vars': {'PATH': '/own:/usr/bin'},
    'docker_mounts': {'/usr:ro': '/usr', '/lib:ro': '/lib', '/lib64:ro': '/lib64', '/own': './bin', '/origin': './origin'},
    'gen_sys_env_details': False, 'tools': [{'name': 'rocprofv3_lightweight'}, {'name': 'rocprof', 'cmd':
      'bash ../scripts/common/tools/rocprof_wrapper.sh -i ../scripts/common/tools/counters/instruction_mix.txt --'}])";
  ASSERT_TRUE(ends(run_models("m", settings), 0, "pmc: SQ_INSTS_VALU"));
  EXPECT_THAT(mad_.rows("performance metric git_commit"),
              ElementsAre("3 /myworkspace/origin " + std::string(trim(commit))));
  EXPECT_EQ(mad_.file("rocprof_output/rocprofv3_output_kernel_trace.csv"), "traced\n");
  EXPECT_EQ(mad_.file("origin/number"), "3") << "a folder of the user's with the clone's name stays";
}

TEST_F(OnDocker, FetchesDataFromTheFirstProviderThatAnswers) {
  mad_.add_model("m", R"sh(for home in $(echo $MAD_DATAHOME | tr , ' '); do echo $home $(cat $home/got); done
echo performance: 1 x)sh",
                 R"({"data": "own,bucket"})");
  mad_.write("data.json", R"({"own": {"custom": {"path": "get.sh", "args": "it"}},
                              "bucket": {"minio": {"path": "s3://b"}, "local": {"path": "absent"}}})");
  mad_.write("get.sh", "echo $1 >got");
  // A stand-in for the client. The registry's port answers for the server.
  mad_.write("bin/aws", "#!/bin/sh\necho $3 $4 $5 ${#AWS_SECRET_ACCESS_KEY} >$6/got");
  sh("chmod +x bin/aws; mkdir mirror");
  mad_.variables["MAD_MINIO"] =
      R"({"USERNAME": "me", "PASSWORD": "very-secret", "MINIO_ENDPOINT": "http://)" + registry() + "\"}";
  EXPECT_TRUE(
      ends(run_models("m", "'docker_mounts': {'/usr/bin': './bin'}", {"--force-mirror-local", "mirror"}), 0,
           "/data_dlm_0 it\n/data_dlm_2 s3 sync s3://b 11\n"));
  EXPECT_EQ(mad_.file("mirror/own/got"), "it\n");
  EXPECT_THAT(mad_.rows("data_provider_type"), ElementsAre("custom,minio"));
}

TEST_F(OnDocker, LogsInAndPushesToTheCredentialsRepository) {
  mad_.add_model("m", "true");
  mad_.write(
      "credential.json",
      "{\"" + registry() + R"(": {"username": "me", "password": "very-secret", "repository": "team"}})");
  ASSERT_TRUE(ends(mad_({"build", "-t", "m", "-r", registry()}), 0, registry() + "/team:ci-m_d.ubuntu.amd"));
  EXPECT_THAT(sh("cat $DOCKER_CONFIG/config.json; docker logout $TESTBED_REGISTRY >&2"),
              HasSubstr(registry()));
  EXPECT_THAT(mad_.file("build_manifest.json"), Not(HasSubstr("very-secret")));
}

TEST_F(OnDocker, TwoRunsShareARepository) {
  mad_.add_model("m", R"(echo "model,performance,metric
$1,$1,x" >../r.csv; touch /meet/$1; until [ -e /meet/1 ] && [ -e /meet/2 ]; do sleep 0.1; done)",
                 R"({"multiple_results": "r.csv", "timeout": 120})");
  const auto start = [&](const std::string& number) {
    return std::async(std::launch::async, [=, this] {
      return run_models("m", "'docker_mounts': {'/meet': './meet'}, 'model_args': '" + number + "'");
    });
  };
  auto first = start("1");
  EXPECT_TRUE(ends(start("2").get(), 0));
  EXPECT_TRUE(ends(first.get(), 0));
  EXPECT_THAT(mad_.rows(), UnorderedElementsAre("m_1 SUCCESS 1", "m_2 SUCCESS 2"));
}

TEST_F(OnDocker, ACopyIsWholeAndItsNewFilesComeBackWithoutSecrets) {
  mad_.add_model(
      "m", R"sh(echo $(cat ../perf_config.json ../.env) ${PATH%%:*} ${#1} ${#URL} ${#HF_TOKEN} $N_TOKEN
mkdir ../out; echo made >../out/a; echo changed >../.env; touch -t 203701010000 ../scripts/lost
printf "model,performance,metric,cmd\na,131072.5,x,$1\n" >../perf.csv)sh",
      R"({"multiple_results": "perf.csv", "cred": "c", "additional_docker_run_options": "-e HF_TOKEN=very-secret-2",
                     "env_vars": {"PATH": "/opt/x:$PATH", "N_TOKEN": "131072"}})");
  mad_.write("perf_config.json", "config\n");
  mad_.write(".env", "dot\n");
  mad_.write("credential.json", R"({"c": {"username": "ubuntu"}})");
  mad_.write("docker/d.ubuntu.amd.Dockerfile",
             "# CONTEXT {}\nFROM localhost/busybox\nARG PIP\nRUN echo ubuntu $PIP ${#PIP}\n");
  mad_.variables["MAD_SECRETS_T"] = "very-secret";
  const Ran ran = mad_({"run", "-t", "m", "-s", "s.json", "-c", R"({'model_args': 'very-secret',
    'docker_env_vars': {'URL': 'u:very-secret'}, 'docker_build_arg': {'PIP': 'p:very-secret'}})"});
  for (const char* words : {"works in a copy", "config dot /opt/x 11 13 13 131072\n", "1 GiB: scripts/lost"})
    EXPECT_TRUE(ends(ran, 0, words));
  EXPECT_THAT(mad_.file("m_d.ubuntu.amd.build.live.log"), HasSubstr("ubuntu p:*********** 13"));
  EXPECT_EQ(mad_.file("out/a") + mad_.file(".env"), "made\nchanged\n");
  EXPECT_THAT(mad_.rows("performance cmd"), ElementsAre("131072.5 ***********"));
  EXPECT_EQ(sh("grep -rl very-secret ."), "./models.json\n");
}

TEST_F(OnDocker, KeepsTheFolderAndAContainerWhenAsked) {
  mad_.add_model("m", "exit 1");
  ASSERT_TRUE(ends(run_models("m", "", {"--keep-alive", "--skip-model-run"}), 0, "SKIPPED"));
  EXPECT_EQ(sh("c=container_localhost_busybox; docker exec $c sh -c 'echo $MAD_MODEL_NAME run_directory/*'; "
               "docker rm -f $c >&2"),
            "m run_directory/run.sh\n");
  EXPECT_FALSE(fs::exists(mad_.path() / "perf.csv"));
}

class OnCluster : public OnDocker {
 protected:
  void use(const Bed& bed) { mad_.variables.merge(Environment(bed.variables())); }

  void expect_every_nodes_results(const std::string& target) {
    mad_.write("models.json", "[]");
    mad_.add_model("last", "[ $RANK = 0 ] || echo performance: 7 tokens_per_second");
    mad_.add_model("global", "echo performance: 7 tokens_per_second");
    mad_.add_model(
        "own",
        "echo $MAD_MULTI_NODE_RUNNER; echo performance: $((WORLD_SIZE + NODE_RANK)) tokens_per_second");
    mad_.add_model("dies", "echo performance: 7 tokens_per_second; exit $NODE_RANK");
    EXPECT_TRUE(ends(run_models("last,global,own,dies", target), 3,
                     "torchrun --nnodes=2 --nproc_per_node=2 --node_rank=1"));
    EXPECT_THAT(mad_.rows(),
                ElementsAre("last SUCCESS 7", "global SUCCESS 7", "own SUCCESS 5", "dies FAILURE"));
  }
};

TEST_F(OnCluster, Slurm) {
  const Bed bed("Slurm");
  use(bed);
  build_the_example();
  run_the_example("{'slurm': {'nodes': 2}}", "slurm 2 4");
  expect_every_nodes_results("'slurm': {'nodelist': 'node2,node3'}");
  EXPECT_TRUE(ends(run_models("global", "'slurm': {'partition': 'absent'}"), 3, "partition"));

  mad_.add_model(
      "multi", R"sh(echo "model,performance,metric
hosts,$(srun hostname | sort -u | wc -l),$UNIT" >../../results/perf_$SLURM_JOB_ID.csv)sh",
      R"({"distributed": {"launcher": "slurm_multi"}, "slurm": {"nodes": 3, "results_dir": "results"},
                     "env_vars": {"UNIT": "nodes"}})");
  mad_.write("results/perf_0.csv", "model,performance,metric\nold,1,x\n");
  EXPECT_TRUE(ends(run_models("multi", "", {"-o", "multi.csv"}), 0));
  EXPECT_THAT(mad_.rows("model performance metric", "multi.csv"), ElementsAre("hosts 3 nodes"));

  mad_.write("docker/d.ubuntu.amd.Dockerfile",
             "# CONTEXT {}\nFROM " + registry() + "/ci-checksum_small.ubuntu.amd\n");
  mad_.add_model("far", "echo performance: $N$(wc -l </numbers.txt) x");
  ASSERT_TRUE(ends(mad_({"build", "-t", "far", "--build-on-compute", "-r", registry(), "-c",
                         "{'slurm': {'partition': 'main'}, 'env_vars': {'N': '${FROM_HOST}'}}"}),
                   0, "/far:latest"));
  mad_.variables["FROM_HOST"] = "9";
  EXPECT_TRUE(ends(mad_({"run", "-m", "build_manifest.json"}), 0, "performance: 9200000 x"));

  sh("mkdir tars; docker tag localhost/busybox kept:1; docker save -o tars/kept_1.tar kept:1; docker rmi "
     "kept:1");
  mad_.write("own.json", R"({"built_images": {"k": {"docker_image": "kept:1", "local_image": true}},
    "built_models": {"k": {"name": "k", "scripts": "scripts/global"}}, "deployment_config": {"target": "slurm"}})");
  mad_.variables["MAD_DOCKER_BUILDS"] = "tars";
  EXPECT_TRUE(ends(mad_({"run", "-m", "own.json"}), 0, "performance: 7"));
  EXPECT_EQ(bed.leftovers(), "");
}

TEST_F(OnCluster, Kubernetes) {
  const Bed bed("Kubernetes");
  use(bed);
  build_the_example();
  // The cluster has no route to the registry.
  sh("for name in checksum compress_sizes; do image=$TESTBED_REGISTRY/ci-${name}_small.ubuntu.amd; docker "
     "pull $image; "
     "docker save $image | ctr-testbed images import -; done");
  const std::string target =
      "'k8s': {'gpu_count': 2, 'cpu': '10m', 'memory': '32Mi', 'image_pull_policy': 'IfNotPresent'},"
      "'distributed': {'nnodes': 2}";
  mad_.write("credential.json", R"({"dockerhub": {"username": "me", "password": "very-secret"}})");
  run_the_example("{" + target + "}", "kubernetes 2 4");
  expect_every_nodes_results(target);
  EXPECT_TRUE(ends(run_models("global", "'k8s': {'namespace': 'absent'}"), 3, "absent"));
  EXPECT_EQ(bed.leftovers() + bed.sh("kubectl get secrets -o name"), "");

  SKIP_WITHOUT_CORPUS();
  mad_.write("docker/d.ubuntu.amd.Dockerfile", "# CONTEXT {}\nFROM scratch\n");
  Value objects = Value::list();
  for (const fs::path& file : example_contexts()) {
    if (read_json(file).find("k8s") == nullptr) continue;
    const std::string text = mad_({"run", "--dry-run", "-t", "global", "-f", file}).out;
    const std::size_t start = text.find("\n{\n");
    std::string job = text.substr(start, text.find("\n}\n", start) + 2 - start);
    // A dry run has capitals where a real one has its id.
    for (auto at = job.find("ID-"); at != std::string::npos; at = job.find("ID-")) job.replace(at, 2, "id");
    objects.push(parse_json(job, file));
  }
  mad_.write("jobs.json", to_json(Value::map({{"apiVersion", "v1"}, {"kind", "List"}, {"items", objects}})));
  EXPECT_GT(objects.items().size(), 20U);
  EXPECT_EQ(
      sh("kubectl create namespace ml-training >&2; kubectl create --dry-run=server -f jobs.json | wc -l"),
      std::to_string(objects.items().size()) + "\n");
}

}  // namespace
}  // namespace paceline::testing
