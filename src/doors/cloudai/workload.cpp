#include "doors/cloudai/workload.h"

#include <algorithm>

#include "base/documents/yaml.h"
#include "base/lists.h"
#include "base/text.h"
#include "doors/cloudai/results/reward.h"
#include "doors/cloudai/workloads/templates.h"

namespace paceline::cloudai {
namespace {

Workload read_workload(const std::string& name, const Field& file) {
  const std::map<std::string, Logic> logics = {{"", {}},
                                               {"scripts", kScriptsLogic},
                                               {"nccl", kNcclLogic},
                                               {"megatron", kMegatronLogic},
                                               {"bridge", kBridgeLogic},
                                               {"serving", kServingLogic}};
  const Value& data = file.value();
  const auto own_keys = file.find("own_keys");
  return {.name = name,
          .data = data,
          .logic = logics.at(data["logic"].text()),
          .arguments = workloads::read_parameters(file.at("arguments")),
          .own_keys = own_keys ? workloads::read_parameters(*own_keys) : std::vector<Key>{},
          .log = data["log"].is_null() ? "stdout.txt" : data["log"].text(),
          .page = data["page"].text(),
          .comparison = data["comparison"].text()};
}

Program outline_from(const Workload& workload, const Value& values) {
  const Value keys = filled(workload.data["program"], values);
  const auto start = Field(keys, workload.name).find("start");
  const auto tasks = parse_integer(keys["tasks_per_node"].text());
  return {.start = static_cast<Program::Start>(
              start ? start->choice({"tasks", "in-batch-shell", "own-steps", "on-submit-host"}) : 0),
          .image = keys["image"].text(),
          .mounts = texts_of(keys["mounts"]),
          .tasks_per_node = tasks ? std::optional<int>(std::clamp<std::int64_t>(*tasks, 1, kMaxRanksPerNode))
                                  : std::nullopt,
          .mpi = keys["mpi"].is_null() ? std::nullopt : std::optional(keys["mpi"].text()),
          .is_one_task = keys["is_one_task"].boolean(),
          .needs_mpi = keys["needs_mpi"].boolean(),
          .needs_gpus = keys["needs_gpus"] != Value(false),
          .srun_args = keys["srun_args"].text(),
          .setup = keys["setup"].text()};
}

}  // namespace

const std::vector<Workload>& all_workloads() {
  static const std::vector<Workload> all = [] {
    const std::map<std::string, std::string> files = {
#include "data/cloudai.inc"
    };
    std::vector<Workload> read;
    for (const std::string& name : key_of("test", "test_template_name").choices) {
      const std::string file = name + ".yaml";
      if (!files.contains(file)) continue;
      Value data = parse_yaml(files.at(file), file);
      if (const std::string like = data["like"].text() + ".yaml"; files.contains(like))
        data = merged(parse_yaml(files.at(like), like), data);
      read.push_back(read_workload(name, Field(data, file)));
    }
    return read;
  }();
  return all;
}

const Workload* find_workload(const Field& name) {
  name.choice(key_of("test", "test_template_name").choices);
  const auto found = std::ranges::find(all_workloads(), name.text(), &Workload::name);
  return found == all_workloads().end() ? nullptr : &*found;
}

Value values_of(const TestRun& run) {
  const Workload& workload = run.workload();
  const auto entry_for = [&](const Key& key) { return Value::Entry{key.name, run.argument(key.name)}; };
  Value facts = Value::map({{"out", run.out.string()}, {"log", (run.out / workload.log).string()}});
  // A test file is also checked by itself, with no system.
  if (run.system != nullptr)
    facts.set("system", run.system->keys).set("hf_home", run.system->hf_home.string());
  Value values = Value::map(mapped(workload.arguments, entry_for));
  values.set("test", run.test).set("run", std::move(facts));
  for (const auto& [name, pattern] : workload.data["values"].entries())
    values.set(name, filled(pattern, values));
  return values;
}

Program outline_of(const TestRun& run) { return outline_from(run.workload(), values_of(run)); }

Program program_of(const TestRun& run) {
  const Workload& workload = run.workload();
  Value values = values_of(run);
  Program program = outline_from(workload, values);
  program.command = workload.logic.command != nullptr ? workload.logic.command(run, program, values)
                                                      : shell_text(workload.data["command"], values);
  return program;
}

std::string objection_to(const TestRun& run) {
  if (const auto objection = run.workload().logic.objection) return objection(run);
  const Value& objections = run.workload().data["objections"];
  return objections.is_null() ? "" : filled(objections, values_of(run))[0].text();
}

std::vector<WorkloadMetric> metrics_of(const TestRun& run) {
  const Value values = values_of(run);
  std::vector<WorkloadMetric> named;
  for (const auto& [metric, ways] : run.workload().data["metrics"].entries()) {
    const Value better = filled((ways.is_list() ? ways[0] : ways)["better"], values);
    if (!better.is_null())
      named.push_back(
          {metric, better.text() == "higher" ? Direction::kHigherIsBetter : Direction::kLowerIsBetter});
  }
  return named;
}

void set_rules(const TestRun& run, JobSpec& job) {
  const Workload& workload = run.workload();
  Value values = values_of(run);
  if (workload.logic.add_values != nullptr) workload.logic.add_values(run, values);
  Value keys = Value::map({{"pass", filled(workload.data["pass"], values)}});
  Value metrics;
  for (const auto& [name, ways] : workload.data["metrics"].entries())
    metrics.set(engine_metric(name), filled(ways, values));
  read_job_keys(Field(keys.set("metrics", std::move(metrics)), workload.name), {}, job);
}

}  // namespace paceline::cloudai
