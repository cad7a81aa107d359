#include "launch/survey.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "agent/containers/payload.h"
#include "agent/node/hardware.h"
#include "base/errors.h"
#include "base/gpu_libraries.h"
#include "base/process.h"
#include "base/shared_library.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "experiment/settings/launcher_settings.h"
#include "launch/backends/slurm/nodes.h"
#include "telemetry/libraries.h"

namespace paceline::launch {
namespace {

using Words = std::vector<std::string>;

/// The capability is available when one of `programs` is on the PATH.
Capability program_capability(const char* group, const char* name, const Words& programs,
                              const std::string& use) {
  for (const std::string& program : programs) {
    if (const auto path = find_program(program)) return {group, name, true, *path};
  }
  return {group, name, false, "no " + join(programs, " or ") + " on the PATH; for " + use};
}

/// A client is no use without its daemon, or the right to talk to that.
Capability runtime_capability(const char* name, const char* version_field, bool offline) {
  constexpr double kPatienceSeconds = 20;
  Capability item = program_capability("containers", name, {name}, "`image:` and `paceline build`");
  if (!item.available || offline) return item;
  const Captured answer =
      run_captured({.arguments = {item.detail, "info", "--format", version_field}}, kPatienceSeconds);
  item.available = answer.status.ok() && !trim(answer.out).empty();
  const std::string said(trim(split(trim(item.available ? answer.out : answer.err), '\n').front()));
  item.detail = item.available
                    ? "version " + said
                    : "installed, but it fails: " + (answer.timed_out ? "no answer" : shortened(said, 160));
  return item;
}

Capability library_capability(const char* name, const Words& files, const char* use) {
  try {
    return {"libraries", name, true, SharedLibrary(files).name()};
  } catch (const RunError&) {
    return {"libraries", name, false, std::string("not on the library path; for ") + use};
  }
}

Capability gpu_library_capability(const char* name, Hardware hardware, Library library) {
  try {
    return {"libraries", name, true, load_library(hardware, library).name()};
  } catch (const RunError&) {
    return {"libraries", name, false,
            std::string("not on the library path or in a wheel of python3; for race on ") +
                (hardware == Hardware::kAmd ? "AMD" : "NVIDIA") + " GPUs"};
  }
}

Capability payload_capability() {
  try {
    return {"paceline", "kit", true, agent::payload_folder()};
  } catch (const std::exception& error) {
    return {"paceline", "kit", false, error.what()};
  }
}

Capability gpu_capability() {
  const agent::Gpus gpus = agent::find_gpus(current_environment());
  if (gpus.vendor.empty())
    return {"hardware", "gpus", false, "no AMD or NVIDIA device; race runs on the CPU"};
  const std::set<std::string> models(gpus.models.begin(), gpus.models.end());
  const std::string found = gpus.vendor + " " + join({models.begin(), models.end()}, ", ");
  if (gpus.vendor == "amd" && access("/dev/kfd", R_OK | W_OK) != 0)
    return {"hardware", "gpus", false,
            found + ", but you may not open /dev/kfd; join the group that owns it"};
  return {"hardware", "gpus", gpus.count > 0, std::to_string(gpus.count) + " usable: " + found};
}

Capability rdma_capability() {
  Words active;
  const std::vector<fs::path> cards = folder_entries("/sys/class/infiniband");
  for (const fs::path& card : cards) {
    if (read_system_file(card / "ports/1/state").find("ACTIVE") != std::string::npos)
      active.push_back(card.filename());
  }
  if (!active.empty()) return {"hardware", "rdma", true, join(active, ", ")};
  return {"hardware", "rdma", false,
          cards.empty() ? "no InfiniBand or RoCE device" : "no device has an active port"};
}

Capability locked_memory_capability() {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY) return {"hardware", "locked memory", true, "unlimited"};
  return {"hardware", "locked memory", false,
          "limited to " + format_bytes(static_cast<double>(limit.rlim_cur)) +
              "; RDMA needs `ulimit -l unlimited`"};
}

Capability shared_memory_capability() {
  constexpr std::uintmax_t kEnough = 1024 * kMebibyte;
  std::error_code absent;
  const std::uintmax_t free = fs::space("/dev/shm", absent).available;
  if (absent) return {"hardware", "shared memory", false, "there is no /dev/shm"};
  return {"hardware", "shared memory", free >= kEnough,
          format_bytes(static_cast<double>(free)) + " free in /dev/shm" +
              (free >= kEnough ? "" : "; NCCL and data loaders may need more")};
}

Capability perf_capability() {
  Capability item = program_capability("profilers", "perf", {"perf"}, "`tools: [perf]`");
  const auto level = parse_integer(trim(read_system_file("/proc/sys/kernel/perf_event_paranoid")));
  if (item.available && geteuid() != 0 && level > 2)
    return {item.group, item.name, false, "installed, but kernel.perf_event_paranoid is above 2"};
  return item;
}

/// Adds one line for each program in the table of launchers.
void add_launchers(std::vector<Capability>& found) {
  for (const Launcher& first : launchers()) {
    const std::string program = first.program();
    Words users;
    for (const Launcher& launcher : launchers()) {
      if (launcher.program() == program) users.push_back(launcher.name);
    }
    if (program.empty() || users.front() != first.name) continue;
    const std::string use = users.size() == 1
                                ? "`launcher: " + first.name + "`"
                                : join({users.begin(), users.end() - 1}, ", ") + " and " + users.back();
    found.push_back(program_capability("launchers", program.c_str(), {program}, use));
  }
}

/// A missing client counts as one that fails.
Captured ask_slurm(std::vector<std::string> words, double seconds) {
  if (!find_program(words[0])) return {.status = {.code = 127}};
  return run_captured({.arguments = std::move(words)}, seconds);
}

}  // namespace

std::vector<Capability> survey_machine(bool offline) {
  using enum Hardware;
  using enum Library;
  std::vector<Capability> found = {
      payload_capability(),
      gpu_capability(),
      rdma_capability(),
      locked_memory_capability(),
      shared_memory_capability(),
      runtime_capability("docker", "{{.ServerVersion}}", offline),
      runtime_capability("podman", "{{.Version.Version}}", offline),
      program_capability("containers", "apptainer", {"apptainer", "singularity"}, "`runtime: apptainer`"),
      program_capability("containers", "pyxis", {"enroot"}, "`runtime: pyxis`, on the nodes"),
      program_capability("targets", "slurm", {"sbatch"}, "`target: slurm`"),
      program_capability("targets", "kubernetes", {"kubectl"}, "`target: kubernetes`"),
      program_capability("targets", "ssh", {"ssh"}, "`target: ssh`")};
  add_launchers(found);
  found.insert(
      found.end(),
      {program_capability("profilers", "rocprofv3", {"rocprofv3", "rocprof"}, "the rocprofv3 presets"),
       program_capability("profilers", "nsys", {"nsys"}, "`tools: [nsys]`"), perf_capability(),
       gpu_library_capability("cuda", kNvidia, kRuntime),
       gpu_library_capability("nccl", kNvidia, kCollectives), gpu_library_capability("hip", kAmd, kRuntime),
       gpu_library_capability("rccl", kAmd, kCollectives),
       library_capability("mpi", {"libmpi.so.40", "libmpich.so.12", "libmpi.so.12"}, "race over MPI"),
       library_capability("nvml", {"libnvidia-ml.so.1"}, "power and memory of NVIDIA GPUs"),
       library_capability("amd-smi", trace::telemetry::amd_smi_names(), "power and memory of AMD GPUs"),
       library_capability("rocm-smi", trace::telemetry::rocm_smi_names(),
                          "the same, where amd-smi is missing")});
  return found;
}

std::optional<int> slurm_gpus_per_node(const std::vector<std::string>& partitions) {
  constexpr double kPatienceSeconds = 120;
  // Its lines are such as "main* gpu:mi300:8(S:0-1),nic:2", where the asterisk marks the default partition.
  const Captured answer = ask_slurm({"sinfo", "--noheader", "--format=%P %G"}, kPatienceSeconds);
  std::optional<int> fewest;
  for (const std::string_view line : split(answer.out, '\n')) {
    const std::string_view name = line.substr(0, line.find(' '));
    const bool is_wanted = partitions.empty()
                               ? name.ends_with('*')
                               : std::ranges::count(partitions, name.substr(0, name.find('*'))) > 0;
    if (!is_wanted) continue;
    const int gpus = slurm::gpus_in(trim(line.substr(name.size())));
    if (fewest.value_or(0) == 0 || (gpus > 0 && gpus < *fewest)) fewest = gpus;
  }
  return fewest;
}

std::optional<std::string> list_slurm_nodes(double seconds) {
  const Captured answer = ask_slurm({"sinfo", "--noheader", "-o", "%P|%t|%u|%N"}, seconds);
  return answer.status.ok() ? std::optional(answer.out) : std::nullopt;
}

std::string list_slurm_jobs(double seconds) {
  const Captured answer =
      ask_slurm({"squeue", "--states=running,pending", "--noheader", "-o", "%P|%T|%N|%u"}, seconds);
  return answer.status.ok() ? answer.out : "";
}

bool slurm_confines_tasks(double seconds) {
  const Captured answer = ask_slurm({"scontrol", "show", "config"}, seconds);
  return contains_any(labelled_value(answer.out, "TaskPlugin "), {"cgroup"});
}

bool slurm_counts_gpus(double seconds) {
  const Captured answer = ask_slurm({"scontrol", "show", "config"}, seconds);
  return !answer.status.ok() || std::ranges::any_of(split(answer.out, '\n'), [](std::string_view line) {
    return line.find("GresTypes") != std::string_view::npos && line.find("gpu") != std::string_view::npos;
  });
}

bool slurm_has_pyxis(double seconds) {
  return ask_slurm({"srun", "--help"}, seconds).out.find("--container-image") != std::string::npos;
}

bool slurm_lacks_pyxis(double seconds) {
  const Captured answer = ask_slurm({"srun", "--container-image=none", "--version"}, seconds);
  return answer.err.find("unrecognized option") != std::string::npos;
}

}  // namespace paceline::launch
