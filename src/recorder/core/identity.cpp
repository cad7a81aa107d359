#include "recorder/core/identity.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <cstdlib>
#include <limits>

#include "recorder/core/clock.h"
#include "recorder/core/system.h"

namespace paceline::recorder {
namespace {

struct RankVariables {
  const char* rank;
  const char* size;
  bool is_of_mpi = false;
};

/// The innermost launcher first: torchrun is often started by srun or mpirun.
constexpr RankVariables kLaunchers[] = {{"RANK", "WORLD_SIZE"},
                                        {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", true},
                                        {"PMI_RANK", "PMI_SIZE", true},
                                        {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", true},
                                        {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}};

Announced first_announced(bool only_mpi) {
  for (const RankVariables& launcher : kLaunchers) {
    if (only_mpi && !launcher.is_of_mpi) continue;
    const std::int64_t rank = number_variable(launcher.rank, -1);
    const std::int64_t size = number_variable(launcher.size, 0);
    if (rank >= 0 && rank < size && size <= std::numeric_limits<std::int32_t>::max())
      return {static_cast<std::int32_t>(rank), static_cast<std::int32_t>(size)};
  }
  return {};
}

std::uint64_t pid_namespace() {
  constexpr std::string_view kPrefix = "pid:[";
  char link[64] = {};
  if (readlink("/proc/self/ns/pid", link, sizeof(link) - 1) < 0) return 0;
  return leading_number(link + kPrefix.size(), 0);
}

}  // namespace

Announced announced_by_mpirun() { return first_announced(/*only_mpi=*/true); }

void name_process(Header& header) {
  utsname system = {};
  uname(&system);
  copy_text(header.host, system.nodename);
  header.pid = getpid();
}

Header describe_process() {
  choose_clock();
  Header header = {.version = kFormatVersion, .flags = use_counter ? kCounterTicks : 0U};
  header.first = anchor_now();
  name_process(header);
  const Announced announced = first_announced(/*only_mpi=*/false);
  header.world_rank = announced.rank;
  header.world_size = announced.size;
  header.pid_namespace = pid_namespace();
  header.start_time = own_status().start_time;
  if (const char* job = std::getenv("PMIX_NAMESPACE")) header.job = hash_of(job);
  char boot_id[36];
  copy_text(header.boot_id, read_small_file("/proc/sys/kernel/random/boot_id", boot_id));
  copy_text(header.program, program_invocation_short_name);
  return header;
}

}  // namespace paceline::recorder
