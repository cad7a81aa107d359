#include <gtest/gtest.h>

#include <array>

#include "base/documents/toml.h"
#include "base/lists.h"
#include "base/text.h"
#include "doors/cloudai/installables.h"
#include "doors/cloudai/results/reward.h"
#include "doors/cloudai/shell.h"
#include "doors/cloudai/slurm/request.h"
#include "doors/cloudai/slurm/script.h"
#include "doors/cloudai/to_experiments.h"
#include "engine/apply_workload.h"
#include "experiment/experiment_file.h"
#include "stats/random.h"
#include "support/expectations.h"
#include "support/places.h"
#include "support/programs.h"

namespace paceline::cloudai {
namespace {

using testing::has_text;
using testing::refusal;

constexpr const char* kMegatron = R"(name = "t"
description = ""
test_template_name = "MegatronRun"
nsys = {output = "/o", trace = "cuda", force_overwrite = true}
[cmd_args]
docker_image_url = "i"
run_script = "/r.py"
)";

/// A Slurm system, one test called "t", and a scenario.
struct Files {
  explicit Files(const std::string& cases, const std::string& test = kMegatron,
                 const std::string& more_system = "", const NodeStates& states = {},
                 bool single_sbatch = false) {
    const Value system_keys = parse_toml(
        "name = 's'\nscheduler = 'slurm'\ninstall_path = '/i'\noutput_path = '/o'\ndefault_partition = 'p'\n"
        "partitions = [{name = 'p', groups = [{name = 'g', nodes = ['n[8-12]']}]}]\n" +
            more_system,
        "system.toml");
    system = read_system(Field(system_keys, "system.toml"));
    const Value test_keys = parse_toml(test, "test.toml");
    const Value keys = parse_toml("name = 's'\n" + cases, "scenario.toml");
    scenario = read_scenario(Field(keys, "scenario.toml"),
                             [&](const Field&) { return read_test(Field(test_keys, "test.toml")); });
    plan = make_plan(system, scenario, states, single_sbatch);
    place_plan(plan, "/root");
  }

  const TestRun& run(std::size_t of = 0) const { return plan.cases.at(of).runs.at(0); }
  std::string command() const { return profiled(run(), program_of(run()).command); }

  System system;
  Scenario scenario;
  ScenarioPlan plan;
};

std::string entry(const std::string& more = "", const std::string& id = "a") {
  return "[[Tests]]\nid = '" + id + "'\ntest_name = 't'\n" + more + "\n";
}

TEST(Toml, KeepsOrderLinesAndKinds) {
  const Value read =
      parse_toml("z = 1.0\n\"a b\" = [1, 'x']\n[m.y]\nk = 1979-05-27\n[m.b]\n[[t]]\nv = 1e-5\n", "f");
  EXPECT_EQ(python_literal(read),
            "{'z': 1.0, 'a b': [1, 'x'], 'm': {'y': {'k': '1979-05-27'}, 'b': {}}, 't': [{'v': 1e-05}]}");
  EXPECT_EQ(read["m"]["y"]["k"].line(), 4);
  EXPECT_EQ(python_literal(parse_toml(to_toml(read), "f")), python_literal(read));
  const Value awkward = Value::map({{"a.\"b", "\\ \"\n\t\x7f é"}});
  EXPECT_EQ(parse_toml(to_toml(awkward), "f"), awkward);
}

TEST(Toml, ReadsFilesAsSavedAndRefusesTheRest) {
  const testing::TempDir dir;
  EXPECT_EQ(read_toml(dir.write("a.toml", "\xEF\xBB\xBFk = '''a\r\nb'''\r\n"))["k"].text(), "a\nb");
  EXPECT_TRUE(has_text(refusal([] { parse_toml("a = 1\na = 2", "f"); }), "f:2: not valid TOML"));
  EXPECT_TRUE(has_text(refusal([] { parse_toml("[[", "f"); }), "f:1: not valid TOML"));
  EXPECT_TRUE(has_text(
      refusal([] { parse_toml(join(std::vector<std::string>(200'000, "a"), ".") + "=1", "f"); }), "nested"));
}

TEST(CloudaiShell, OnlyVariablesAndCommandsExpand) {
  const auto printed = [](const std::string& words) {
    return testing::run({"bash", "-c", "printf '%s\\0' " + words}, {{"V", "x y"}}).out;
  };
  EXPECT_EQ(printed(expanding_word("$V ${V}/$(echo \"a)\") `id` $5 $( *")),
            std::string("x y x y/a) `id` $5 $( *") + '\0');
  EXPECT_EQ(printed(argument_word("'{\"a\": 1}'")), std::string("{\"a\": 1}") + '\0');
  std::string words;
  std::string expected;
  const std::string_view letters = "a \n'\"\\`;&|<>(){}[]*?~#!=";
  for (std::uint64_t word = 0; word < 500; ++word) {
    std::string text;
    for (std::uint64_t i = 0; i < word % 7; ++i) text += letters[stats::mix(word, i) % letters.size()];
    words += expanding_word(text) + " ";
    expected += text + '\0';
  }
  EXPECT_EQ(printed(words), expected);
  EXPECT_EQ(script_text(R"(echo \"\$X\")"), R"(echo "$X")");
  EXPECT_EQ(script_text(R"(echo "\$5")"), R"(echo "\$5")");
}

TEST(CloudaiFiles, ErrorsNameTheFileLineAndKey) {
  const std::string waits = "dependencies = [{type = 'start_post_comp', id = ";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {entry("num_node = 2"),
       "scenario.toml:5: Tests[0].num_node: unknown key (did you mean \"num_nodes\"?)"},
      {entry("cmd_args.num_layers = 'many'"),
       "scenario.toml:5: cmd_args.num_layers: expected a whole number"},
      {entry("cmd_args.micro-batch-size = 1"), "underscores"},
      {entry("cmd_args.save = '/checkpoints'"), "extra_container_mounts"},
      {entry("cmd_args.lr = []"), "no point to run"},
      {entry("extra_env_vars.A = 1"), "put 1 in quotes"},
      {entry("extra_env_vars.'A;b' = '1'"), "a variable's name"},
      {entry("extra_cmd_args = {}"), "unknown key"},
      {entry("time_limit = '30'"), "expected a time"},
      {entry("test_template_name = 'Sleep'"), "not both"},
      {entry("", "../a"), "no slash"},
      {entry() + entry(), "duplicate id"},
      {entry(waits + "'a'}]"), "itself"},
      {entry(waits + "'c'}]"), "there is no case \"c\""},
      {entry("nodes = ['p:h:1']"), "has no group p:h"},
      {entry("nodes = ['p:g:6']"), "has 5 nodes"},
      {entry("nodes = ['n1']\nexclude_nodes = ['n1']"), "leaves none"},
      {entry("git_repos = [{url = 'u', commit = '../..'}]"), "expected a commit"},
      {entry("num_nodes = [1, 2]\nagent_metrics = ['tflops']"), "has no metric \"tflops\""},
      {entry("num_nodes = [1, 2]") + entry("", "b"), "cannot share a scenario"},
      {entry("cmd_args = {a = [" + join(std::vector<std::string>(101, "1"), ",") + "], b = [" +
             join(std::vector<std::string>(100, "1"), ",") + "]}"),
       "limit of 10000"},
      {"reports.statu.enable = false\n" + entry(), "did you mean \"status\""}};
  for (const auto& each : cases)
    EXPECT_TRUE(has_text(refusal([&] { const Files files(each.first); }), each.second));
}

TEST(CloudaiFiles, EachAgentHasAMeaningAndEachServingRewardAFormula) {
  EXPECT_EQ(mapped(keys_of("agents"), &Key::name), key_of("test", "agent").choices);
  std::vector<std::string> functions = key_of("test", "agent_reward_function").choices;
  std::erase_if(functions, [](const std::string& name) { return Objective{.function = name}.is_simple(); });
  EXPECT_EQ(mapped(keys_of("serving_rewards"), &Key::name), functions);
}

TEST(CloudaiFiles, TimeLimits) {
  for (const auto& [text, expected] : {std::pair{"90M", "01:30:00"},
                                       {"10:30", "10:30:00"},
                                       {"36:00:05", "1-12:00:05"},
                                       {"1w", "7-00:00:00"},
                                       {"2-01:00:00", "2-01:00:00"}})
    EXPECT_EQ(time_limit_text(*Files(entry(std::string("time_limit = '") + text + "'")).run().time_limit),
              expected);
}

TEST(CloudaiFault, OverridingOneNsysFieldKeepsTheRest) {
  EXPECT_TRUE(Files(entry("nsys.trace = 'nvtx'"))
                  .command()
                  .starts_with("nsys profile -o /o -t nvtx --force-overwrite=true python /r.py"));
  EXPECT_TRUE(Files(entry("nsys.enable = 'False'")).command().starts_with("python /r.py"));
}

TEST(CloudaiFault, VllmsServersAreAwaitedWhereTheyAnswer) {
  const auto script = [](const std::string& arguments) {
    const std::string test =
        "name = 't'\ndescription = ''\ntest_template_name = 'vllm'\n[cmd_args]\ndocker_image_url = 'i'\n";
    return Files(entry(), test + arguments, "gpus_per_node = 2").command();
  };
  EXPECT_TRUE(has_text(script(""), ":8300/health\""));
  EXPECT_TRUE(has_text(script("healthcheck = '/own'"), ":8300/own\""));
  for (const char* url : {":8400/health\"", ":8500/health\"", ":8300/own\""})
    EXPECT_TRUE(has_text(script("healthcheck = '/own'\n[cmd_args.prefill]"), url));
  for (const char* url : {":8400/own\"", ":8500/own\"", ":8300/healthcheck\""})
    EXPECT_TRUE(has_text(script("serve_healthcheck = '/own'\n[cmd_args.prefill]"), url));
}

TEST(CloudaiFault, BooleansAreSwitches) {
  EXPECT_TRUE(Files(entry("cmd_args = {fp16 = false, bf16 = true, a = 'false', b = '', c = 0}"))
                  .command()
                  .ends_with("--log-interval 1 --bf16 --b --c 0"));
}

TEST(CloudaiFault, AnyDeclaredKeyCanBeSwept) {
  const Files files(
      entry("num_nodes = [1, 2]\nextra_env_vars.A = ['z']\ndse_excluded_args = ['cmd_args.ranks']\n"
            "cmd_args = {mbs = [1, 1], ranks = [0, 7], tensor_model_parallel_size = ['4', 8]}"));
  const CasePlan& sweep = files.plan.cases[0];
  ASSERT_EQ(sweep.runs.size(), 4U);
  EXPECT_EQ(python_literal(sweep.runs[3].action),
            "{'tensor_model_parallel_size': 8, 'mbs': 1, 'extra_env_vars.A': 'z', 'NUM_NODES': 2}");
  EXPECT_EQ(sweep.runs[3].out, "/root/a/0/6");
  EXPECT_EQ(sweep.repeats.at(8), 6);
  EXPECT_TRUE(has_text(files.command(), "--tensor-model-parallel-size 4 "));
  EXPECT_TRUE(files.command().ends_with("--mbs 1 --ranks 0 7"));
}

std::string test_of(const std::string& workload, const std::string& arguments) {
  return "name = 't'\ndescription = ''\ngit_repos = [{url = 'Megatron-Bridge', commit = "
         "'c'}]\ntest_template_name = '" +
         workload + "'\ncmd_args = {" + arguments + "}";
}

TEST(CloudaiWorkloads, EachStyleOfFlagsAndEachOptionalWord) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"NcclTest", "subtest_name = 'alltoallv_perf_mpi', x = true",
       "/opt/nccl-tests/build/alltoallv_perf -b 32M -e 32M -g 1 -w 5 -n 20 --nthreads 1 --stepbytes 1M --op "
       "sum "
       "--datatype float --root 0 --agg_iters 1 --average 1 --parallel_init 0 --check 1 --blocking 0 "
       "--cudagraph 0 -x 1"},
      {"OSUBench", "benchmarks_dir = '/a b/', benchmark = 'osu_bw', on_gpu = true, off = false",
       "\"/a b/osu_bw\" --on-gpu"},
      {"Fio", "args = {a_b = {x = 1, y = 'c d'}, thread = true, off = false}",
       "fio --a_b=1 \"--a_b=c d\" --thread"},
      {"UCCTest", "b = '1K'", "/opt/hpcx/ucc/bin/ucc_perftest -c alltoall -b 1K -e 8M -m cuda -F"},
      {"BashCmd", "cmd = 'echo {cmd} ${cmd}'", "echo {cmd} ${cmd}"}};
  for (const auto& [workload, arguments, command] : cases)
    EXPECT_EQ(Files(entry(), test_of(workload, "docker_image_url = 'i', " + arguments)).command(), command);
}

TEST(CloudaiWorkloads, SglangsOutputDetailsIsASwitchOnlyForABoolean) {
  const std::vector<std::pair<std::string, std::string>> cases = {{"true", " --output-details'"},
                                                                  {"''", " --output-details'"},
                                                                  {"0", " --output-details 0'"},
                                                                  {"false", "'"}};
  for (const auto& [value, ending] : cases) {
    const std::string test =
        test_of("sglang", "docker_image_url = 'i'") + "\nbench_cmd_args.output_details = ";
    EXPECT_TRUE(has_text(Files(entry(), test + value).command(), "sglang-bench.jsonl" + ending));
  }
}

TEST(CloudaiWorkloads, MegatronBridgeRefusesWhatCannotRun) {
  const std::string engine = "cuda_graph_impl = 'transformer_engine', cuda_graph_scope = ";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"tp = 2, pp = 4, vp = 2, mb = 1, gb = 4, " + engine + "'[attn, moe_router]'", "(it was accepted)"},
      {"tp = 3", "num_gpus is not a multiple of tp * pp * cp"},
      {"tp = 2, mb = 2, gb = 12", "gb is not a multiple of mb * dp"},
      {"tp = -3, pp = -1, ep = -3, mb = 1, gb = 8", "(it was accepted)"},
      {"tp = -2, mb = 1, gb = 4", "gb is not a multiple of mb * dp"},
      {"ep = 3", "et * ep * pp"},
      {"num_distributed_optimizer_instances = 2", "need FSDP"},
      {"use_megatron_fsdp = true, cp = 2", "FSDP needs"},
      {"use_megatron_fsdp = true, " + engine + "'attn'", "FSDP needs"},
      {"activation_offload_layers = 1, pp = 4", "offloading excludes"},
      {"moe_a2a_overlap = true, " + engine + "'attn'", "exclude moe_a2a_overlap"},
      {"pp = 2", "DeepSeek v3 has no layout"},
      {"cuda_graph_impl = 'other'", "cuda_graph_impl is none"},
      {"cuda_graph_impl = 'local', cuda_graph_scope = 'attn'", "only the scope full_iteration"},
      {engine + "'attn,full_iteration'", "only parts of a layer"},
      {engine + "'moe,moe_router'", "exclude each other"},
      {engine + "'moe_preprocess'", "needs moe_router"},
      {engine + "'moe', recompute_modules = 'moe_act'", "the scope moe cannot hold"},
      {engine + "'attn,mlp,moe', recompute_modules = 'layernorm'", "excludes recomputing layernorm"}};
  for (const auto& each : cases) {
    const std::string test =
        test_of("MegatronBridge",
                "model_family_name = 'DeepSeek', model_recipe_name = 'v3', lr = [1], " + each.first);
    EXPECT_TRUE(has_text(refusal([&] { const Files files(entry(), test); }), each.second)) << each.first;
  }
}

TEST(CloudaiFiles, SystemsKeysHaveTheirRangesAndTables) {
  for (const auto& each : {std::pair{"ntasks_per_node = 0", "ntasks_per_node: expected 1 to 1024"},
                           {"extra_sbatch_args = [\"-a\\nb\"]", "extra_sbatch_args[0]: expected one line"},
                           {"reports.status.enabled = true", "reports.status.enabled: unknown key"},
                           {"data_repository.verify_certs = true", "endpoint"}})
    EXPECT_TRUE(has_text(refusal([&] { const Files files(entry(), kMegatron, each.first); }), each.second));
}

TEST(CloudaiSweep, ARejectedPointKeepsItsStep) {
  const Files files(
      entry(),
      "name = 't'\ndescription = ''\ntest_template_name = 'MegatronBridge'\n"
      "git_repos = [{url = 'Megatron-Bridge', commit = 'c'}]\n"
      "cmd_args = {model_family_name = 'f', model_recipe_name = 'r', tp = [3, 2], gb = [6, 8], mb = 1}");
  ASSERT_EQ(files.plan.cases[0].runs.size(), 1U);
  EXPECT_EQ(files.run().step, 4);
}

TEST(CloudaiSweep, Rewards) {
  const auto reward = [](const char* function, Direction direction,
                         const std::vector<std::optional<double>>& values) {
    // The job prints the values, and the engine derives the score from them.
    std::vector<std::string> names;
    std::string printed;
    for (const std::optional<double>& value : values) {
      names.push_back("m" + std::to_string(names.size()) +
                      (direction == Direction::kLowerIsBetter ? "_ms" : "_per_s"));
      if (value) printed += "performance: " + number_text(*value) + " " + names.back() + "\n";
    }
    const Files files(entry(),
                      "name = 't'\ndescription = ''\ntest_template_name = 'BashCmd'\ncmd_args.cmd = ['a']\n"
                      "agent_metrics = ['" +
                          join(names, "', '") + "']\nagent_reward_function = '" + function + "'");
    const testing::TempDir dir;
    Outcome outcome;
    engine::derive_metrics(with_rules(files.run()),
                           {dir.path(), {{{dir.write("out", printed)}, 0, "stdout"}}}, outcome);
    const Objective objective = objective_of(files.run());
    const std::optional<double> score = outcome.metric(objective.goal().metric);
    return score ? std::optional(objective.reward(*score)) : std::nullopt;
  };
  const auto less = Direction::kLowerIsBetter;
  EXPECT_EQ(reward("inverse", less, {4}), 0.25);
  EXPECT_EQ(reward("negative", less, {4}), -4);
  for (const char* function : {"inverse", "negative", "identity"}) {
    EXPECT_GT(reward(function, less, {1}), reward(function, less, {2}));
    EXPECT_LT(reward(function, Direction::kHigherIsBetter, {1}),
              reward(function, Direction::kHigherIsBetter, {2}));
    EXPECT_FALSE(reward(function, less, {std::nullopt}));
  }
  EXPECT_DOUBLE_EQ(*reward("ai_dynamo_weighted_normalized", less, {0.3, 0.02, 100}), 1.45);
  EXPECT_DOUBLE_EQ(*reward("ai_dynamo_ratio_normalized", less, {2, 0.06, 1000}), 0.25);
  EXPECT_NEAR(*reward("ai_dynamo_log_scale", less, {1, 1, 1}), 0.138629, 1e-6);
  EXPECT_FALSE(reward("ai_dynamo_weighted_normalized", less, {0, 1, 1}));
}

TEST(CloudaiNodes, GroupsGiveIdleNodesFirstAndEachOnce) {
  const NodeStates states = read_node_states("p*|alloc|u|n8\np*|idle|-|n[9-11]\np*|idle*|-|n12\n",
                                             "p|RUNNING|n9|u\np|PENDING||u\n");
  const Files files(
      entry("nodes = ['p:g:1']") + entry("nodes = ['p:g:2', 'x1']", "b") +
          entry("nodes = ['p:g:max_avail']\ndependencies = [{type = 'start_post_comp', id = 'a'}]", "c"),
      kMegatron, "", states);
  EXPECT_EQ(join(files.run(0).hosts, ","), "n10");
  EXPECT_EQ(join(files.run(1).hosts, ","), "n11,n8,x1");
  EXPECT_EQ(join(files.run(2).hosts, ","), "n10");
}

TEST(CloudaiImages, CacheNames) {
  EXPECT_EQ(cached_image_name("h/org/img:1"), "h_org__img__1.sqsh");
  EXPECT_EQ(cached_image_name("h#org/img"), "h_org__img__notag.sqsh");
  EXPECT_EQ(cached_image_name("ubuntu:22.04"), "ubuntu__22.04.sqsh");
}

TEST(CloudaiExperiment, AsksSlurmForWhatTheScriptDoesAndReadsBack) {
  const Files files(entry("num_nodes = [1, 2]\ntime_limit = '10m'"), kMegatron,
                    "gpus_per_node = 4\nntasks_per_node = 4\nextra_srun_args = '--reservation r'\n"
                    "extra_sbatch_args = ['-c 8', '--comment=\"a b\"', '--qos high', '--job-name=x']");
  const Experiment experiment = to_experiments(files.plan).at(0).experiment;
  const auto& slurm = std::get<SlurmTarget>(experiment.cases.at(1).target->settings);
  EXPECT_EQ(join(slurm.sbatch_args, "|"), "--gpus-per-node=4|--gres=gpu:4|--comment=a b|--qos=high");
  EXPECT_EQ(slurm.cpus_per_node, 32);
  EXPECT_EQ(slurm.reservation, "r");
  EXPECT_EQ(slurm.time, 600);
  const Value stored = to_value(experiment);
  EXPECT_EQ(to_value(read_experiment(Field(stored, "f"), {})), stored);
}

TEST(CloudaiExperiment, OneJobIsAsLargeAsItsLargestCaseAndAsLongAsAll) {
  const Files files(
      entry("num_nodes = [1, 3]\ntime_limit = '10m'") + entry("iterations = 2\ntime_limit = '5m'", "b"),
      kMegatron, "", {}, true);
  EXPECT_TRUE(has_text(single_script(files.plan), "#SBATCH -N 3\n#SBATCH --time=00:30:00\n"));
  EXPECT_EQ(to_experiments(files.plan).at(0).experiment.cases.size(), 3U);
}

TEST(CloudAiSecrets, AreStoredAsVariables) {
  const Value definition = parse_toml(
      "cmd_args = {hf_token = 'abcdefgh', mask_token = 'abcdefgh'}\n"
      "extra_env_vars = {API_KEY = 'abcdefgh', DB = 'pg://u:pw@db', HF_TOKEN = '$OTHER_NAME', USE_TOKEN = "
      "'on'}",
      "t.toml");
  EXPECT_EQ(python_literal(without_secrets(definition)),
            "{'cmd_args': {'hf_token': '$HF_TOKEN', 'mask_token': 'abcdefgh'}, 'extra_env_vars': "
            "{'API_KEY': '$API_KEY', 'DB': '$DB', 'HF_TOKEN': '$OTHER_NAME', 'USE_TOKEN': 'on'}}");
}

}  // namespace
}  // namespace paceline::cloudai
