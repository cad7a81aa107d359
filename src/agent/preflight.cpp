#include "agent/preflight.h"

#include "agent/node/gpus.h"
#include "agent/node/system_files.h"
#include "base/process.h"
#include "base/text.h"

namespace paceline::launch {
namespace {

constexpr double kToolSeconds = 60;

/// AMD's driver lists each process that has opened it. Monitors do that too, but hold no GPU memory.
std::vector<std::string> amd_gpu_users(const fs::path& root) {
  std::vector<std::string> users;
  for (const fs::path& process : folder_entries(root / "sys/class/kfd/kfd/proc")) {
    for (const fs::path& file : folder_entries(process)) {
      if (!file.filename().string().starts_with("vram_")) continue;
      if (parse_integer(trim(read_system_file(file))).value_or(0) == 0) continue;
      users.push_back(process.filename());
      break;
    }
  }
  return users;
}

}  // namespace

std::string find_node_fault(int gpus_wanted, bool must_be_idle, const fs::path& root) {
  const int gpus = find_gpus(current_environment(), root).count;
  if (gpus < gpus_wanted) return "has " + std::to_string(gpus) + " of " + count_of(gpus_wanted, "GPU");
  if (!must_be_idle) return "";

  std::vector<std::string> users = amd_gpu_users(root);
  if (const auto tool = find_program("nvidia-smi", environment_variable("PATH").value_or("/usr/bin"))) {
    const Captured answer = run_captured(
        {.arguments = {*tool, "--query-compute-apps=pid", "--format=csv,noheader"}}, kToolSeconds);
    // The tool is often installed on nodes that have no GPU.
    if (!answer.status.ok() && gpus > 0) return "has GPUs that do not answer nvidia-smi";
    for (const std::string_view line : split(answer.out, '\n')) {
      if (parse_integer(trim(line))) users.emplace_back(trim(line));
    }
  }
  return users.empty() ? "" : "has leftover processes on its GPUs (" + join(users, ", ") + ")";
}

}  // namespace paceline::launch
