#include <gmock/gmock.h>

#include "base/json.h"
#include "base/text.h"
#include "project.h"

namespace paceline::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

TEST(Mpirun, GivesEachRankItsOwnVariablesToolsAndOutput) {
  Project project;
  project.variables.insert({{"LIST", "old"}, {"MY_TOKEN", "hunter2-hunter2"}});
  const std::string awkward = to_json(kAwkward);
  const Ran ran = project.run(R"(
launcher: mpirun
ranks: 3
tools: [{name: note, cmd: [sh, -c, 'echo $RANK > "$PACELINE_PROFILE_DIR/rank"; exec "$@"', sh]}]
command: [sh, -c, 'printf "%s|" $RANK $OMPI_COMM_WORLD_RANK $WORLD_SIZE $LIST $MINE ${#T} "$A" "$1"', sh, )" +
                              awkward + R"(]
env: {LIST: {shell: "new:$LIST"}, MINE: {expand: "r${RANK}"}, T: {secret: MY_TOKEN}, A: )" +
                              awkward + "}");
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_EQ(project.file("rank-2.out"),
            std::string("2|2|3|new:old|r2|15|") + kAwkward + "|" + kAwkward + "|");
  EXPECT_EQ(project.file("profiles/note/rank-1/rank"), "1\n");
  EXPECT_THAT(project.files_with("hunter2"), IsEmpty());
}

TEST(Mpirun, RunsRaceOverTwoNodesAndAHangIsTracedToItsRank) {
  Project project;
  const std::string shape = "launcher: mpirun\nnodes: 2\nranks_per_node: 2\ntrace: true\n";
  Ran ran = project.run(shape + small_race("mpi") + "after: ['ls \"$PACELINE_TRIAL_DIR\"/workload.json']");
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_THAT(project.file("node-1.json"), HasSubstr("rank-3"));
  ran = project.run(shape + small_race("mpi", "inject: {kind: hang, rank: 2}") + "hang_timeout: 3s");
  EXPECT_EQ(ran.status, 1) << ran.out << ran.err;
  EXPECT_THAT(project.findings(), ElementsAre("hang of 2"));
  EXPECT_THAT(to_json(project.result()["findings"]), HasSubstr("Injector::disturb"));
}

TEST(Mpirun, TheRankThatDiedIsNamedAndNotThoseThatWereStopped) {
  Project project;
  const Ran ran =
      project.run("launcher: mpirun\nranks: 3\ncommand: '[ $RANK != 1 ] || kill -SEGV $$; sleep 100'");
  EXPECT_EQ(ran.status, 1) << ran.out << ran.err;
  EXPECT_THAT(project.findings(), ElementsAre("crash of 1"));
  EXPECT_THAT(ran.out, HasSubstr("rank 1 was killed by SIGSEGV"));
}

TEST(Launchers, OneThatStartsNothingIsAnErrorAndNeverAPass) {
  Project project;
  for (const char* script : {"exit 0", "echo no such option >&2; exit 1"}) {
    project.add_program("torchrun", script);
    const Ran ran = project.run("launcher: torchrun\ncommand: ['true']");
    EXPECT_EQ(ran.status, 3) << ran.out;
    EXPECT_THAT(project.result()["causes"][0]["evidence"].text(),
                HasSubstr("before it had started every rank"));
  }
  const Ran ran = project.run("launcher: mpirun\ncommand: [no-such-program]");
  EXPECT_EQ(ran.status, 3) << ran.out;
  EXPECT_THAT(ran.out, HasSubstr("no-such-program"));
}

TEST(Launchers, DeepSpeedsRanksGetTheTrialsGpusAndNotThoseFromZero) {
  Project project;
  project.variables["CUDA_VISIBLE_DEVICES"] = "5,2,3";
  // DeepSpeed ignores the list when it is given a number of GPUs.
  project.add_program("deepspeed", R"(while [ "${1#-}" != "$1" ]; do shift; done
for rank in 0 1; do CUDA_VISIBLE_DEVICES=0,1 RANK=$rank LOCAL_RANK=$rank "$@" || exit; done)");
  const Ran ran = project.run("launcher: deepspeed\nranks: 2\ncommand: test $CUDA_VISIBLE_DEVICES = 5,2");
  EXPECT_EQ(ran.status, 0) << ran.out << ran.err;
}

TEST(Launchers, AnOptionThatOnlyMentionsGpusDoesNotTurnTheirCheckOff) {
  Project project;
  project.variables["CUDA_VISIBLE_DEVICES"] = "2,3";
  project.add_program(
      "srun",
      R"(while [ "${1#-}" != "$1" ]; do shift; done; CUDA_VISIBLE_DEVICES=0 SLURM_PROCID=0 exec "$@")");
  const auto status_with = [&](const std::string& option) {
    return project.run("launcher: {name: srun, args: [" + option + "]}\nranks: 1\ncommand: [true]").status;
  };
  EXPECT_EQ(status_with("--partition=gpu"), 3);
  EXPECT_EQ(status_with("--gpu-bind=single:1"), 0);
}

TEST(Launchers, SeveralNodesOnOneHostOfAnAllocationGetAWarning) {
  Project project;
  const std::string job = "nodes: 2\ncommand: [true]";
  project.variables["SLURM_JOB_NUM_NODES"] = "2";
  EXPECT_THAT(project.run(job).err, HasSubstr("give target: slurm"));
  project.variables["SLURM_JOB_NUM_NODES"] = "1";
  EXPECT_THAT(project.run(job).err, ::testing::Not(HasSubstr("target: slurm")));
}

TEST(Launchers, AScriptGetsTheRunnerAndServersTheirRoles) {
  Project project;
  project.variables["CUDA_VISIBLE_DEVICES"] = "0,1";
  Ran ran = project.run("launcher: {name: mpirun, script: true}\ncommand: $PACELINE_RUNNER echo hello");
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_EQ(project.file("main.node-0.out"), "hello\nhello\n");
  ran = project.run(
      "launcher: sglang-disagg\nnodes: 4\ncommand: echo $PACELINE_ROLE $SGLANG_TP_SIZE "
      "$SGLANG_DISAGG_DECODE_NODES");
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  std::string all;
  for (const char* node : {"0", "1", "2", "3"})
    all += project.file(std::string("main.node-") + node + ".out");
  EXPECT_EQ(all, "proxy 2 2\nprefill 2 2\ndecode 2 2\ndecode 2 2\n");
}

TEST(Tools, StackWithTheFirstOutermostAndExtendFromAUsersFile) {
  Project project;
  project.add_program("say", "echo \"$1\"; shift; exec \"$@\"");
  project.variables["PACELINE_PROFILERS"] =
      project.write("tools.yaml", "tools: {first: {cmd: [say, one], env: {B: b}}}");
  const Ran ran = project.run("ranks: 2\ncommand: echo $B\ntools: [first, {cmd: 'say \"rank $RANK\"'}]");
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_EQ(project.file("rank-1.out"), "one\nrank 1\nb\n");
  project.variables.erase("PACELINE_PROFILERS");
  EXPECT_EQ(project.run_file(project.run_folder() / "experiment.yaml").status, 0);
}

TEST(Tools, RocprofStandsInWhereRocprofv3IsMissing) {
  Project project;
  project.variables["PATH"] = split(project.variables["PATH"], ':').front();
  const std::string experiment = "command: [train]\ntools: [rocprofv3_compute]";
  Ran ran = project.run(experiment);
  EXPECT_EQ(ran.status, 3);
  EXPECT_THAT(ran.err, HasSubstr("the tool rocprofv3_compute needs rocprofv3 or rocprof"));
  EXPECT_FALSE(fs::exists(project.run_folder())) << "it is found out before anything starts";

  const std::string folder = "/profiles/rocprofv3_compute/rank-0";
  project.add_program("rocprof", "echo old \"$@\"");
  ASSERT_EQ(project.run(experiment).status, 0);
  EXPECT_THAT(project.file("rank-0.out"), ::testing::EndsWith(folder + "/results.csv train\n"));
  EXPECT_THAT(project.file("compute_bound.txt"), ::testing::StartsWith("pmc: SQ_WAVES "));
  project.add_program("rocprofv3", "echo new \"$@\"");
  ASSERT_EQ(project.run(experiment).status, 0);
  EXPECT_THAT(project.file("rank-0.out"), ::testing::EndsWith(folder + " -- train\n"));
}

TEST(Tools, HaveStepsBetweenTheJobsOwnAndItsCommand) {
  Project project;
  const Ran ran = project.run(R"(
params: {word: tool}
before: [echo job >>order]
after: [echo job >>order]
command: echo command >>order
tools:
  - name: own
    before: ["echo {word} >>order"]
    after: [{command: 'echo ${#A_TOKEN} ${PACELINE_PROFILE_DIR##*/} >>order', scope: each-rank, env: {A_TOKEN: hunter2-hunter2}}]
)");
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_EQ(read_file(project.folder() / "order"), "job\ntool\ncommand\n15 rank-0\njob\n");
  EXPECT_THAT(read_file(project.run_folder() / "experiment.yaml"), ::testing::Not(HasSubstr("hunter2")));
  EXPECT_THAT(project.run("command: a\nbefore: [{name: tool_rpd_install, command: a}]\ntools: [rpd]").err,
              HasSubstr("the step name tool_rpd_install is taken"));
}

TEST(Tools, MadenginesProfilersWriteForEachRank) {
  Project project;
  project.add_program("runTracer.sh", R"(echo "rpd $RANK" >"$2"; shift 2; exec "$@")");
  project.add_program("rtl", R"(echo "$3" >"$5"; shift 5; exec "$@")");
  const std::string experiment = "ranks: 2\ncommand: ['true']\ntools: [rpd, rocm_trace_lite, therock_check]";
  EXPECT_EQ(project.run(experiment).status, 3);
  EXPECT_THAT(project.file("tool_rpd_install.node-0.err"), HasSubstr("cannot write to a path with spaces"));
  const TempDir plain;
  const Ran ran = project.paceline({"run", project.write("e.yaml", experiment), "--out", plain / "run"});
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  const fs::path trial = plain / "run/trials/baseline/1";
  EXPECT_EQ(read_file(trial / "profiles/rpd/rank-1/trace.rpd"), "rpd 1\n");
  EXPECT_EQ(read_file(trial / "profiles/rocm_trace_lite/rank-0/trace.db"), "lite\n");
  EXPECT_THAT(read_file(trial / "tool_therock_check_before1.node-0.out"), HasSubstr("TheRock installation"));
}

TEST(Tools, CountALibrarysCallsUnderEachKindOfLauncher) {
  for (const auto& [keys, owner] : {std::pair{"ranks: 2", "rank-1"},
                                    {"ranks: 2\nlauncher: mpirun", "rank-1"},
                                    {"launcher: {name: mpirun, script: true}", "node-0"}}) {
    Project project;
    const Ran ran = project.run(std::string(keys) + R"(
tools: [hipblaslt_trace]
command: for m in 1 2 2; do echo "x hipblaslt-bench -m $m" >&2; done)");
    ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
    EXPECT_THAT(project.file(std::string("profiles/hipblaslt_trace/") + owner + "/calls.txt"),
                ::testing::MatchesRegex(" *2 hipblaslt-bench -m 2\n *1 hipblaslt-bench -m 1\n"))
        << keys;
  }
}

TEST(Tools, PowerLeavesSamples) {
  Project project;
  const Ran ran = project.run(
      "tools: [power, memory]\ncommand: until ls \"$PACELINE_TRIAL_DIR\"/trace/*.telemetry; do sleep 0.1; "
      "done\ntimeout: 60");
  EXPECT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_EQ(split(trim(project.file("rank-0.out")), '\n').size(), 1);
}

TEST(Doctor, TellsAMissingRuntimeFromABrokenOne) {
  Project project;
  project.variables["PATH"] = split(project.variables["PATH"], ':').front();
  project.add_program("docker", "echo permission denied >&2; exit 1");
  project.add_program("podman", "echo 4.3.1");
  const Ran ran = project.paceline({"doctor", "--json"});
  ASSERT_EQ(ran.status, 0) << ran.err;
  const Value report = parse_json(ran.out, "the report");
  std::map<std::string, std::string> said;
  for (const Value& check : report["checks"].items())
    said[check["name"].text()] = (check["available"].boolean() ? "yes: " : "no: ") + check["detail"].text();
  EXPECT_EQ(said["docker"], "no: installed, but it fails: permission denied");
  EXPECT_EQ(said["podman"], "yes: version 4.3.1");
  EXPECT_THAT(said["slurm"], HasSubstr("no: no sbatch on the PATH"));
  EXPECT_THAT(said["mpi"], HasSubstr("yes: libmpi"));
  EXPECT_THAT(project.paceline({"doctor", "--tools"}).out,
              HasSubstr("ROCPROF_RCCL_API_TRACE=1 rocprofv3 --hip-trace --hsa-trace"));
}

/// The runs find only the programs that the test adds.
class Runtimes : public ::testing::Test {
 protected:
  Runtimes() { project_.variables["PATH"] = split(project_.variables["PATH"], ':').front(); }

  /// Each call is noted in the file `calls`, before the script runs.
  void add(const std::string& name, const std::string& script) {
    project_.add_program(name,
                         "echo \"" + name + " $*\" >>" + shell_quote(calls_path().string()) + "\n" + script);
  }
  fs::path calls_path() const { return project_.folder() / "calls"; }
  std::string calls() const { return read_file_end(calls_path(), kMebibyte); }

  Project project_;
};

TEST_F(Runtimes, AutoBuildsAndRunsWithTheFirstThatWorksOrSaysWhyNoneDoes) {
  add("docker", "echo no daemon >&2; exit 1");
  add("podman", "echo a warning >&2; echo no storage >&2; exit 125");
  const Ran ran = project_.run("image: a\ncommand: [b]");
  EXPECT_EQ(ran.status, 3);
  EXPECT_THAT(ran.err, HasSubstr("; docker: no daemon; podman: no storage"));

  add("podman", R"([[ $* != "image inspect localhost/"* ]] || echo '[{"Id": "abc"}]')");
  project_.write("Dockerfile", "FROM scratch\n");
  project_.run("image: a\ncommand: [b]");
  project_.run("dockerfile: .\ncommand: [b]");
  for (const char* call :
       {"podman run [^\n]* a inside", "podman build", "podman run [^\n]* sha256:abc inside"})
    EXPECT_THAT(calls(), ::testing::ContainsRegex(call));
  EXPECT_THAT(calls(), ::testing::Not(::testing::ContainsRegex("docker (run|build)")));
}

TEST_F(Runtimes, ABuildIsFoundByItsNameAndNotByTheIdThatTheBuilderReports) {
  // Like the containerd store, it knows an image by its name or its manifest's digest, but reports another.
  add("docker", R"(
[[ $* =~ --iidfile\ ([^ ]+) ]] && echo sha256:config >"${BASH_REMATCH[1]}"
[[ $* =~ ^build.*\ -t\ ([^ ]+) ]] && echo "${BASH_REMATCH[1]}" >"$NAMES"
[[ $1 != image ]] || { [[ $3 == $(<"$NAMES") ]] && echo '[{"Id": "sha256:manifest"}]'; })");
  project_.variables["NAMES"] = project_.write("names", "");
  project_.write("Dockerfile", "FROM scratch\n");
  const Ran ran = project_.paceline({"build", project_.write("e.yaml", "dockerfile: .\ncommand: [b]")});
  ASSERT_EQ(ran.status, 0) << ran.err;
  EXPECT_EQ(read_json(project_.folder() / "manifest.json")["images"][0]["reference"].text(),
            "sha256:manifest");
}

TEST_F(Runtimes, GetNoRuntimeFolderThatTheNodeLacks) {
  add("podman", "echo \"folder=${XDG_RUNTIME_DIR-none}\" >&2; exit 1");
  const TempDir present;
  project_.variables["XDG_RUNTIME_DIR"] = present.path();
  project_.run("image: a\ncommand: [b]");
  EXPECT_THAT(project_.file("container.node-0.err"), HasSubstr("folder=" + present.path().string()));
  project_.variables["XDG_RUNTIME_DIR"] = present / "absent";
  project_.run("image: a\ncommand: [b]");
  EXPECT_THAT(project_.file("container.node-0.err"), HasSubstr("folder=none"));
}

TEST_F(Runtimes, AMountThatRootIsDeniedGetsAdvice) {
  add("docker",
      "echo \"error while creating mount source path '/a/b': mkdir /a: permission denied\" >&2; exit 125");
  project_.run("image: a\ncommand: [b]");
  EXPECT_THAT(project_.result()["causes"][0]["evidence"].text(), HasSubstr("chmod o+x"));
}

TEST_F(Runtimes, AutoIsPyxisOnASlurmThatHasItWhenNoOtherWorks) {
  project_.variables["SLURM_JOB_ID"] = "";
  add("sbatch", "echo refused >&2; exit 1");
  for (const char* name : {"squeue", "scancel", "srun"}) add(name, "");
  const auto uses_pyxis = [&](const std::string& keys) {
    const TempDir plain;
    const Ran ran =
        run_paceline({"run", plain.write("e.yaml", "command: [b]\ntarget: slurm\n" + keys), "--out", "run"},
                     project_.variables, plain.path());
    EXPECT_THAT(ran.out + ran.err, HasSubstr("refused"));
    return read_file(plain / "run/trials/baseline/1/slurm.sh").find("--container-image") != std::string::npos;
  };
  EXPECT_FALSE(uses_pyxis("image: a"));
  add("srun", "echo '      --container-image=[USER@][REGISTRY#]IMAGE[:TAG]|PATH'");
  add("docker", "exit 1");
  EXPECT_TRUE(uses_pyxis("image: a"));
  EXPECT_FALSE(uses_pyxis("image: a\ncontainer: {options: [--ipc=host]}"));
  add("docker", "");
  EXPECT_FALSE(uses_pyxis("image: a"));
  EXPECT_TRUE(uses_pyxis("image: /a.sqsh"));
}

TEST(Build, RefusesBadInputBeforeItBuilds) {
  Project project;
  project.add_program("docker", "touch was-called");
  project.write("Dockerfile", "FROM scratch\n");
  const auto refusal = [&](const std::string& keys, const std::vector<std::string>& options = {}) {
    std::vector<std::string> arguments = {"build", project.write("e.yaml", "command: [a]\n" + keys)};
    arguments.insert(arguments.end(), options.begin(), options.end());
    const Ran ran = project.paceline(arguments);
    return ran.status == 2 ? ran.err : "exit " + std::to_string(ran.status);
  };
  EXPECT_THAT(refusal(""), HasSubstr("nothing to build"));
  EXPECT_THAT(refusal("cases: [{name: a, dockerfile: .}, {name: b, dockerfile: gone}]"),
              HasSubstr("no Dockerfile gone"));
  EXPECT_THAT(refusal("dockerfile: {path: ., args: {A: {secret: UNSET_HERE}}}"),
              HasSubstr("secret UNSET_HERE"));
  EXPECT_THAT(refusal("dockerfile: .", {"--registry", "me:pw@host"}), HasSubstr("takes no password"));
  EXPECT_THAT(refusal("dockerfile: .", {"-o", "e.yaml"}), HasSubstr("not the experiment's own"));
  EXPECT_FALSE(fs::exists(project.folder() / "was-called"));
}

}  // namespace
}  // namespace paceline::testing
