#include "rendezvous/placement.h"

#include <algorithm>
#include <array>

#include "base/errors.h"
#include "base/host_ranges.h"
#include "base/text.h"
#include "base/unicode.h"
#include "job/workload_report.h"

namespace paceline::rendezvous {
namespace {

constexpr int kMaxRanks = 1 << 20;
constexpr int kTorchDefaultPort = 29500;

/// Dialect names one launcher's variables.
struct Dialect {
  Launcher launcher;
  const char* rank;
  const char* ranks;
  const char* local_rank;
  const char* local_ranks;
};

/// Innermost first: torchrun may run under mpirun, and both under Slurm. A batch script has SLURM_PROCID
/// but no step.
constexpr std::array kDialects = {
    Dialect{Launcher::kTorch, "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
    Dialect{Launcher::kOpenMpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
            "OMPI_COMM_WORLD_LOCAL_SIZE"},
    Dialect{Launcher::kHydra, "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
    Dialect{Launcher::kSlurm, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", ""}};

/// Empty when the variable is not set.
std::string text_in(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found == environment.end() ? "" : std::string(trim(found->second));
}

/// Refuses a number that makes no sense.
std::optional<int> number_in(const Environment& environment, const std::string& name, int least, int most) {
  const std::string text = text_in(environment, name);
  if (text.empty()) return std::nullopt;
  const auto number = parse_integer(text);
  if (!number || *number < least || *number > most) {
    throw InputError(name + " is \"" + shortened(printable(text), 60) + "\", but must be a number from " +
                     std::to_string(least) + " to " + std::to_string(most));
  }
  return static_cast<int>(*number);
}

void find_store(const Environment& environment, Placement& placement) {
  placement.store_host = text_in(environment, "MASTER_ADDR");
  placement.store_port = kTorchDefaultPort;
  placement.agent_store = lowercase(text_in(environment, "TORCHELASTIC_USE_AGENT_STORE")) == "true";
  if (placement.launcher == Launcher::kSlurm) {
    // Steps may share a node. The range lies below the ports that Linux hands out by itself.
    const std::int64_t job = parse_integer(text_in(environment, "SLURM_JOB_ID")).value_or(0) % 10'000;
    const std::int64_t step = parse_integer(text_in(environment, "SLURM_STEP_ID")).value_or(0) % 10'000;
    placement.store_port = 20'000 + static_cast<int>(std::abs(job * 97 + step) % 9'000);
    const std::string nodes = text_in(environment, "SLURM_STEP_NODELIST");
    if (placement.store_host.empty() && !placement.on_one_node() && !nodes.empty()) {
      placement.store_host = expand_hosts(nodes).at(0);
    }
  }
  placement.store_port = number_in(environment, "MASTER_PORT", 1, 65535).value_or(placement.store_port);

  const bool has_mpi = placement.launcher == Launcher::kOpenMpi || placement.launcher == Launcher::kHydra;
  if (!placement.store_host.empty() || has_mpi) return;
  if (!placement.on_one_node() && placement.ranks > 1) {
    throw InputError("set MASTER_ADDR to the address of rank 0's machine, so that the ranks can meet");
  }
  placement.store_host = "127.0.0.1";
}

}  // namespace

Placement find_placement(const Environment& environment) {
  const auto has = [&](const char* name) { return !text_in(environment, name).empty(); };
  const auto* dialect = std::ranges::find_if(kDialects, [&](const Dialect& each) {
    // srun's own PMI lacks Hydra's local variables.
    const bool is_sruns =
        each.launcher == Launcher::kHydra && !has(each.local_rank) && has("SLURM_STEP_NUM_TASKS");
    return has(each.rank) && has(each.ranks) && !is_sruns;
  });
  if (dialect == kDialects.end()) {
    throw InputError(
        "race is one rank of a distributed job, and no launcher started it. Any of these will do:\n"
        "  paceline run --ranks 4 -- paceline race\n"
        "  mpirun -n 4 paceline race\n"
        "  torchrun --standalone --nproc_per_node=4 --no-python paceline race\n"
        "  srun -n 4 paceline race");
  }

  Placement placement{.launcher = dialect->launcher};
  placement.ranks = *number_in(environment, dialect->ranks, 1, kMaxRanks);
  placement.rank = *number_in(environment, dialect->rank, 0, placement.ranks - 1);
  placement.local_rank = number_in(environment, dialect->local_rank, 0, kMaxRanks).value_or(0);
  placement.local_ranks = number_in(environment, dialect->local_ranks, 1, kMaxRanks);
  if (placement.launcher == Launcher::kSlurm && text_in(environment, "SLURM_STEP_NUM_NODES") == "1") {
    placement.local_ranks = placement.ranks;
  }
  find_store(environment, placement);
  placement.key_prefix = "/paceline-race/" + text_in(environment, "TORCHELASTIC_RESTART_COUNT") + "/" +
                         text_in(environment, kTrialSeedVariable) + "/";
  return placement;
}

}  // namespace paceline::rendezvous
