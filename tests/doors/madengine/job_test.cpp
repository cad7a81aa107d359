#include <gmock/gmock.h>

#include <cstdlib>

#include "base/json.h"
#include "base/text.h"
#include "doors/madengine/job/model_job.h"
#include "doors/madengine/outcome/model_report.h"
#include "doors/madengine/repository/context.h"
#include "doors/madengine/repository/manifest.h"
#include "doors/madengine/repository/secrets.h"
#include "engine/judge_trial.h"
#include "experiment/experiment_file.h"
#include "experiment/settings/profilers.h"
#include "support/expectations.h"
#include "support/places.h"

namespace paceline::madengine {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

Value literal(const std::string& text) { return parse_python_literal(text, "here"); }

TEST(PythonLiteral, ReadsWhatPythonDoes) {
  EXPECT_EQ(to_json(literal(R"({'a': (1, -2.5,), "b": [True, None], 3: 'it\'s' " \x41\d\n", 'a2': {},})")),
            R"({"a":[1,-2.5],"b":[true,null],"3":"it's A\\d\n","a2":{}})");
  for (const std::string& bad : {std::string("{'a': 1"), std::string("{'a' 1}"), std::string("['a\\"),
                                 std::string("[1] 2"), std::string(100000, '[')}) {
    EXPECT_THAT(testing::refusal([&] { literal(bad); }),
                HasSubstr("here: neither JSON nor a Python literal"));
  }
}

TEST(Registries, NameImagesAsMadengineDoes) {
  const Value credentials =
      literal("{'dockerhub': {'repository': 'me/all'}, 'r:5000': {'repository': 'team'}}");
  EXPECT_EQ(pushed_name("ci-a", "docker.io", credentials), "me/all:ci-a");
  EXPECT_EQ(pushed_name("ci-a", "dockerhub", {}), "ci-a");
  EXPECT_EQ(pushed_name("ci-a", "r:5000", credentials), "r:5000/team:ci-a");
  EXPECT_EQ(pushed_name("ci-a", "q.example/x", credentials), "q.example/x/ci-a");
  const Value accounts = literal("{'dockerhub': {'password': 'hub'}, 'r:5000': {'password': 'own'}}");
  EXPECT_EQ(account_for("q.example/x", accounts).password, "");
  EXPECT_EQ(account_for("r:5000/x", accounts).password, "own");
  EXPECT_EQ(account_for("me/x", accounts).password, "hub");
}

class Planning : public ::testing::Test {
 protected:
  Planning() {
    folder_.write("scripts/run.sh", "true");
    fs::current_path(folder_.path());
  }
  ~Planning() override { fs::current_path(before_); }

  const JobSpec& job(const std::string& card, const std::string& context = "{}") {
    const Build build{"image", literal("{'build_duration': 0}"),
                      merged(literal("{'name': 'a/b', 'scripts': 'scripts'}"), literal(card))};
    model_ = make_model_job({build, literal(context), credentials_, flags_, site_, warn_});
    return model_.job();
  }
  std::string variable(const char* name) const {
    const Text* text = find_variable(model_.job().env, name);
    return text != nullptr ? text->text : "(unset)";
  }
  std::string stored() const { return to_json(to_value(model_.experiment)); }

  fs::path before_ = fs::current_path();
  testing::TempDir folder_;
  Value credentials_ = Value::map();
  RunFlags flags_;
  Site site_;
  std::vector<std::string> warnings_;
  Warn warn_ = [this](const std::string& warning) { warnings_.push_back(warning); };
  ModelJob model_;
};

TEST_F(Planning, ResolvesTheGpusOfThisMachine) {
  EXPECT_EQ(job("{'n_gpus': '8'}").ranks.count, 1);
  site_.gpus = {.vendor = "amd", .count = 8};
  EXPECT_EQ(job("{'n_gpus': '-1'}").ranks.count, 8);
  EXPECT_THAT(job("{'n_gpus': 3}", "{'docker_gpus': '5-7,0'}").container.gpus, ElementsAre(0, 5, 6));
  EXPECT_EQ(variable("MAD_RUNTIME_NGPUS") + " of " + variable("MAD_SYSTEM_NGPUS"), "3 of 8");
  EXPECT_THROW(job("{'n_gpus': 9}"), ModelError);
}

TEST_F(Planning, AFlagBeatsTheCardsTimeoutAndZeroIsNone) {
  EXPECT_EQ(job("{}").timeout, 7200);
  EXPECT_EQ(job("{'timeout': -1}").timeout, std::nullopt);
  flags_.timeout = 7200;
  EXPECT_EQ(job("{'timeout': 5}").timeout, 7200);
  flags_.timeout = 0;
  EXPECT_EQ(job("{'timeout': 5}", "{'slurm': {}}").timeout, std::nullopt);
}

TEST_F(Planning, StoresNoSecretAndReadsBack) {
  credentials_ = literal(
      "{'GIT': {'username': 'me', 'password': 'very-secret-1'}, 'MAD_MINIO': {'USERNAME': 'u', "
      "'PASSWORD': 'very-secret-2', 'MINIO_ENDPOINT': 'http://127.0.0.1:9'}}");
  job("{'cred': 'GIT', 'url': 'http://127.0.0.1/r', 'data': 'd', 'env_vars': {'RANK': 4, 'A': 'card'},"
      " 'additional_docker_run_options': '-it -e HF_TOKEN=very-secret-3 --env \"A=x ${B}\" --shm-size 1g'}",
      "{'env_vars': {'B': 'y'}, 'data': {'d': {'local': {'path': '/absent'}, 'minio': {'path': 's3://b'}}},"
      " 'tools': [{'name': 'rocprof'}, {'name': 'rpd'}, {'name': 'gpu_info_power_profiler'}]}");
  EXPECT_THAT(stored(), AllOf(Not(HasSubstr("very-secret")), HasSubstr("s3 sync s3://b /data_dlm_1")));
  EXPECT_EQ(variable("A") + variable("GIT_USERNAME"), "x yme");
  EXPECT_THAT(model_.job().container.options,
              AllOf(Contains("1g"), Not(Contains("-it")), Not(Contains("--ipc=host"))));
  const Value document = to_value(model_.experiment);
  EXPECT_EQ(read_experiment(Field(document, "stored"), {}).cases[0].job, model_.job());
}

TEST_F(Planning, EveryToolMakesAnExperimentThatReadsBack) {
  std::string list = "'rpd', 'rocm_trace_lite', 'rocm_trace_lite_default', 'therock_check', 'rpd'";
  for (const auto& preset : profiler_presets()) list += ", '" + preset.first + "'";
  const Value given = literal("{'tools': [" + list + "]}");
  job("{}", to_json(checked_context(Field(given, "here"), warn_)));
  EXPECT_EQ(variable("ROCBLAS_LAYER") + variable("RTL_MODE"), "6default");
  const Value document = to_value(model_.experiment);
  EXPECT_EQ(read_experiment(Field(document, "stored"), {}).cases[0].job.tools, model_.job().tools);
}

TEST_F(Planning, VariablesExpandAlikeOnEveryTarget) {
  for (const std::string target : {"", "'slurm': {},", "'k8s': {},"}) {
    const JobSpec& spec = job("{'env_vars': {'A': '$(a)', 'PATH': '/x:$PATH:$(a)', 'BATCH_TOKEN': 131072}}",
                              "{" + target + "'env_vars': {'B': '${A}'}, 'docker_env_vars': {'C': '$A'}}");
    EXPECT_EQ(*find_variable(spec.env, "A"), Text("$(a)"));
    EXPECT_EQ(*find_variable(spec.env, "PATH"), Text(Text::Kind::kExpand, "/x:${PATH}:$$(a)"));
    EXPECT_EQ(*find_variable(spec.env, "B"), Text(Text::Kind::kShell, "${A}"));
    EXPECT_EQ(variable("C") + variable("BATCH_TOKEN"), "$A131072");
    EXPECT_THAT(hide_literal_secrets(model_.experiment), ElementsAre());
  }
}

TEST_F(Planning, ASecretThatIsOnlyNamedIsFetchedOrMissed) {
  setenv("A_TOKEN", "very-secret", 1);
  job("{'env_vars': {'A_TOKEN': '${A_TOKEN}', 'B_TOKEN': '$B_TOKEN', 'DB_PASSWORD': '$ecret1'}}",
      "{'docker_env_vars': {'URL': 'u:${A_TOKEN}@h', 'MAD_SECRETS_S': 'abc'}}");
  unsetenv("A_TOKEN");
  EXPECT_EQ(model_.experiment.secrets, (Environment{{"A_TOKEN", "very-secret"},
                                                    {"DB_PASSWORD", "$ecret1"},
                                                    {"MAD_SECRETS_S", "abc"},
                                                    {"URL", "u:very-secret@h"}}));
  EXPECT_EQ(variable("B_TOKEN"), "(unset)");
  EXPECT_THAT(warnings_,
              ElementsAre(HasSubstr("needs the secret B_TOKEN"), HasSubstr("MAD_SECRETS_S has fewer")));
}

TEST_F(Planning, PresetsTheVariablesOfEachKindOfClusterJob) {
  const auto presets = [&](const char* context) {
    job("{}", context);
    return join({variable("OMP_NUM_THREADS"), variable("NCCL_DEBUG"), variable("HSA_ENABLE_SDMA"),
                 variable("HSA_NO_SCRATCH_RECLAIM"), variable("NCCL_DEBUG_SUBSYS")},
                " ");
  };
  EXPECT_EQ(presets("{'slurm': {}}"), "8 WARN (unset) (unset) (unset)");
  EXPECT_EQ(presets("{'slurm': {'nodes': 2}}"), "8 WARN 0 (unset) INIT,NET");
  EXPECT_EQ(variable("MAD_DEPLOYMENT_TYPE") + variable("MAD_NODE_RANK"), "slurm${NODE_RANK}");
  EXPECT_EQ(presets("{'k8s': {}}"), "8 (unset) (unset) 1 (unset)");
  EXPECT_EQ(presets("{'k8s': {'gpu_count': 2}}"), "8 WARN 0 1 (unset)");
  EXPECT_EQ(presets("{'k8s': {}, 'gpu_vendor': 'NVIDIA'}"), "12 INFO (unset) 1 (unset)");
}

TEST_F(Planning, NamesTheKeysThatHaveNoEffect) {
  job("{}", "{'k8s': {'storage_class': 'a', 'results_pvc': 'b', 'backoff_limit': 0, 'cpu': 1}}");
  job("{}", "{'slurm': {'shared_workspace': '/a'}}");
  EXPECT_THAT(
      warnings_,
      ElementsAre(HasSubstr("k8s.storage_class, k8s.results_pvc: without effect, since results"),
                  "slurm.shared_workspace: without effect, since jobs work in the repository's folder"));
}

TEST_F(Planning, GivesEachLauncherItsRunner) {
  job("{'distributed': {'launcher': 'megatron'}}", "{'slurm': {'nodes': 2}}");
  EXPECT_EQ(model_.job().launcher.name, "megatron-lm");
  EXPECT_THAT(variable("MAD_MULTI_NODE_RUNNER"), HasSubstr("torchrun --nnodes="));
  job("{}", "{'slurm': {}, 'distributed': {'launcher': 'deepspeed'}}");
  EXPECT_THAT(variable("MAD_MULTI_NODE_RUNNER"), HasSubstr("deepspeed --num_gpus="));
  job("{}", "{'slurm': {'nodes': 2}, 'distributed': {'launcher': 'deepspeed'}}");
  EXPECT_EQ(variable("MAD_MULTI_NODE_RUNNER"),
            "deepspeed --hostfile=${PACELINE_HOSTFILE} --master_addr=${MASTER_ADDR} "
            "--master_port=${MASTER_PORT} --no_ssh --node_rank=${NODE_RANK}");
  job("{'name': 'primus_pretrain/maxtext_a'}", "{'k8s': {}, 'distributed': {'launcher': 'primus'}}");
  EXPECT_EQ(variable("MAD_MULTI_NODE_RUNNER") + variable("BACKEND"), "MaxText");
}

TEST_F(Planning, WritesTheSamplersTables) {
  job("{}",
      "{'tools': [{'name': 'gpu_info_power_profiler', 'env_vars': {'POWER_DEVICE': '1'}}, {'name': "
      "'gpu_info_vram_profiler'}]}");
  folder_.write("mad-node-0/facts", "gpu_memory_bytes=400 \n");
  folder_.write("trace/a.telemetry", R"({"paceline":"telemetry","format":1,"host":"h"}
{"time_ns":1500000000,"gpu":0,"power_watts":1,"memory_bytes":100}
{"time_ns":1500000000,"gpu":1,"power_watts":412.5}
{"time_ns":16)");
  write_sampler_tables(model_.record, folder_.path(), {}, false, warnings_);
  EXPECT_EQ(read_file("mad-node-0/files/gpu_info_power_profiler_output.csv"),
            "time,Power(Watt) GPU1\n1970-01-01 00:00:01.500000,412.50\n");
  EXPECT_EQ(read_file("mad-node-0/files/gpu_info_vram_profiler_output.csv"),
            "time,vram(%) GPU0\n1970-01-01 00:00:01.500000,25.00\n");
}

TEST(MadSecrets, AreLeftOutOfAManifestAndNamedThere) {
  const Value card = parse_python_literal(
      "{'env_vars': {'MAD_SECRETS_PIN': '12', 'PER_GPU_TOKEN': 1048576, 'DB_PASSWORD': 12345678, "
      "'USE_TOKEN': 'on'},"
      " 'docker_build_arg': {'API_KEY': 'abcdefgh'}, 'additional_docker_run_options': '-e HF_TOKEN=abcdefgh "
      "--rm',"
      " 'tools': [{'env_vars': {'DB': 'pg://u:pw@db', 'MY_KEY': '${MAD_SECRETS_KEY}'}}]}",
      "card");
  std::vector<std::string> warnings;
  const Warn warn = [&](const std::string& warning) { warnings.push_back(warning); };
  const Value document = to_document({.builds = {{"image", Value::map(), card}}}, warn);
  EXPECT_EQ(python_literal(document["built_models"]["image"]),
            "{'env_vars': {'PER_GPU_TOKEN': 1048576, 'USE_TOKEN': 'on'}, 'docker_build_arg': {}, "
            "'additional_docker_run_options': '-e HF_TOKEN --rm', 'tools': [{'env_vars': {'MY_KEY': "
            "'${MAD_SECRETS_KEY}'}}]}");
  EXPECT_THAT(document["secrets_required"].items(),
              ::testing::IsSupersetOf(Value::List{"DB", "DB_PASSWORD", "HF_TOKEN", "MAD_SECRETS_PIN"}));
  EXPECT_EQ(warnings.size(), 4);
}

/// Has the engine judge a trial whose one step printed some text and ended with `exit_`, and the door report
/// it. Both work from the stored forms, as after a resume.
class Judging : public Planning {
 protected:
  ModelReport report(const std::string& printed, const std::string& card = "{}",
                     const std::string& context = "{}") {
    job(card, context);
    const Value document = parse_json(stored(), "stored");
    const Experiment experiment = read_experiment(Field(document, "stored"), {});
    EXPECT_EQ(experiment.cases[0].job.pass, model_.job().pass);
    folder_.write("trial/main.out", printed + "\n");
    write_json("trial/" + node_record_name(0),
               to_value(NodeRecord{.host = "h",
                                   .world_size = 1,
                                   .processes = {{.step = kMainStep, .output = "main", .status = exit_}}}));
    const Job ran = engine::trial_job(experiment, experiment.cases[0], 1, folder_.path());
    trial_.outcome = engine::judge_trial(experiment.cases[0].job, ran, "trial", {}, trial_.handle);
    const ModelRecord record = read_model_record(parse_json(to_json(to_value(model_.record)), "stored"));
    const ModelReport made = report_model({record, experiment, trial_, "trial"});
    EXPECT_EQ(made.status == kFailure, trial_.outcome->status != TrialStatus::kPassed);
    return made;
  }
  std::string error_line(const std::string& printed, const std::string& card = "{}",
                         const std::string& context = "{}") {
    return replaced(report(printed + "\nperformance: 1 x", card, context).error,
                    "its log shows an error: ", "");
  }
  static std::vector<std::string> rows(const ModelReport& made) {
    std::vector<std::string> lines;
    lines.reserve(made.rows.size());
    for (const PerfRow& row : made.rows)
      lines.push_back(row["model"] + " " + row["status"] + " " + row["performance"]);
    return lines;
  }

  engine::Trial trial_{.handle = "77"};
  ExitStatus exit_;
};

TEST_F(Judging, TheJournalAndTheRowHoldTheSameFigure) {
  EXPECT_THAT(rows(report("performance: 5.50 x\nperformance: 9 x")), ElementsAre("a/b SUCCESS 5.50"));
  EXPECT_EQ(trial_.outcome->metric("x"), 5.5);
  EXPECT_EQ(report("performance: 1 x").rows.at(0)["build_duration"], "0");
  EXPECT_THAT(rows(report("silence")), ElementsAre("a/b FAILURE "));
  EXPECT_THAT(trial_.outcome->evidence, HasSubstr("it printed no line"));
  EXPECT_EQ(report("performance: 1 x", "{'multiple_results': 'r.csv'}").error, "this run wrote no r.csv");
}

TEST_F(Judging, ScansForErrors) {
  EXPECT_EQ(error_line("fine\n RuntimeError: no\nFAILED"), "RuntimeError: no");
  EXPECT_EQ(error_line("FutureWarning: FAILED\n+ grep -q FAILED log\nE20250101 tool.cpp:1] FAILED\nfailed"),
            "");
  EXPECT_EQ(error_line("ValueError: from grep -q FAILED log"), "ValueError: from grep -q FAILED log");
  const std::string twice = "RuntimeError: 'grep -q FAILED a || grep -q FAILED b' found it";
  EXPECT_EQ(error_line(twice), twice);
  const std::string elsewhere = "FAILED /a" + fs::current_path().string() + "/b";
  EXPECT_EQ(error_line(elsewhere), elsewhere) << "that is no path in the repository";
  EXPECT_EQ(error_line("+ grep -q FAILED a || grep -q ValueError: b"), "");
  EXPECT_EQ(error_line("FAILED", "{'log_error_pattern_scan': True}", "{'log_error_pattern_scan': 'off'}"),
            "");
  EXPECT_EQ(error_line("FAILED\nboom ok\nboom", "{'log_error_benign_patterns': ['ok']}",
                       "{'log_error_patterns': ['boom']}"),
            "boom");
  EXPECT_EQ(error_line("aab\n(a.b", "{'log_error_patterns': ['(a.b', '', 'a.b']}"), "(a.b")
      << "they are plain texts";
  EXPECT_EQ(error_line("FAILED", "{'log_error_patterns': []}"), "");
}

TEST_F(Judging, AFaultThatMadengineDoesNotLookForIsOnlyANote) {
  const ModelReport made = report(
      " iteration 1/ 9 | consumed samples: 1 | elapsed time per iteration (ms): 1.0 | lm loss: nan "
      "|\nperformance: 1 x");
  EXPECT_EQ(made.status, kSuccess);
  EXPECT_THAT(made.notes, Contains(HasSubstr("although its output shows")));
}

TEST_F(Judging, AnErrorIsNoLibraryCall) {
  EXPECT_EQ(error_line("hipblaslt-bench -m 1\nRuntimeError: hipblaslt-bench crashed", "{}",
                       "{'tools': [{'name': 'hipblaslt_trace'}]}"),
            "RuntimeError: hipblaslt-bench crashed");
  EXPECT_EQ(read_file("trial/mad-node-0.log"), "RuntimeError: hipblaslt-bench crashed\nperformance: 1 x\n");
  EXPECT_THAT(read_file("library_trace.csv"), ::testing::EndsWith(",a/b,hipblaslt,hipblaslt-bench -m 1,1\n"));
}

TEST_F(Judging, ASearchIsNoErrorInALibraryCall) {
  EXPECT_EQ(
      error_line("hipblaslt-bench -m 1 | grep -q FAILED", "{}", "{'tools': [{'name': 'hipblaslt_trace'}]}"),
      "");
  EXPECT_THAT(read_file("library_trace.csv"), HasSubstr("hipblaslt-bench -m 1 | grep -q FAILED,1"));
}

TEST_F(Judging, CountsTheCallsOfEachLibrary) {
  report(
      "./rocblas-bench -m 1\n- { rocblas_function: gemm }\nRunning kernel: k\nRunning kernel: k\n"
      "MIOpen(HIP): Command [Log] ./bin/MIOpenDriver conv",
      "{}", "{'tools': [{'name': 'rocblas_trace'}, {'name': 'miopen_trace'}, {'name': 'tensile_trace'}]}");
  EXPECT_THAT(read_file("library_trace.csv"),
              AllOf(HasSubstr(",rocblas,./rocblas-bench -m 1,1"), HasSubstr("- { rocblas_function: gemm },1"),
                    HasSubstr(",miopen,./bin/MIOpenDriver conv,1"), HasSubstr(",tensile,k,2")));
}

TEST_F(Judging, AModelThatOwesNoFigurePasses) {
  const ModelReport uncollected = report("", "{'env_vars': {'MAD_COLLECT_METRICS': 'False'}}");
  EXPECT_EQ(uncollected.status, kSuccess);
  EXPECT_THAT(uncollected.rows, ElementsAre());
  folder_.write("trial/mad-node-0/skipped", "");
  EXPECT_THAT(rows(report("")), ElementsAre("a/b SKIPPED "));
  flags_.skip_model_run = true;
  EXPECT_EQ(report("FAILED").error, "--skip-model-run");
  EXPECT_THAT(report("").rows, ElementsAre());
}

TEST_F(Judging, ATrialWhoseFilesAreUnreadableStillGetsARow) {
  folder_.write("trial/" + node_record_name(1), "{");
  EXPECT_THAT(rows(report("performance: 1 x")), ElementsAre("a/b FAILURE "));
  EXPECT_EQ(trial_.outcome->status, TrialStatus::kError);
}

TEST_F(Judging, AFailedRowFailsTheTrial) {
  folder_.write("trial/mad-node-0/results.csv", "model,performance,metric\na,1,x\nb,,x\n");
  EXPECT_THAT(rows(report("", "{'multiple_results': 'r.csv'}")),
              ElementsAre("a/b_a SUCCESS 1", "a/b_b FAILURE "));
  EXPECT_THAT(trial_.outcome->evidence, HasSubstr("1 row of r.csv had no performance"));
  EXPECT_THAT(rows(report("FAILED", "{'multiple_results': 'r.csv'}")), ElementsAre("a/b FAILURE "));
}

TEST_F(Judging, FindsWhatASlurmMultiScriptWroteDuringTheTrial) {
  const std::string card = "{'distributed': {'launcher': 'slurm_multi'}, 'multiple_results': 'r.csv'}";
  const auto write_ago = [&](const char* name, const char* text, int minutes) {
    fs::last_write_time(folder_.write(name, text),
                        fs::file_time_type::clock::now() - std::chrono::minutes(minutes));
  };
  write_ago("trial/job.json", "", 1);
  write_ago("r.csv", "model,performance,metric\nold,1,x\n", 2);
  write_ago("perf.csv", "model,performance,metric,machine_name\nothers,2,x,76\n", 0);
  EXPECT_EQ(report("", card).error, "this run wrote no r.csv");
  write_ago("perf.csv", "model,performance,metric,machine_name\nothers,,x,76\nown,3,x,77\n", 0);
  EXPECT_THAT(report("", card).rows, ElementsAre()) << "its row is in the output already";
  EXPECT_EQ(trial_.outcome->metric("own_x"), 3);
  EXPECT_EQ(report("", card).performance, "perf.csv");
  write_ago("scripts/slurm_output/perf_csv/a_77.csv", "model,performance,metric\nbyjob,4,x\n", 0);
  EXPECT_THAT(rows(report("", card)), ElementsAre("byjob SUCCESS 4"));
  write_ago("r.csv", "model,performance,metric\nnamed,5,x\n", 0);
  EXPECT_THAT(rows(report("", card)), ElementsAre("a/b_named SUCCESS 5"));
}

TEST_F(Judging, ASlurmMultiJobLeavesAMarkerWithItsScriptsExitCode) {
  const fs::path marker = "slurm_results/madengine_a_b_77.complete";
  const std::string card = "{'distributed': {'launcher': 'slurm_multi'}}";
  folder_.write("trial/job.json", "");
  report("performance: 1 x", "{}", "{'slurm': {}}");
  EXPECT_FALSE(fs::exists(marker)) << "no other launcher has one";
  EXPECT_EQ(report("performance: 1 x", card).status, kSuccess);
  EXPECT_THAT(read_file(marker), ::testing::MatchesRegex("exit_code=0\ntimestamp=[0-9-]+T[0-9:]+Z\n"));
  EXPECT_EQ(report("silence", card).status, kFailure);
  EXPECT_THAT(read_file(marker), HasSubstr("exit_code=0\n")) << "the script itself ended well";
  exit_ = {.code = 7};
  report("performance: 1 x", card);
  EXPECT_THAT(read_file(marker), HasSubstr("exit_code=7\n"));
  exit_ = {};
  folder_.write("trial/" + node_record_name(1), "{");
  report("performance: 1 x", card);
  EXPECT_THAT(read_file(marker), HasSubstr("exit_code=1\n")) << "it is not known how the script ended";
}

}  // namespace
}  // namespace paceline::madengine
