#include <gmock/gmock.h>

#include <cstdlib>

#include "base/json.h"
#include "base/text.h"
#include "doors/madengine/job/model_job.h"
#include "doors/madengine/outcome/artifacts.h"
#include "doors/madengine/outcome/masking.h"
#include "doors/madengine/repository/context.h"
#include "doors/madengine/repository/credentials.h"
#include "doors/madengine/repository/manifest.h"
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
  EXPECT_TRUE(registry_named("q.example/x", credentials).credential.is_null());
}

NodeLog scanned(const std::string& text, const std::string& card = "{}", const std::string& context = "{}") {
  LogScanner scanner(literal(card), literal(context), {});
  NodeLog log;
  for (const std::string_view line : split(text, '\n')) scanner.read(line, log);
  return log;
}

std::string combined(const std::vector<std::string>& texts, Reporting reporting = Reporting::kUnknown) {
  std::vector<NodeLog> nodes;
  nodes.reserve(texts.size());
  for (const std::string& text : texts) nodes.push_back(scanned(text));
  Warnings notes;
  const auto figure = combined_figure(nodes, reporting, notes);
  return figure ? figure->text + " " + figure->metric : "none";
}

TEST(RunLog, TakesTheFirstFigure) {
  EXPECT_EQ(combined({"\xff performance: 14164/s, samples_per_second\nperformance: 2 b"}),
            "14164 samples_per_second");
  EXPECT_EQ(combined({"{'train_samples_per_second': 8.5}"}), "8.5 samples_per_second");
  EXPECT_EQ(combined({"performance: nan a\nperformance: 1,234 a\nperformance: 1e999 a\nperformance: 5"}),
            "none");
}

TEST(RunLog, KeepsTheLastNodesFigureAndCountsAGlobalOneOnce) {
  EXPECT_EQ(combined({"", "", "performance: 7 qps"}), "7 qps");
  EXPECT_EQ(combined({"performance: 1000.2 qps", "performance: 999.9 qps"}), "1000.2 qps");
  EXPECT_EQ(combined({"performance: 100 qps", "performance: 110 qps"}), "210 qps");
  EXPECT_EQ(combined({"node_id: 0\nperformance: 5 qps", "node_id: 1\nperformance: 5 qps"}), "10 qps");
  EXPECT_EQ(combined({"node_id: 0\nperformance: 5 qps", "node_id: 0\nperformance: 6 qps"}), "5 qps");
  EXPECT_EQ(combined({"performance: 10 step_ms", "performance: 20 step_ms"}), "15 step_ms");
  EXPECT_EQ(combined({"performance: 10 peak_gb", "performance: 20 peak_gb"}), "20 peak_gb");
  EXPECT_EQ(combined({"performance: 5 qps", "performance: 5 qps"}, Reporting::kPerNode), "10 qps");
  EXPECT_EQ(combined({"performance: 5 qps", "performance: 9 qps"}, Reporting::kGlobal), "5 qps");
}

TEST(RunLog, ScansForErrors) {
  EXPECT_EQ(scanned("fine\n RuntimeError: no\nFAILED").error_line, "RuntimeError: no");
  EXPECT_EQ(
      scanned("FutureWarning: FAILED\n+ grep -q FAILED log\nE20250101 tool.cpp:1] FAILED\nfailed").error_line,
      "");
  EXPECT_EQ(
      scanned("FAILED", "{'log_error_pattern_scan': True}", "{'log_error_pattern_scan': 'off'}").error_line,
      "");
  EXPECT_EQ(scanned("FAILED\nboom ok\nboom", "{'log_error_benign_patterns': ['ok']}",
                    "{'log_error_patterns': ['boom']}")
                .error_line,
            "boom");
}

TEST(RunLog, AnErrorIsNoLibraryCall) {
  LogScanner scanner({}, {}, {"hipblaslt_trace"});
  NodeLog log;
  EXPECT_FALSE(scanner.read("hipblaslt-bench -m 1", log));
  EXPECT_TRUE(scanner.read("RuntimeError: hipblaslt-bench crashed", log));
  EXPECT_EQ(log.error_line, "RuntimeError: hipblaslt-bench crashed");
}

class Planning : public ::testing::Test {
 protected:
  Planning() {
    folder_.write("scripts/run.sh", "true");
    fs::current_path(folder_.path());
  }
  ~Planning() override { fs::current_path(before_); }

  const JobSpec& job(const std::string& card, const std::string& context = "{}") {
    const Build build{"image", Value::map(),
                      merged(literal("{'name': 'a/b', 'scripts': 'scripts'}"), literal(card))};
    plan_ = make_plan({build, literal(context), credentials_, flags_, site_}, warnings_);
    return plan_.job();
  }
  std::string variable(const char* name) const {
    const Text* text = find_variable(plan_.job().env, name);
    return text != nullptr ? text->text : "(unset)";
  }
  std::string stored() const { return to_json(to_value(plan_.experiment)); }

  fs::path before_ = fs::current_path();
  testing::TempDir folder_;
  Value credentials_ = Value::map();
  RunFlags flags_;
  Site site_;
  Warnings warnings_;
  Plan plan_;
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
  EXPECT_THAT(plan_.job().container.options,
              AllOf(Contains("1g"), Not(Contains("-it")), Not(Contains("--ipc=host"))));
  const Value document = to_value(plan_.experiment);
  EXPECT_EQ(read_experiment(Field(document, "stored"), {}).cases[0].job, plan_.job());
}

TEST_F(Planning, EveryToolMakesAnExperimentThatReadsBack) {
  std::string list = "'rpd', 'rocm_trace_lite', 'rocm_trace_lite_default', 'therock_check', 'rpd'";
  for (const auto& preset : profiler_presets()) list += ", '" + preset.first + "'";
  const Value given = literal("{'tools': [" + list + "]}");
  job("{}", to_json(checked_context(Field(given, "here"), warnings_)));
  EXPECT_EQ(variable("ROCBLAS_LAYER") + variable("RTL_MODE"), "6default");
  const Value document = to_value(plan_.experiment);
  EXPECT_EQ(read_experiment(Field(document, "stored"), {}).cases[0].job.tools, plan_.job().tools);
}

TEST_F(Planning, VariablesExpandAlikeOnEveryTarget) {
  for (const std::string target : {"", "'slurm': {},", "'k8s': {},"}) {
    const JobSpec& spec = job("{'env_vars': {'A': '$(a)', 'PATH': '/x:$PATH:$(a)', 'BATCH_TOKEN': 131072}}",
                              "{" + target + "'env_vars': {'B': '${A}'}, 'docker_env_vars': {'C': '$A'}}");
    EXPECT_EQ(*find_variable(spec.env, "A"), Text("$(a)"));
    EXPECT_EQ(*find_variable(spec.env, "PATH"), Text(Text::Kind::kExpand, "/x:${PATH}:$$(a)"));
    EXPECT_EQ(*find_variable(spec.env, "B"), Text(Text::Kind::kShell, "${A}"));
    EXPECT_EQ(variable("C") + variable("BATCH_TOKEN"), "$A131072");
    EXPECT_THAT(hide_literal_secrets(plan_.experiment), ElementsAre());
  }
}

TEST_F(Planning, ASecretThatIsOnlyNamedIsFetchedOrMissed) {
  setenv("A_TOKEN", "very-secret", 1);
  job("{'env_vars': {'A_TOKEN': '${A_TOKEN}', 'B_TOKEN': '$B_TOKEN', 'DB_PASSWORD': '$ecret1'}}",
      "{'docker_env_vars': {'URL': 'u:${A_TOKEN}@h', 'MAD_SECRETS_S': 'abc'}}");
  unsetenv("A_TOKEN");
  EXPECT_EQ(plan_.experiment.secrets, (Environment{{"A_TOKEN", "very-secret"},
                                                   {"DB_PASSWORD", "$ecret1"},
                                                   {"MAD_SECRETS_S", "abc"},
                                                   {"URL", "u:very-secret@h"}}));
  EXPECT_EQ(variable("B_TOKEN"), "(unset)");
  EXPECT_THAT(warnings_,
              ElementsAre(HasSubstr("needs the secret B_TOKEN"), HasSubstr("MAD_SECRETS_S has fewer")));
}

TEST_F(Planning, MasksSecretsInRows) {
  job("{'env_vars': {'HF_TOKEN': 'secret'}}");
  std::vector<Result> rows = {
      {.model = "a_secret", .multi_results = literal("{'cmd': '-t secret', 'n': 1}")}};
  mask_rows(plan_, rows);
  EXPECT_EQ(rows[0].model + to_json(rows[0].multi_results), R"(a_******{"cmd":"-t ******","n":1})");
}

TEST_F(Planning, GivesEachLauncherItsRunner) {
  job("{'distributed': {'launcher': 'megatron'}}", "{'slurm': {'nodes': 2}}");
  EXPECT_EQ(plan_.job().launcher.name, "megatron-lm");
  EXPECT_THAT(variable("MAD_MULTI_NODE_RUNNER"), HasSubstr("torchrun --nnodes="));
  job("{}", "{'slurm': {}, 'distributed': {'launcher': 'deepspeed'}}");
  EXPECT_THAT(variable("MAD_MULTI_NODE_RUNNER"), HasSubstr("deepspeed --num_gpus="));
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
  write_tool_files(plan_, folder_.path(), {}, nullptr, warnings_);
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
  Warnings warnings;
  const Value document = to_document({.builds = {{"image", Value::map(), card}}}, warnings);
  EXPECT_EQ(python_literal(document["built_models"]["image"]),
            "{'env_vars': {'PER_GPU_TOKEN': 1048576, 'USE_TOKEN': 'on'}, 'docker_build_arg': {}, "
            "'additional_docker_run_options': '-e HF_TOKEN --rm', 'tools': [{'env_vars': {'MY_KEY': "
            "'${MAD_SECRETS_KEY}'}}]}");
  EXPECT_THAT(document["secrets_required"].items(),
              ::testing::IsSupersetOf(Value::List{"DB", "DB_PASSWORD", "HF_TOKEN", "MAD_SECRETS_PIN"}));
  EXPECT_EQ(warnings.size(), 4);
}

}  // namespace
}  // namespace paceline::madengine
