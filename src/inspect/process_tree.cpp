#include "inspect/process_tree.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace paceline::inspect {
namespace {

/// RankVariables names what one kind of launcher sets.
struct RankVariables {
  Claim::By by;
  const char* rank;
  const char* world_size;
  const char* local_rank;
  const char* local_size;
  /// Some launchers do not tell the job's size. With the others, a rank without it is a leftover: a batch
  /// script has SLURM_PROCID, and is no task.
  bool needs_size = true;
};

/// Where a process is the first to have the variables of several, the earlier one counts.
constexpr std::array kRankVariables = {
    RankVariables{Claim::By::kLauncher, "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
    RankVariables{Claim::By::kLauncher, "HOROVOD_RANK", "HOROVOD_SIZE", "HOROVOD_LOCAL_RANK",
                  "HOROVOD_LOCAL_SIZE"},
    RankVariables{Claim::By::kMpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                  "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    RankVariables{Claim::By::kMpi, "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_RANK",
                  "MV2_COMM_WORLD_LOCAL_SIZE"},
    RankVariables{Claim::By::kSrun, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", ""},
    RankVariables{Claim::By::kMpi, "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
    RankVariables{Claim::By::kMpi, "PALS_RANKID", "PMI_SIZE", "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE", false},
    RankVariables{Claim::By::kMpi, "PMIX_RANK", "", "", "", false},
    RankVariables{Claim::By::kFirstRank, "LOCAL_RANK", "WORLD_SIZE", "LOCAL_RANK", ""}};

constexpr const char* kTorchrunVariable = "TORCHELASTIC_RUN_ID";

const std::string& launchers_variables() {
  static const std::string names = [] {
    std::string all = std::string(kTorchrunVariable) + " NODE_RANK MASTER_PORT PMIX_NAMESPACE SLURM_GTIDS";
    for (const RankVariables& each : kRankVariables) {
      for (const char* name : {each.rank, each.world_size, each.local_rank, each.local_size}) {
        if (*name != '\0') all.append(" ").append(name);
      }
    }
    return all;
  }();
  return names;
}

// The kernel cuts a name at 15 bytes. A script has its own name, and is known by its interpreter.
constexpr std::string_view kShellNames = "sh bash dash ash zsh ksh csh tcsh fish";
constexpr std::string_view kWrapperNames =
    "time timeout env nohup setsid sudo su runuser flock stdbuf xargs numactl taskset uv poetry pixi conda "
    "mamba micromamba tini docker-init dumb-init catatonit apptainer singularity starter starter-suid enroot "
    "nsys nsys-launcher ncu rocprof rocprofv3 perf strace ltrace gdb py-spy paceline";
constexpr std::string_view kLauncherNames =
    "torchrun pt_elastic deepspeed accelerate horovodrun mpirun mpiexec mpirun.openmpi mpiexec.openmpi "
    "mpirun.mpich mpiexec.mpich mpiexec.hydra hydra_pmi_proxy orterun orted prterun prted prte palsd srun "
    "salloc "
    "slurmstepd sshd ssh docker podman conmon containerd-shim paceline-agent";
constexpr std::string_view kBystanderNames = "tee nsys-tee paceline-teleme";

constexpr int kMostRanks = 1 << 24;

}  // namespace

ProcessTree::ProcessTree() {
  for (const pid_t pid : all_processes()) {
    if (auto usage = usage_of(pid)) nodes_.emplace(pid, Node{.usage = std::move(*usage)});
  }
  for (auto& [pid, node] : nodes_) {
    // A pid may have been used again while /proc was read, which must not close a circle.
    if (!has(node.usage.parent) || usage(node.usage.parent).start_time > node.usage.start_time) {
      node.usage.parent = 0;
    } else {
      nodes_.at(node.usage.parent).children.push_back(pid);
    }
  }
  for (auto& entry : nodes_)
    std::ranges::stable_sort(entry.second.children, {}, [&](int child) { return usage(child).start_time; });
}

bool ProcessTree::is_at_or_below(int pid, int ancestor) const {
  while (pid != 0 && pid != ancestor) pid = parent(pid);
  return pid != 0;
}

Role ProcessTree::role(int pid) const {
  const std::string& name = usage(pid).name;
  if (usage(pid).is_zombie || is_among(name, kBystanderNames)) return Role::kBystander;
  // The payload's programs may run through its loader.
  if (name == "ld.so" &&
      contains_any(read_system_file(process_path(pid, "cmdline")), {"/paceline-telemetry"}))
    return Role::kBystander;
  if (name == "pt_data_worker") return Role::kHelper;
  if (is_among(name, kLauncherNames)) return Role::kLauncher;
  std::error_code forbidden;
  const std::string program = fs::read_symlink(process_path(pid, "exe"), forbidden).filename();
  const bool wraps =
      is_among(name, kWrapperNames) || is_among(name, kShellNames) || is_among(program, kShellNames);
  return wraps ? Role::kWrapper : Role::kProgram;
}

bool ProcessTree::communicates(int pid) {
  std::optional<bool>& known = nodes_.at(pid).communicates;
  if (!known) {
    known = std::ranges::any_of(thread_names_of(pid), [](const std::string& name) {
      return name.starts_with("pt_nccl") || name.starts_with("pt_gloo") || name.starts_with("gloo_") ||
             name.starts_with("NCCL ");
    });
  }
  return *known;
}

std::string ProcessTree::variable(int pid, const std::string& name) {
  if (!has(pid)) return "";
  std::optional<Environment>& variables = nodes_.at(pid).variables;
  if (!variables) variables = variables_of(pid, launchers_variables());
  const auto found = variables->find(name);
  return found == variables->end() ? "" : found->second;
}

std::optional<int> ProcessTree::number(int pid, const std::string& name) {
  const auto parsed = parse_integer(trim(variable(pid, name)));
  return parsed && *parsed >= 0 && *parsed <= kMostRanks ? std::optional(static_cast<int>(*parsed))
                                                         : std::nullopt;
}

std::optional<Claim> ProcessTree::new_claim(int pid) {
  const auto is_new = [&](const char* name) { return variable(pid, name) != variable(parent(pid), name); };
  const bool is_torchruns = !variable(pid, kTorchrunVariable).empty() && is_new(kTorchrunVariable);
  std::optional<Claim> found;
  for (const RankVariables& names : kRankVariables) {
    const std::optional<int> rank = number(pid, names.rank);
    const int size = number(pid, names.world_size).value_or(0);
    if (!rank || ((names.needs_size || size > 0) && *rank >= size)) continue;
    if (!is_new(names.rank) && !is_new(names.world_size) && !is_torchruns) continue;
    // Kubeflow gives a pod its node's number as RANK, which the ranks that Lightning starts there inherit.
    if (names.by == Claim::By::kLauncher && !is_torchruns && !is_new(names.rank) &&
        is_new(names.local_rank) && number(pid, names.local_rank) > 0)
      continue;
    if (names.by == Claim::By::kFirstRank && (found || *rank == 0)) continue;
    // A batch script that exports RANK=$SLURM_PROCID hands the same 0 to all its tasks.
    if (!found || (found->rank == 0 && *rank != 0 && !is_torchruns))
      found = {names.by, *rank, size, number(pid, names.local_rank),
               number(pid, names.local_size).value_or(0)};
  }
  if (!found || is_torchruns) return found;

  // A wrapper or a rank may restate its place in other variables, which its children then are the first to
  // have.
  const std::optional<Claim> inherited = claim(parent(pid));
  const bool is_same_job =
      inherited && (inherited->world_size == found->world_size || found->world_size == 0);
  if (found->by == Claim::By::kFirstRank) return is_same_job ? std::nullopt : found;
  if (is_same_job && inherited->rank == found->rank && inherited->by != found->by &&
      found->by == Claim::By::kLauncher)
    return std::nullopt;
  for (int above = parent(pid); above != 0; above = parent(above)) {
    if (communicates(above) && !communicates(pid)) return std::nullopt;
    if (role(above) == Role::kLauncher) break;
  }
  return found;
}

bool ProcessTree::begins_claim(int pid) {
  Node& node = nodes_.at(pid);
  if (!std::exchange(node.is_placed, true) && role(pid) != Role::kHelper && role(pid) != Role::kBystander)
    node.own_claim = new_claim(pid);
  return node.own_claim.has_value();
}

std::optional<Claim> ProcessTree::claim(int pid) {
  for (; has(pid); pid = parent(pid)) {
    if (begins_claim(pid)) return nodes_.at(pid).own_claim;
  }
  return std::nullopt;
}

}  // namespace paceline::inspect
