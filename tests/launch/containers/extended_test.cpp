#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "agent/processes.h"
#include "base/json.h"
#include "base/text.h"
#include "project.h"
#include "testbeds/container_bed.h"

namespace paceline::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

/// The parameter is the runtime.
class Containers : public ::testing::TestWithParam<const char*> {
 protected:
  Containers() {
    project_.variables.insert(container_bed().variables.begin(), container_bed().variables.end());
  }
  void TearDown() override {
    EXPECT_TRUE(eventually([&] { return containers().empty(); })) << "a container is left";
  }

  std::string busybox(const std::string& more = "") const {
    return std::string("image: localhost/busybox\ncontainer: {runtime: ") + GetParam() + more + "}\n";
  }
  Ran engine(std::vector<std::string> words) const {
    words.insert(words.begin(), GetParam());
    return run(words, container_bed().variables);
  }
  std::string containers() const { return std::string(trim(engine({"ps", "--all", "--quiet"}).out)); }
  std::string registry() const { return container_bed().variables.at("TESTBED_REGISTRY"); }

  /// The job's first attempt does not end by itself, or by SIGTERM.
  pid_t start_sleeper(const std::string& more = "") {
    fs::remove(project_.folder() / "started");
    const pid_t pid = project_.start(
        busybox() + more +
        "command: [sh, -c, 'trap \"\" TERM; test -e started || { touch started; sleep 300; }']");
    EXPECT_TRUE(eventually([&] { return fs::exists(project_.folder() / "started"); }, 120));
    return pid;
  }

  Project project_;
};

INSTANTIATE_TEST_SUITE_P(, Containers, ::testing::Values("docker", "podman"),
                         [](const auto& each) { return std::string(each.param); });

TEST_P(Containers, PassValuesUnchangedAndMountWhatWasAsked) {
  project_.write("data/file", "shared");
  project_.variables.insert({{"CUDA_VISIBLE_DEVICES", "0,1"}, {"OUTSIDE", "leaked"}});
  const std::string awkward = to_json(kAwkward);
  const Ran ran = project_.run(
      busybox(", mounts: ['data:/my data:ro']") + "ranks_per_node: auto\nenv: {A: " + awkward +
      ", B: {shell: '$(ls /usr)$RANK'}}\n" +
      R"yaml(command: [sh, -c, 'printf "%s|" "$A" "$1" $B $OUTSIDE "$PWD" $(cat "/my data/file"); ! touch "/my data/x"', sh, )yaml" +
      awkward + "]");
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_EQ(project_.file("rank-1.out"), join({kAwkward, kAwkward, "1", project_.folder(), "shared|"}, "|"));
}

TEST_P(Containers, RunRaceInBusyboxAndTraceAHangToItsRank) {
  const std::string shape =
      busybox() + "nodes: 2\nranks_per_node: 2\ntrace: true\nenv: {GLOO_SOCKET_IFNAME: lo}\n";
  Ran ran = project_.run(shape + small_race("gloo"));
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  ran = project_.run(shape + small_race("gloo", "inject: {kind: hang, rank: 2}") + "hang_timeout: 3s");
  EXPECT_EQ(ran.status, 1) << ran.out << ran.err;
  EXPECT_THAT(project_.findings(), ElementsAre("hang of 2"));
  EXPECT_THAT(to_json(project_.result()["findings"]), HasSubstr("Injector::disturb"));
}

TEST_P(Containers, LetRaceUseTheImagesMpiUnderPerfAndTheTracer) {
  const Ran ran = project_.run(busybox(", mounts: ['/usr:/usr:ro', '/lib:/lib:ro', '/lib64:/lib64:ro', "
                                       "'/etc/alternatives:/etc/alternatives:ro',"
                                       " '/etc/openmpi:/etc/openmpi:ro']") +
                               "launcher: mpirun\nranks: 2\ntools: [perf, trace]\n" + small_race("mpi") +
                               "env: {OMPI_MCA_pml: ob1, OMPI_MCA_btl: 'self,vader', "
                               "OMPI_MCA_oob_tcp_if_include: lo, PMIX_MCA_ptl_base_if_include: lo}");
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_THAT(
      run({"perf", "report", "--stdio", "-i", project_.trial() / "profiles/perf/rank-1/perf.data"}).out,
      HasSubstr("paceline-race"));
  EXPECT_EQ(
      parse_json(project_.paceline({"diagnose", "--json", project_.trial() / "trace"}).out, "it")["ranks"],
      Value(2));
}

TEST_P(Containers, KeepSecretsOutOfTheirDescriptionAndGoWithCtrlC) {
  project_.variables["MY_TOKEN"] = "hunter2-hunter2";
  const pid_t pid = start_sleeper("env: {T: {secret: MY_TOKEN}}\nbefore: [[sh, -c, 'echo $T ${#T}']]\n");
  const Ran described = engine({"inspect", containers()});
  EXPECT_THAT(described.out, HasSubstr("paceline.job"));
  EXPECT_THAT(described.out, Not(HasSubstr("hunter2")));
  kill(pid, SIGINT);
  EXPECT_EQ(wait_for(pid).code, 128 + SIGINT);
  EXPECT_EQ(project_.file("before1.node-0.out"), "*************** 15\n");
  EXPECT_THAT(project_.files_with("hunter2"), IsEmpty());
}

TEST_P(Containers, GoWhenPacelineOrItsAgentIsKilled) {
  pid_t pid = start_sleeper();
  kill(pid, SIGKILL);
  wait_for(pid);
  EXPECT_TRUE(eventually([&] { return containers().empty(); }, 60));
  EXPECT_EQ(project_.paceline({"resume", project_.run_folder()}).status, 0);

  pid = start_sleeper();
  kill(descendants(pid).at(0), SIGKILL);
  EXPECT_TRUE(wait_for(pid).ok()) << "the trial is tried again";

  // With nobody left to clean up.
  pid = start_sleeper();
  std::vector<pid_t> all = descendants(pid);
  all.push_back(pid);
  for (const int number : {SIGSTOP, SIGKILL}) {
    for (const pid_t each : all) kill(each, number);
  }
  wait_for(pid);
  EXPECT_EQ(project_.paceline({"resume", project_.run_folder()}).status, 0);
}

TEST_P(Containers, ReportWhatWentWrong) {
  const auto evidence = [&](const std::string& experiment, int status) {
    const Ran ran = project_.run(experiment);
    EXPECT_EQ(ran.status, status) << ran.out << ran.err;
    return project_.result()["causes"][0]["evidence"].text();
  };
  EXPECT_THAT(
      evidence("image: " + registry() + "/absent\ncommand: [a]\ncontainer: {runtime: " + GetParam() + "}", 3),
      HasSubstr("manifest unknown"));
  EXPECT_THAT(evidence(busybox(", mounts: [/no/such]") + "command: [a]", 3),
              HasSubstr("no /no/such to mount"));
  EXPECT_THAT(evidence(busybox() + "tools: [nsys]\ncommand: [ls]", 3),
              HasSubstr("in the image localhost/busybox"));
  EXPECT_THAT(evidence(busybox() + "timeout: 1s\ncommand: [sleep, 300]", 1), HasSubstr("time limit"));
  EXPECT_THAT(evidence(busybox() + "command: exit 4", 1), HasSubstr("exited with 4"));
}

TEST_P(Containers, BuildAndPushAnImageThatBothRunFromItsManifest) {
  project_.write("image/Dockerfile",
                 "FROM localhost/busybox\nARG WORD\nWORKDIR /app\nRUN echo \"$WORD\" > word\n");
  project_.write("image/e.yaml",
                 std::string("name: My Model!\ndockerfile: {path: Dockerfile, args: {WORD: 'by ") +
                     GetParam() + "'}}\ncommand: [cat, word]\nenv: {HF_TOKEN: hunter2-hunter2}\n");
  const Ran built =
      project_.paceline({"build", "image/e.yaml", "--runtime", GetParam(), "--registry", registry()});
  ASSERT_EQ(built.status, 0) << built.err;
  const Value image = read_json(project_.folder() / "manifest.json")["images"][0];
  EXPECT_EQ(image["reference"].text(), registry() + "/my-model@" + image["digest"].text());
  EXPECT_THAT(image["digest"].text(), ::testing::MatchesRegex("sha256:[0-9a-f]{64}"));

  const std::string word = std::string("by ") + GetParam() + "\n";
  EXPECT_EQ(project_.run_file("image/e.yaml", {"--runtime", GetParam()}).status, 0) << "run builds by itself";
  EXPECT_EQ(project_.file("rank-0.out"), word);
  EXPECT_THAT(engine({"images"}).out, Not(HasSubstr("paceline-build")));

  fs::remove_all(project_.folder() / "image");
  ASSERT_EQ(engine({"rmi", "--force", image["id"].text()}).status, 0);
  project_.variables["HF_TOKEN"] = "hunter2-hunter2";
  for (const char* runtime : {"docker", "podman"}) {
    const Ran ran = project_.run_file("manifest.json", {"--runtime", runtime});
    EXPECT_EQ(ran.status, 0) << runtime << ran.out << ran.err;
    EXPECT_EQ(project_.file("rank-0.out"), word) << runtime;
  }
  EXPECT_THAT(project_.files_with("hunter2"), IsEmpty());
}

TEST_P(Containers, AFailedBuildWritesNoManifestAndATagIsPinned) {
  project_.write("Dockerfile", "FROM localhost/busybox\nRUN false\n");
  project_.write("e.yaml", "dockerfile: .\ncommand: [ls]");
  EXPECT_EQ(project_.paceline({"build", "e.yaml", "--runtime", GetParam()}).status, 3);
  EXPECT_FALSE(fs::exists(project_.folder() / "manifest.json"));

  const std::string name = registry() + "/from-" + GetParam();
  engine({"tag", "localhost/busybox", name + ":1"});
  engine({"push", name + ":1"});
  engine({"rmi", name + ":1"});
  project_.write("e.yaml", "command: [ls]\nimage: " + name + ":1");
  ASSERT_EQ(project_.paceline({"build", "e.yaml", "--runtime", GetParam()}).status, 0);
  EXPECT_THAT(read_json(project_.folder() / "manifest.json")["experiment"]["image"].text(),
              HasSubstr(name + "@sha256:"));
  const Ran ran = project_.run_file("manifest.json",
                                    {"--runtime", GetParam() == std::string("docker") ? "podman" : "docker"});
  EXPECT_EQ(ran.status, 0) << ran.out;
}

TEST(Builds, GetASecretThatTheImageDoesNotKeep) {
  Project project;
  project.variables.insert(container_bed().variables.begin(), container_bed().variables.end());
  project.variables["MY_TOKEN"] = "hunter2-hunter2";
  project.write("Dockerfile",
                "FROM localhost/busybox\nRUN --mount=type=secret,id=T wc -c < /run/secrets/T > /length\n");
  const Ran ran = project.run(
      "dockerfile: {path: ., args: {T: {secret: MY_TOKEN}}}\ncontainer: {runtime: podman}\ncommand: [cat, "
      "/length]");
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_EQ(project.file("rank-0.out"), "15\n");
  const Ran described =
      run({"podman", "image", "inspect", read_json(project.trial() / "job.json")["image"].text()},
          container_bed().variables);
  EXPECT_THAT(described.out, HasSubstr("/length"));
  EXPECT_THAT(described.out + ran.err, Not(HasSubstr("hunter2")));
}

TEST_P(Containers, NameAnImageForAnotherProcessor) {
  // A header for s390x stands for that processor's programs.
  const TempDir image;
  std::string header = std::string("\177ELF\2\2\1") + std::string(57, '\0');
  header[17] = 2;
  header[19] = 22;
  fs::permissions(image.write("root/program", header), fs::perms::all);
  ASSERT_EQ(run({"tar", "-C", image / "root", "-cf", image / "root.tar", "."}).status, 0);
  const std::string layer = run({"sha256sum", image / "root.tar"}).out.substr(0, 64);
  image.write(
      "config.json",
      R"({"architecture": "s390x", "os": "linux", "config": {}, "rootfs": {"type": "layers", "diff_ids": ["sha256:)" +
          layer + "\"]}}");
  image.write(
      "manifest.json",
      R"([{"Config": "config.json", "RepoTags": ["localhost/foreign:latest"], "Layers": ["root.tar"]}])");
  ASSERT_EQ(
      run({"tar", "-cf", "saved.tar", "manifest.json", "config.json", "root.tar"}, {}, image.path()).status,
      0);
  const Ran loaded = engine({"load", "--input", image / "saved.tar"});
  ASSERT_EQ(loaded.status, 0) << loaded.err;
  const Ran ran = project_.run(replaced(busybox(), "busybox", "foreign") + "command: [/program]");
  EXPECT_EQ(ran.status, 3) << ran.out;
  EXPECT_THAT(project_.result()["causes"][0]["evidence"].text(),
              HasSubstr("the image localhost/foreign is for s390x processors"));
}

TEST(AutoRuntime, PassesOverADockerWithoutADaemon) {
  Project project;
  project.variables["DOCKER_HOST"] =
      "unix://" + (fs::path(container_bed().variables.at("DOCKER_CONFIG")) / "absent").string();
  project.variables.insert(container_bed().variables.begin(), container_bed().variables.end());
  const Ran ran = project.run("image: localhost/busybox\ncommand: [ls, /run/.containerenv]");
  EXPECT_EQ(ran.status, 0) << ran.out << ran.err;
}

TEST(Docker, KeepsTheGroupsOfAUserWhoIsNotRoot) {
  constexpr gid_t kProjectGroup = 54321;
  const TempDir dir;
  const fs::path socket = container_bed().variables.at("DOCKER_HOST").substr(std::strlen("unix://"));
  fs::permissions(socket.parent_path(), fs::perms::others_exec, fs::perm_options::add);
  ASSERT_EQ(chown(socket.c_str(), 0, kProjectGroup), 0);
  ASSERT_EQ(chown(dir.write("data", "of the project").c_str(), 0, kProjectGroup), 0);
  fs::permissions(dir / "data", fs::perms::group_read);
  fs::permissions(dir.path(), fs::perms::all);
  // The build may be in a folder that only root can enter.
  ASSERT_EQ(run({"cp", "-a", build_dir() / "bin", build_dir() / "libexec", dir.path()}).status, 0);
  dir.write("e.yaml", "image: localhost/busybox\ncontainer: {runtime: docker}\ncommand: [cat, data]");
  const Ran ran =
      run({"setpriv", "--reuid=54320", "--regid=54320", "--groups=" + std::to_string(kProjectGroup),
           dir / "bin/paceline", "run", "e.yaml", "--out", "run"},
          {{"DOCKER_HOST", "unix://" + socket.string()},
           {"HOME", dir.path()},
           {"XDG_CACHE_HOME", dir / "cache"},
           {"PACELINE_HISTORY", dir / "history.db"}},
          dir.path());
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_EQ(read_file(dir / "run/trials/baseline/1/rank-0.out"), "of the project");
}

class Torchrun : public ::testing::Test {
 protected:
  Torchrun() {
    project_.variables["PATH"] =
        (conda_prefix("pytorch") / "bin").string() + ":" + project_.variables["PATH"];
    project_.variables["OMP_NUM_THREADS"] = "1";
  }

  Project project_;
};

TEST_F(Torchrun, RunsPyTorchOnTwoNodes) {
  project_.write("train.py", R"(import torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor([dist.get_rank() + 1])
dist.all_reduce(total)
print(dist.get_rank(), total.item())
dist.destroy_process_group()
)");
  const Ran ran = project_.run("launcher: torchrun\nnodes: 2\nranks_per_node: 1\ncommand: [train.py]");
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_THAT(project_.file("rank-1.out"), ::testing::EndsWith("1 3\n"));
}

TEST_F(Torchrun, GivesEachRankPerfAndTheTracer) {
  const Ran ran = project_.run("launcher: torchrun\nranks: 2\ntools: [perf, trace]\n" + small_race("gloo"));
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  for (const char* rank : {"rank-0", "rank-1"}) {
    EXPECT_THAT(
        run({"perf", "report", "--stdio", "-i", project_.trial() / "profiles/perf" / rank / "perf.data"}).out,
        HasSubstr("paceline-race"));
  }
  EXPECT_EQ(
      parse_json(project_.paceline({"diagnose", "--json", project_.trial() / "trace"}).out, "it")["ranks"],
      Value(2));
}

TEST_F(Torchrun, StartsPacelineOnTwoHostsWhichMeetUnlessTheNameLeadsToLoopback) {
  const TempDir dir;
  dir.write("e.yaml", "env: {A_TOKEN: {secret: A_TOKEN}}\ncommand: echo $RANK ${#A_TOKEN}");
  project_.variables.insert({{"XDG_CONFIG_HOME", dir.path()}, {"A_TOKEN", "hunter2-hunter2"}});
  const auto launch = [&](const char* address_on_first_host) {
    return run(
        {source_dir() / "tests/testbeds/two_hosts.sh", address_on_first_host, "sh", "-c",
         "torchrun --nnodes=2 --node-rank=$NODE --nproc-per-node=2 --master-addr=head --no-python \"$@\"",
         "sh", paceline_program(), "run", "e.yaml", "--out", "run"},
        project_.variables, dir.path());
  };
  Ran ran = launch("127.0.1.1");
  EXPECT_NE(ran.status, 0);
  EXPECT_THAT(ran.err, ::testing::ContainsRegex(
                           "cannot join rank 0 at head:[0-9]+: on rank 0's host head is a loopback"));
  ran = launch("192.0.2.1");
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_EQ(read_file(dir / "run/trials/baseline/1/rank-3.out"), "3 15\n");
}

TEST_F(Torchrun, TheRankThatDiedIsNamed) {
  const Ran ran =
      project_.run("launcher: torchrun\nranks: 3\ncommand: '[ $RANK != 2 ] || kill -KILL $$; sleep 100'");
  EXPECT_EQ(ran.status, 1) << ran.out << ran.err;
  EXPECT_THAT(project_.findings(), ElementsAre("crash of 2"));
}

}  // namespace
}  // namespace paceline::testing
