#include "agent/node/hardware.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "base/lists.h"
#include "base/secrets.h"
#include "base/text.h"

namespace paceline::agent {
namespace {

/// 90402 is gfx942 and 90010 is gfx90a: the last two pairs of digits become one hex digit each.
std::string gfx_name(std::int64_t version) {
  constexpr std::string_view kHex = "0123456789abcdef";
  return "gfx" + std::to_string(version / 10000) + kHex[version / 100 % 100 % 16] + kHex[version % 100 % 16];
}

Gpus amd_gpus(const fs::path& root) {
  Gpus gpus;
  std::vector<fs::path> nodes = folder_entries(root / "sys/class/kfd/kfd/topology/nodes");
  std::ranges::sort(nodes, {}, [](const fs::path& node) { return parse_integer(node.filename().string()); });
  for (const fs::path& node : nodes) {
    const std::string properties = read_system_file(node / "properties");
    if (parse_integer(labelled_value(properties, "simd_count ")).value_or(0) == 0) continue;
    // A container sees all of the host's topology, but only the devices that it was given.
    const fs::path device =
        root / "dev/dri" / ("renderD" + std::string(labelled_value(properties, "drm_render_minor ")));
    if (access(device.c_str(), F_OK) != 0 || is_withheld(device)) continue;
    gpus.render_devices.push_back(device.filename());
    gpus.models.push_back(
        gfx_name(parse_integer(labelled_value(properties, "gfx_target_version ")).value_or(0)));
  }
  gpus.count = static_cast<int>(gpus.models.size());
  if (gpus.count > 0) gpus.vendor = "amd";
  return gpus;
}

Gpus nvidia_gpus(const fs::path& root) {
  Gpus gpus;
  if (access((root / "dev/nvidiactl").c_str(), F_OK) != 0) return gpus;
  for (const fs::path& device : folder_entries(root / "dev")) {
    const std::string name = device.filename();
    constexpr std::string_view kPrefix = "nvidia";
    if (name.starts_with(kPrefix) && parse_integer(name.substr(kPrefix.size())).value_or(-1) >= 0) {
      gpus.vendor = "nvidia";
      gpus.count += is_withheld(device) ? 0 : 1;
    }
  }
  return gpus;
}

std::vector<std::string> nvidia_models(const fs::path& root) {
  return mapped(folder_entries(root / "proc/driver/nvidia/gpus"), [](const fs::path& gpu) {
    return std::string(labelled_value(read_system_file(gpu / "information"), "Model:"));
  });
}

/// The runtimes stop reading such a list at the first item that names no device.
int listed_devices(std::string_view list) {
  int count = 0;
  for (const std::string_view item : split(list, ',')) {
    const std::string_view id = trim(item);
    if (parse_integer(id).value_or(-1) < 0 && !id.starts_with("GPU-") && !id.starts_with("MIG-")) break;
    ++count;
  }
  return count;
}

std::vector<std::int64_t> amd_readings(const fs::path& root, const char* name) {
  std::vector<std::int64_t> readings;
  for (const fs::path& card : folder_entries(root / "sys/class/drm")) {
    if (!card.filename().string().starts_with("renderD")) continue;
    if (const auto number = parse_integer(trim(read_system_file(card / "device" / name))))
      readings.push_back(*number);
  }
  return readings;
}

Value content_of(const fs::path& path) { return null_if_empty(trim(read_system_file(path))); }

Value tuning_variables(const Environment& variables) {
  std::vector<std::string_view> prefixes = split(
#include "data/tuning_variables.txt.inc"
      , '\n');
  std::erase_if(prefixes, [](std::string_view line) { return line.empty() || line.starts_with('#'); });
  Value::Map chosen;
  for (const auto& variable : variables) {
    const auto matches = [&](std::string_view prefix) { return variable.first.starts_with(prefix); };
    if (std::ranges::any_of(prefixes, matches) && !is_secret_name(variable.first)) {
      chosen.push_back({variable.first, variable.second});
    }
  }
  return Value::map(std::move(chosen));
}

Value network_cards(const fs::path& root) {
  Value cards = Value::list();
  for (const fs::path& card : folder_entries(root / "sys/class/infiniband")) {
    cards.push(Value::map({{"name", card.filename().string()},
                           {"firmware", content_of(card / "fw_ver")},
                           {"state", content_of(card / "ports/1/state")},
                           {"rate", content_of(card / "ports/1/rate")}}));
  }
  return cards;
}

Value system_name(const fs::path& root) {
  std::string name(labelled_value(read_system_file(root / "etc/os-release"), "PRETTY_NAME="));
  std::erase(name, '"');
  return null_if_empty(name);
}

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

/// Leaves out the models of NVIDIA's GPUs, for which their driver must be asked.
Gpus count_gpus(const Environment& variables, const fs::path& root) {
  Gpus gpus = nvidia_gpus(root);
  if (gpus.count == 0) {
    if (Gpus amd = amd_gpus(root); amd.count > 0 || gpus.vendor.empty()) gpus = std::move(amd);
  }
  // With no driver to ask, a scheduler's list is all that there is to go by.
  std::optional<int> usable = gpus.vendor.empty() ? std::nullopt : std::optional(gpus.count);
  for (const std::string_view name :
       {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"}) {
    const auto list = variables.find(std::string(name));
    if (list == variables.end() || (gpus.vendor == "nvidia" && !name.starts_with("CUDA"))) continue;
    // MIG cuts one GPU into as many as seven devices, which have no /dev/nvidiaN of their own.
    if (gpus.count > 0 && list->second.find("MIG-") != std::string::npos) usable.reset();
    usable = std::min(usable.value_or(listed_devices(list->second)), listed_devices(list->second));
  }
  gpus.count = usable.value_or(0);
  return gpus;
}

}  // namespace

bool has_gpu_to_use(const Environment& variables, const fs::path& root) {
  const Gpus gpus = count_gpus(variables, root);
  return !gpus.vendor.empty() && gpus.count > 0;
}

Gpus find_gpus(const Environment& variables, const fs::path& root) {
  Gpus gpus = count_gpus(variables, root);
  if (gpus.vendor == "nvidia") gpus.models = nvidia_models(root);
  return gpus;
}

std::optional<std::int64_t> vram_used_mib(const fs::path& root) {
  const auto bytes = amd_readings(root, "mem_info_vram_used");
  if (bytes.empty()) return std::nullopt;
  return std::accumulate(bytes.begin(), bytes.end(), std::int64_t{0}) / static_cast<std::int64_t>(kMebibyte);
}

std::optional<std::int64_t> busiest_gpu_percent(const fs::path& root) {
  const auto percents = amd_readings(root, "gpu_busy_percent");
  if (percents.empty()) return std::nullopt;
  return std::ranges::max(percents);
}

Value environment_snapshot(const Environment& variables, const fs::path& root) {
  utsname kernel{};
  uname(&kernel);
  const Gpus gpus = find_gpus(variables, root);
  const auto rocm_path = variables.find("ROCM_PATH");
  const fs::path rocm = rocm_path == variables.end() ? root / "opt/rocm" : fs::path(rocm_path->second);
  const bool in_container = access((root / ".dockerenv").c_str(), F_OK) == 0 ||
                            access((root / "run/.containerenv").c_str(), F_OK) == 0;
  return Value::map({{"system", system_name(root)},
                     {"kernel_release", kernel.release},
                     {"kernel_version", kernel.version},
                     {"machine", kernel.machine},
                     {"in_container", in_container},
                     {"gpu_vendor", null_if_empty(gpus.vendor)},
                     {"gpu_count", gpus.count},
                     {"gpu_models", gpus.models},
                     {"gpu_driver", content_of(root / "sys/module" /
                                               (gpus.vendor == "amd" ? "amdgpu" : "nvidia") / "version")},
                     {"rocm_version", content_of(rocm / ".info/version")},
                     {"network_cards", network_cards(root)},
                     {"variables", tuning_variables(variables)}});
}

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

}  // namespace paceline::agent
