#include "experiment/settings/launcher_settings.h"

#include <algorithm>

#include "base/errors.h"
#include "base/text.h"

namespace paceline {
namespace {

constexpr const char* kTorchrun =
    "torchrun --nnodes=${NNODES} --nproc_per_node=${NPROC_PER_NODE} --node_rank=${NODE_RANK} "
    "--master_addr=${MASTER_ADDR} --master_port=${MASTER_PORT}";

Text ranks_on_node() { return {Text::Kind::kExpand, "${NPROC_PER_NODE}"}; }

Variables mpi_variables(const Job& job) {
  // Open MPI would confine each rank to one core or socket, whichever GPU it uses.
  Variables variables = {{"OMPI_MCA_hwloc_base_binding_policy", "none"},
                         {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
                         {"SLURM_OVERLAP", "1"}};
  if (job.container)
    variables.insert(variables.end(),
                     {{"OMPI_ALLOW_RUN_AS_ROOT", "1"}, {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"}});
  return variables;
}

Variables megatron_variables(const Job& job) {
  return {
      {"TENSOR_MODEL_PARALLEL_SIZE", job.nodes == 1 && job.ranks_per_node > 8 ? Text("8") : ranks_on_node()},
      {"PIPELINE_MODEL_PARALLEL_SIZE", std::to_string(job.nodes)},
      {"CONTEXT_PARALLEL_SIZE", "1"}};
}

Variables torchtitan_variables(const Job& job) {
  return {{"TORCHTITAN_TENSOR_PARALLEL_SIZE", ranks_on_node()},
          {"TORCHTITAN_PIPELINE_PARALLEL_SIZE", std::to_string(job.nodes)},
          {"TORCHTITAN_FSDP_ENABLED", job.nodes > 1 ? "1" : "0"},
          {"TORCHTITAN_CONTEXT_PARALLEL_SIZE", "1"}};
}

Variables primus_variables(const Job& /*job*/) { return {{"GPUS_PER_NODE", ranks_on_node()}}; }

Variables vllm_variables(const Job& job) {
  return {{"VLLM_TENSOR_PARALLEL_SIZE", ranks_on_node()},
          {"VLLM_PIPELINE_PARALLEL_SIZE", "1"},
          {"VLLM_DISTRIBUTED_BACKEND", job.nodes > 1 ? "none" : "auto"}};
}

Variables sglang_variables(const Job& /*job*/) {
  return {{"SGLANG_TENSOR_PARALLEL_SIZE", ranks_on_node()}, {"SGLANG_PIPELINE_PARALLEL_SIZE", "1"}};
}

Variables disaggregated_sglang_variables(const Job& job) {
  return {{"SGLANG_DISAGG_MODE", "enabled"},
          {"SGLANG_DISAGG_PREFILL_NODES", std::to_string(std::ranges::count(job.roles, "prefill"))},
          {"SGLANG_DISAGG_DECODE_NODES", std::to_string(std::ranges::count(job.roles, "decode"))},
          {"SGLANG_DISAGG_TOTAL_NODES", std::to_string(job.nodes)},
          {"SGLANG_TP_SIZE", ranks_on_node()},
          {"SGLANG_NODE_IPS", {Text::Kind::kExpand, "${PACELINE_HOSTS}"}},
          {"SGLANG_NODE_RANK", {Text::Kind::kExpand, "${NODE_RANK}"}}};
}

std::string read_launcher_name(const Field& field) {
  std::string given = lowercase(field.text());
  std::ranges::replace(given, '_', '-');
  std::vector<std::string> names;
  for (const Launcher& launcher : launchers()) {
    if (given == launcher.name || (!given.empty() && given == launcher.alias)) return launcher.name;
    names.push_back(launcher.name);
  }
  return names[field.choice(names)];
}

std::vector<Text> read_words(const Field& field) {
  return field.items().empty() ? std::vector<Text>{} : read_command(field);
}

}  // namespace

const std::vector<Launcher>& launchers() {
  static const std::vector<Launcher> table = {
      {.name = "direct"},
      {.name = "torchrun", .command = kTorchrun, .for_any_program = "--no_python"},
      // Open MPI and Hydra both take these options.
      {.name = "mpirun",
       .alias = "mpiexec",
       .command = "mpirun -n ${PACELINE_RANKS} -host ${PACELINE_SLOTS}",
       .scope = Scope::kOnce,
       .rank_variables = {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"},
       .variables = mpi_variables},
      // srun needs --overlap because the agents' own step already holds the nodes.
      {.name = "srun",
       .command = "srun --overlap --export=ALL --kill-on-bad-exit=1 --distribution=block --nodes=${NNODES} "
                  "--ntasks=${PACELINE_RANKS} --ntasks-per-node=${NPROC_PER_NODE}",
       .scope = Scope::kOnce,
       .rank_variables = {"SLURM_PROCID"}},
      // Given a host file, DeepSpeed tries ssh even for one node.
      {.name = "deepspeed",
       .command = "deepspeed --hostfile=${PACELINE_HOSTFILE} --master_addr=${MASTER_ADDR} "
                  "--master_port=${MASTER_PORT} --no_ssh --node_rank=${NODE_RANK}",
       .one_node_command = "deepspeed --num_gpus=${NPROC_PER_NODE} --master_port=${MASTER_PORT}",
       .for_any_program = "--no_python --no_local_rank"},
      {.name = "megatron-lm",
       .alias = "megatron",
       .command = kTorchrun,
       .for_any_program = "--no_python",
       .variables = megatron_variables},
      {.name = "torchtitan",
       .command = kTorchrun,
       .for_any_program = "--no_python",
       .variables = torchtitan_variables},
      {.name = "primus", .variables = primus_variables},
      {.name = "vllm", .variables = vllm_variables},
      {.name = "sglang", .variables = sglang_variables},
      {.name = "sglang-disagg", .variables = disaggregated_sglang_variables, .is_disaggregated = true}};
  return table;
}

const Launcher& launcher_of(const LauncherSettings& settings) {
  const auto found = std::ranges::find(launchers(), settings.name, &Launcher::name);
  if (found == launchers().end()) throw InputError("there is no launcher " + settings.name);
  return *found;
}

LauncherSettings read_launcher_settings(const Field& field) {
  if (!field.value().is_map()) return {read_launcher_name(field)};
  LauncherSettings settings{read_launcher_name(field.at("name"))};
  const Launcher& launcher = launcher_of(settings);
  std::vector<std::string> keys = {"name"};
  if (!launcher.command.empty()) keys.insert(keys.end(), {"program", "args", "script"});
  if (launcher.is_disaggregated) keys.insert(keys.end(), {"prefill_nodes", "decode_nodes"});
  field.allow_only(keys);
  if (const auto program = field.find("program"))
    settings.program = program->value().is_list() ? read_words(*program) : std::vector{read_text(*program)};
  if (const auto args = field.find("args")) settings.args = read_words(*args);
  if (const auto script = field.find("script")) settings.script = script->boolean();
  if (const auto nodes = field.find("prefill_nodes")) settings.prefill_nodes = nodes->small_integer(1);
  if (const auto nodes = field.find("decode_nodes")) settings.decode_nodes = nodes->small_integer(1);
  return settings;
}

Value to_value(const LauncherSettings& settings) {
  Value value = Value::map({{"name", settings.name}});
  if (!settings.program.empty()) value.set("program", words_value(settings.program));
  if (!settings.args.empty()) value.set("args", words_value(settings.args));
  if (settings.script) value.set("script", true);
  if (settings.prefill_nodes) value.set("prefill_nodes", settings.prefill_nodes);
  if (settings.decode_nodes) value.set("decode_nodes", settings.decode_nodes);
  return value.entries().size() == 1 ? value["name"] : value;
}

}  // namespace paceline
