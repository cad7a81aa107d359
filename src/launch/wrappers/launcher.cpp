#include "launch/wrappers/launcher.h"

#include <algorithm>

#include "agent/expansion.h"
#include "base/text.h"

namespace paceline::launch {
namespace {

using Kind = LauncherSettings::Kind;
using Words = std::vector<Text>;

Text on_node(std::string text) { return {Text::Kind::kExpand, std::move(text)}; }

bool is_torchrun(Kind kind) {
  return kind == Kind::kTorchrun || kind == Kind::kMegatron || kind == Kind::kTorchTitan;
}

bool starts_on_one_node(Kind kind) { return kind == Kind::kMpirun || kind == Kind::kSrun; }

Words usual_command(Kind kind, int nodes) {
  const Text master = on_node("--master_addr=${MASTER_ADDR}");
  const Text port = on_node("--master_port=${MASTER_PORT}");
  const Text node = on_node("--node_rank=${NODE_RANK}");
  if (is_torchrun(kind)) {
    return {"torchrun",
            on_node("--nnodes=${NNODES}"),
            on_node("--nproc_per_node=${NPROC_PER_NODE}"),
            node,
            master,
            port};
  }
  // Given a host file, DeepSpeed tries ssh even for one node.
  if (kind == Kind::kDeepSpeed && nodes == 1)
    return {"deepspeed", on_node("--num_gpus=${NPROC_PER_NODE}"), port};
  if (kind == Kind::kDeepSpeed)
    return {"deepspeed", on_node("--hostfile=${PACELINE_HOSTFILE}"), master, port, "--no_ssh", node};
  // Open MPI and Hydra both take these.
  if (kind == Kind::kMpirun)
    return {"mpirun", "-n", on_node("${PACELINE_RANKS}"), "-host", on_node("${PACELINE_SLOTS}")};
  if (kind != Kind::kSrun) return {};
  // The agents' own step already holds the nodes.
  return {"srun",
          "--overlap",
          "--export=ALL",
          "--kill-on-bad-exit=1",
          "--distribution=block",
          on_node("--nodes=${NNODES}"),
          on_node("--ntasks=${PACELINE_RANKS}"),
          on_node("--ntasks-per-node=${NPROC_PER_NODE}")};
}

/// The first node is a proxy, and by default two in five of the rest do the prefill.
int prefill_nodes(const LauncherSettings& settings, int nodes) {
  if (settings.prefill_nodes) return *settings.prefill_nodes;
  return settings.decode_nodes ? nodes - 1 - *settings.decode_nodes : std::max(1, 2 * (nodes - 1) / 5);
}

Variables framework_variables(const LauncherSettings& settings, const Job& job) {
  const Text per_node = on_node("${NPROC_PER_NODE}");
  const std::string nodes = std::to_string(job.nodes);
  const int prefill = prefill_nodes(settings, job.nodes);
  switch (settings.kind) {
    case Kind::kMpirun: {
      // Open MPI would confine each rank to one core or socket, whichever GPU it uses.
      Variables variables = {{"OMPI_MCA_hwloc_base_binding_policy", "none"},
                             {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
                             {"SLURM_OVERLAP", "1"}};
      if (job.container)
        variables.insert(variables.end(),
                         {{"OMPI_ALLOW_RUN_AS_ROOT", "1"}, {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"}});
      return variables;
    }
    case Kind::kMegatron:
      return {{"TENSOR_MODEL_PARALLEL_SIZE", job.nodes == 1 && job.ranks_per_node > 8 ? Text("8") : per_node},
              {"PIPELINE_MODEL_PARALLEL_SIZE", nodes},
              {"CONTEXT_PARALLEL_SIZE", "1"}};
    case Kind::kTorchTitan:
      return {{"TORCHTITAN_TENSOR_PARALLEL_SIZE", per_node},
              {"TORCHTITAN_PIPELINE_PARALLEL_SIZE", nodes},
              {"TORCHTITAN_FSDP_ENABLED", job.nodes > 1 ? "1" : "0"},
              {"TORCHTITAN_CONTEXT_PARALLEL_SIZE", "1"}};
    case Kind::kPrimus:
      return {{"GPUS_PER_NODE", per_node}};
    case Kind::kVllm:
      return {{"VLLM_TENSOR_PARALLEL_SIZE", per_node},
              {"VLLM_PIPELINE_PARALLEL_SIZE", "1"},
              {"VLLM_DISTRIBUTED_BACKEND", job.nodes > 1 ? "none" : "auto"}};
    case Kind::kSglang:
      return {{"SGLANG_TENSOR_PARALLEL_SIZE", per_node}, {"SGLANG_PIPELINE_PARALLEL_SIZE", "1"}};
    case Kind::kSglangDisaggregated:
      return {{"SGLANG_DISAGG_MODE", "enabled"},
              {"SGLANG_DISAGG_PREFILL_NODES", std::to_string(prefill)},
              {"SGLANG_DISAGG_DECODE_NODES", std::to_string(job.nodes - 1 - prefill)},
              {"SGLANG_DISAGG_TOTAL_NODES", nodes},
              {"SGLANG_TP_SIZE", per_node},
              {"SGLANG_NODE_IPS", on_node("${PACELINE_HOSTS}")},
              {"SGLANG_NODE_RANK", on_node("${NODE_RANK}")}};
    default:
      return {};
  }
}

/// Before the user's own, which may use them or replace them.
void add_defaults(Variables defaults, Variables& variables) {
  std::erase_if(defaults,
                [&](const Variable& each) { return find_variable(variables, each.name) != nullptr; });
  variables.insert(variables.begin(), defaults.begin(), defaults.end());
}

Text as_one_text(const Words& words) {
  std::vector<std::string> parts;
  parts.reserve(words.size());
  for (const Text& word : words)
    parts.push_back(word.kind == Text::Kind::kLiteral ? escape_for_expansion(word.text) : word.text);
  return on_node(join(parts, " "));
}

RankLauncher rank_launcher(Kind kind, Words command) {
  if (is_torchrun(kind)) command.emplace_back("--no_python");
  if (kind == Kind::kDeepSpeed) command.insert(command.end(), {"--no_python", "--no_local_rank"});
  const Step step{.name = kLauncherStep,
                  .scope = starts_on_one_node(kind) ? Scope::kOnce : Scope::kEachNode,
                  .command = std::move(command)};
  if (kind == Kind::kMpirun) return {step, {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"}};
  return {step, {kind == Kind::kSrun ? "SLURM_PROCID" : "RANK"}};
}

std::optional<std::string> split_problem(const LauncherSettings& settings, int nodes) {
  if (nodes < 3) return "sglang-disagg needs at least 3 nodes: a proxy, a prefill node and a decode node";
  const int prefill = prefill_nodes(settings, nodes);
  const int decode = nodes - 1 - prefill;
  if (prefill >= 1 && decode >= 1 && decode == settings.decode_nodes.value_or(decode)) return std::nullopt;
  return "prefill_nodes, decode_nodes and one proxy must add up to the " + count_of(nodes, "node");
}

}  // namespace

std::vector<Text> launcher_command(const LauncherSettings& settings, int nodes) {
  Words words = usual_command(settings.kind, nodes);
  if (words.empty()) return words;
  if (!settings.program.empty()) {
    words.erase(words.begin());
    words.insert(words.begin(), settings.program.begin(), settings.program.end());
  }
  words.insert(words.end(), settings.args.begin(), settings.args.end());
  return words;
}

std::optional<std::string> launcher_problem(const JobSpec& spec) {
  const LauncherSettings& settings = spec.launcher;
  if (settings.kind == Kind::kDirect) return std::nullopt;
  const std::string& name = name_of(settings.kind);
  const Words command = launcher_command(settings, spec.nodes);
  if (spec.workload == kRaceWorkload && (command.empty() || settings.script))
    return "race is one rank, but this launcher runs its command once on each node";
  if (!command.empty() && !spec.command.empty() && spec.command[0] == usual_command(settings.kind, 1)[0])
    return "the launcher " + name + " is put before the command; leave " + spec.command[0].text +
           " out of that";
  const bool in_container = !spec.image.empty() || spec.dockerfile;
  if (in_container && (settings.kind == Kind::kSrun || (settings.kind == Kind::kMpirun && spec.nodes > 1)))
    return name +
           " cannot start ranks in the containers of other nodes; choose the launcher direct or torchrun";
  const auto would_split = [](const Text& word) {
    return word.kind == Text::Kind::kShell || word.text.find_first_of(" \t\n*?") != std::string::npos;
  };
  if (settings.script && std::ranges::any_of(command, would_split))
    return "a script splits $PACELINE_RUNNER into words, so the launcher's args must be plain words";
  return settings.kind == Kind::kSglangDisaggregated ? split_problem(settings, spec.nodes) : std::nullopt;
}

Job with_launcher(Job job, const LauncherSettings& settings) {
  if (settings.kind == Kind::kDirect) return job;
  add_defaults(framework_variables(settings, job), job.env);
  // torchrun and DeepSpeed would have done this themselves.
  if (job.main.command.at(0).text.ends_with(".py"))
    job.main.command.insert(job.main.command.begin(), {"python3", "-u"});
  Words command = launcher_command(settings, job.nodes);
  if (!command.empty() && !settings.script) {
    job.launcher = rank_launcher(settings.kind, std::move(command));
    return job;
  }
  job.main.scope = starts_on_one_node(settings.kind) ? Scope::kOnce : Scope::kEachNode;
  add_defaults({{"PACELINE_RUNNER", as_one_text(command)}}, job.env);
  if (settings.kind == Kind::kSglangDisaggregated) {
    job.roles.assign(static_cast<std::size_t>(job.nodes), "decode");
    job.roles[0] = "proxy";
    std::fill_n(job.roles.begin() + 1, prefill_nodes(settings, job.nodes), "prefill");
  }
  return job;
}

}  // namespace paceline::launch
