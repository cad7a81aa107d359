#include "workloads/catalogue.h"

#include <gtest/gtest.h>

#include "base/documents/yaml.h"
#include "experiment/experiment_file.h"
#include "support/expectations.h"

namespace paceline::workloads {
namespace {

using testing::has_text;
using testing::refusal;

Experiment expand(const std::string& text, const std::vector<Text>& command = {},
                  const Registry& registry = load_registry({})) {
  const Value document = parse_yaml(text, "e.yaml");
  return workloads::read_experiment(Field(document, "e.yaml"), registry, command);
}

JobSpec job_of(const std::string& text, std::size_t index = 0) { return expand(text).cases.at(index).job; }

TEST(Catalogue, EveryEntryIsStoredWhole) {
  for (const auto& [name, entry] : catalogue()) {
    const bool is_served = name == "vllm" || name == "sglang";
    const Experiment experiment = expand("workload: " + name + (is_served ? "\nparams: {model: m}" : ""));
    const JobSpec& job = experiment.cases[0].job;
    const bool is_own = name == kRaceWorkload || name == "node-check" || name == "link-check";
    EXPECT_EQ(job.command.empty(), is_own) << name;
    EXPECT_EQ(job.pass.require.empty(), is_own) << name;
    const Value stored = to_value(experiment);
    EXPECT_EQ(paceline::read_experiment(Field(stored, "f"), {}).cases[0].job, job) << name;
    EXPECT_EQ(workloads::read_experiment(Field(stored, "f"), {}).cases[0].job, job) << name;
  }
}

TEST(Catalogue, ACaseBeatsTheSharedKeysWhichBeatTheEntry) {
  const std::string text =
      "workload: nccl-tests\nlauncher: srun\nparams: {iterations: 7, args: [-c, 0]}\n"
      "cases: [{name: a}, {name: b, launcher: direct, params: {iterations: 8, args: []}}]";
  EXPECT_EQ(job_of(text).params["iterations"], 7);
  EXPECT_EQ(job_of(text).params["warmup"], 5);
  EXPECT_TRUE(typed_form(job_of(text).command).ends_with("'{gpus_per_rank}' -c 0"));
  EXPECT_EQ(to_value(job_of(text).launcher), "srun");
  EXPECT_EQ(job_of(text, 1).params["iterations"], 8);
  EXPECT_EQ(job_of(text, 1).command.back(), "{gpus_per_rank}");
  EXPECT_EQ(to_value(job_of(text, 1).launcher), "direct");
  EXPECT_EQ(job_of("workload: megatron").ranks.rule, Ranks::Rule::kPerGpu);
  EXPECT_EQ(job_of("workload: megatron\nranks: 4\ncases: [{name: a}]").ranks.count, 4);
}

TEST(Catalogue, StepsAndChecksAddUpAndNullRemovesThem) {
  const JobSpec job =
      job_of("workload: vllm\nparams: {model: m}\nbefore: [[fetch]]\npass: {require: [{metric: x}]}");
  ASSERT_EQ(job.before.size(), 3U);
  EXPECT_EQ(job.before[0].command[0], "fetch");
  EXPECT_EQ(job.before[2].name, "server");
  EXPECT_TRUE(job.before[2].traced);
  EXPECT_EQ(job.pass.require.size(), 3U);
  const JobSpec bare =
      job_of("workload: vllm\nparams: {model: m}\nbefore: null\npass: null\ncases: [{name: a}]");
  EXPECT_TRUE(bare.before.empty());
  EXPECT_EQ(bare.pass, PassRule{});
}

TEST(Catalogue, VariablesAndMitigationsBeatTheEntrysVariables) {
  const std::string text =
      "workload: megatron\ncases: [{name: a}, {name: b, mitigations: [{name: m, env: "
      "{CUDA_DEVICE_MAX_CONNECTIONS: 8}}]}]";
  EXPECT_EQ(job_of(text).env.at(0).value, "1");
  EXPECT_EQ(job_of(text, 1).env.at(0).value, "8");
  EXPECT_EQ(job_of(text + "\nenv: {CUDA_DEVICE_MAX_CONNECTIONS: 4}").env.at(0).value, "4");
}

TEST(Catalogue, CasesMayRunDifferentProgramsWithSharedParameters) {
  const Experiment experiment = expand(
      "workload: vllm\nparams: {model: m}\n"
      "cases: [{name: a}, {name: b, workload: sglang}, {name: c, command: [x]}, {name: d, workload: race}]");
  EXPECT_EQ(experiment.cases[0].job.before.at(1).command[0], "vllm");
  ASSERT_EQ(experiment.cases[1].job.before.size(), 2U);
  EXPECT_EQ(experiment.cases[1].job.before[1].command[2], "sglang.launch_server");
  for (const std::size_t other : {2, 3}) {
    EXPECT_TRUE(experiment.cases[other].job.before.empty());
    EXPECT_EQ(experiment.cases[other].job.pass, PassRule{});
  }
  const Value stored = to_value(experiment);
  EXPECT_EQ(to_value(workloads::read_experiment(Field(stored, "f"), {})), stored);
}

TEST(Catalogue, ACommandOrARegisteredNameHidesTheEntry) {
  Registry registry;
  registry.workloads["fio"] = {.command = {"mine"}};
  for (const Experiment& each : {expand("workload: fio\ncommand: [mine]"), expand("workload: fio", {"mine"}),
                                 expand("workload: fio", {}, registry)}) {
    EXPECT_EQ(typed_form(each.cases[0].job.command), "mine");
    EXPECT_EQ(each.cases[0].job.pass, PassRule{});
  }
}

TEST(Catalogue, AnyParameterCanBeSweptAndAListCanHoldNewOnes) {
  const Experiment experiment = expand(
      "workload: vllm\nparams: {server_args: [--block-size, '{block}']}\nsweep: {model: [a, b], block: [8, "
      "16]}");
  ASSERT_EQ(experiment.cases.size(), 4U);
  EXPECT_EQ(experiment.cases[3].job.params["model"], "b");
  EXPECT_EQ(experiment.cases[3].job.before.at(1).command.back(), "{block}");
}

TEST(Catalogue, BadParametersAreNamed) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"workload: fio\nparams: {job: 2}",
       "e.yaml:2: params.job: the workload has no such parameter (did you mean \"jobs\"?)"},
      {"workload: fio\ncases: [{name: a, params: {tp: 2}}]", "cases[0].params.tp: the workload has no such"},
      {"workload: fio\nparams: {jobs: many}", "params.jobs: expected a whole number"},
      {"workload: fio\nparams: {jobs: 0}", "params.jobs: "},
      {"workload: fio\nparams: {rw: reed}", "did you mean \"read\""},
      {"workload: fio\nparams: {size: [1g, 2g]}", "params.size: expected"},
      {"workload: fio\nparams: {args: --thread}", "params.args: expected a list"},
      {"workload: fio\nsweep: {jobs: [1, x]}", "sweep.jobs[1]: expected a whole number"},
      {"workload: fio\nsweep: {args: [a, b]}", "a list cannot be swept"},
      {"workload: fio\nconfig: {jobs: 2}", "fio takes params, and no config"},
      {"workload: vllm", "vllm needs params: {model: ...}"}};
  for (const auto& each : cases) EXPECT_TRUE(has_text(refusal([&] { expand(each.first); }), each.second));
}

}  // namespace
}  // namespace paceline::workloads
