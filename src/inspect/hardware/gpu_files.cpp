#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/lists.h"
#include "base/text.h"
#include "inspect/hardware/devices.h"

namespace paceline::inspect {
namespace {

/// A ListedGpu is a GPU with what a list of visible devices may call it.
struct ListedGpu {
  Device device;
  std::string uuid;
};

bool is_given(const fs::path& device_file) {
  return access(device_file.c_str(), F_OK) == 0 && !is_withheld(device_file);
}

std::vector<ListedGpu> list_nvidia_gpus(const fs::path& root) {
  std::vector<ListedGpu> gpus;
  for (const fs::path& folder : folder_entries(root / "proc/driver/nvidia/gpus")) {
    const std::string information = read_system_file(folder / "information");
    const std::string minor(labelled_value(information, "Device Minor:"));
    Device gpu{.address = lowercase(folder.filename().string()),
               .is_in_use = minor.empty() || is_given(root / ("dev/nvidia" + minor))};
    // The driver prints question marks for a GPU that it has not started.
    const std::string_view bios = labelled_value(information, "Video BIOS:");
    if (!bios.empty() && !bios.starts_with('?')) gpu.facts["firmware"] = bios;
    gpus.push_back({std::move(gpu), std::string(labelled_value(information, "GPU UUID:"))});
  }
  return gpus;
}

/// They come in the order of their render devices, as the runtime numbers them.
std::vector<ListedGpu> list_amd_gpus(const fs::path& root) {
  std::vector<ListedGpu> gpus;
  for (const fs::path& render : folder_entries(root / "sys/class/drm")) {
    const fs::path folder = render / "device";
    if (!render.filename().string().starts_with("renderD") ||
        trim(read_system_file(folder / "vendor")) != "0x1002")
      continue;
    std::error_code gone;
    Device gpu{.address = fs::canonical(folder, gone).filename(),
               .is_in_use = is_given(root / "dev/dri" / render.filename())};
    read_fact(folder / "vbios_version", "firmware", gpu);
    gpus.push_back({std::move(gpu), "GPU-" + std::string(trim(read_system_file(folder / "unique_id")))});
  }
  return gpus;
}

/// Applies one list of visible devices. A list that names something else, such as a part of a GPU, cannot
/// tell which GPUs are others', and so changes nothing.
void keep_visible(std::string_view list, std::vector<ListedGpu*>& visible) {
  std::vector<ListedGpu*> chosen;
  for (const std::string& item : comma_items({std::string(list)})) {
    const std::int64_t index = parse_integer(item).value_or(-1);
    const auto named = std::ranges::find_if(visible, [&](const ListedGpu* gpu) {
      return item.starts_with("GPU-") && gpu->uuid.starts_with(item);
    });
    if (index >= 0 && index < std::ssize(visible)) {
      chosen.push_back(visible[static_cast<std::size_t>(index)]);
    } else if (named != visible.end()) {
      chosen.push_back(*named);
    } else {
      return;
    }
  }
  for (ListedGpu* gpu : visible) gpu->device.is_in_use = std::ranges::count(chosen, gpu) > 0;
  visible = std::move(chosen);
}

void read_amd_errors(const fs::path& folder, Device& gpu, Health& health) {
  const std::vector<fs::path> all = folder_entries(folder / "ras");
  auto files = those(all, [](const fs::path& file) { return file.string().ends_with("_err_count"); });
  if (files.empty())
    files = those(all, [](const fs::path& file) { return file.filename().string().starts_with("aca_"); });
  for (const fs::path& file : files) {
    const std::string counts = read_system_file(file);
    const auto uncorrected = parse_integer(labelled_value(counts, "ue:"));
    const auto corrected = parse_integer(labelled_value(counts, "ce:"));
    if (!uncorrected || !corrected) {
      // A sum that lacked a block at first would seem to grow by all of that block's old errors.
      gpu.counters.clear();
      break;
    }
    gpu.counters["ecc_uncorrected"] += *uncorrected;
    gpu.counters["ecc_corrected"] += *corrected;
  }
  if (gpu.counters.empty()) return health.miss("ECC counts (the driver gives none)");
  gpu.counters["retired_pages"] =
      std::ranges::count(read_system_file(folder / "ras/gpu_vram_bad_pages"), '\n');
}

void read_amd_power_limit(const fs::path& folder, Device& gpu) {
  for (const fs::path& monitor : folder_entries(folder / "hwmon")) {
    const auto microwatts = parse_integer(trim(read_system_file(monitor / "power1_cap")));
    if (microwatts > 0) gpu.facts["power_limit"] = std::to_string(*microwatts / 1'000'000);
  }
}

/// A member of gpu_metrics that the device does not fill has all of its bits set.
template <typename Member>
std::optional<Member> metrics_member(const std::string& table, std::size_t offset) {
  Member member{};
  if (table.size() < offset + sizeof member) return std::nullopt;
  if (table.find_first_not_of('\xff', offset) >= offset + sizeof member) return std::nullopt;
  std::memcpy(&member, table.data() + offset, sizeof member);
  return member;
}

/// Reads `indep_throttle_status` of gpu_metrics_v1_3, whose bits are the SMU_THROTTLER_* of amdgpu_smu.h.
bool read_throttle_status(const std::string& table, Device& gpu) {
  constexpr std::uint64_t kPowerAndCurrent = 0xFF'FFFF;
  constexpr std::uint64_t kTemperatures = std::uint64_t{0xFFF} << 32;
  constexpr std::uint64_t kHotspot = std::uint64_t{1} << 36;
  constexpr std::uint64_t kAlarms = std::uint64_t{0xF} << 44;
  constexpr std::uint16_t kHotDegrees = 85;
  auto status = metrics_member<std::uint64_t>(table, 112);
  if (!status) return false;
  // Some Radeons set this bit even when they are cold.
  if (metrics_member<std::uint16_t>(table, 6).value_or(0) < kHotDegrees) *status &= ~kHotspot;
  gpu.throttled = {{"power", (*status & kPowerAndCurrent) != 0},
                   {"heat", (*status & kTemperatures) != 0},
                   {"hardware", (*status & kAlarms) != 0}};
  return true;
}

/// From version 1.9 the table is a packed list of attributes. Each begins with a word that has its type, id
/// and number of values. A list that does not end with the table has another layout than this.
std::optional<GpuFiles::Residencies> listed_residencies(const std::string& table) {
  constexpr std::uint64_t kIdOfRounds = 9;
  constexpr std::uint64_t kWidestType = 7;
  GpuFiles::Residencies counts{};
  std::size_t found = 0;
  std::size_t offset = 8;
  while (offset < table.size()) {
    const auto word = metrics_member<std::uint64_t>(table, offset);
    if (!word || (*word >> 20 & 0xF) > kWidestType) return std::nullopt;
    const std::size_t width = std::size_t{1} << (*word >> 21 & 0x3);
    const std::uint64_t index = (*word >> 10 & 0x3FF) - kIdOfRounds;
    offset += sizeof *word;
    const auto count = metrics_member<std::uint32_t>(table, offset);
    if (index < counts.size() && width >= sizeof *count && count) {
      counts[index] = *count;
      ++found;
    }
    offset += width * (*word & 0x3FF);
  }
  return offset == table.size() && found == counts.size() ? std::optional(counts) : std::nullopt;
}

std::optional<GpuFiles::Residencies> residencies_in(const std::string& table, const std::string& version) {
  if (version == "1.6") return metrics_member<GpuFiles::Residencies>(table, 32);
  if (version == "1.7" || version == "1.8") return metrics_member<GpuFiles::Residencies>(table, 40);
  return version == "1.9" ? listed_residencies(table) : std::nullopt;
}

}  // namespace

GpuFiles::GpuFiles(const Environment& variables, fs::path root) : root_(std::move(root)) {
  std::vector<ListedGpu> listed = list_nvidia_gpus(root_);
  is_nvidia_ = !listed.empty();
  if (!is_nvidia_) listed = list_amd_gpus(root_);
  std::vector<ListedGpu*> visible;
  for (ListedGpu& gpu : listed) {
    if (gpu.device.is_in_use) visible.push_back(&gpu);
  }
  const auto apply = [&](const char* name) {
    const auto list = variables.find(name);
    if (list != variables.end()) keep_visible(list->second, visible);
    return list != variables.end();
  };
  // HIP chooses among the devices that ROCr shows it, and takes CUDA's list for want of its own.
  if (!is_nvidia_) apply("ROCR_VISIBLE_DEVICES");
  if (is_nvidia_ || !apply("HIP_VISIBLE_DEVICES")) apply("CUDA_VISIBLE_DEVICES");
  gpus_ = mapped(listed, &ListedGpu::device);
  std::ranges::sort(gpus_, {}, &Device::address);
  for (std::size_t index = 0; index < gpus_.size(); ++index) {
    gpus_[index].name = "GPU " + std::to_string(index);
    gpus_[index].is_gpu = true;
  }
}

Health GpuFiles::read(bool is_full) {
  Health health{.devices = gpus_};
  if (std::ranges::none_of(gpus_, &Device::is_in_use))
    health.miss("the GPUs (the driver lists none of the job's)");
  for (Device& gpu : health.devices) {
    if (!gpu.is_in_use) continue;
    const fs::path folder = root_ / "sys/bus/pci/devices" / gpu.address;
    if (!is_nvidia_) read_amd_throttling(folder, gpu, health);
    if (!is_full) continue;
    read_pcie_width(folder, gpu);
    if (gpu.fact("pcie_width").empty()) health.miss("PCIe widths");
    if (is_nvidia_) continue;
    read_amd_errors(folder, gpu, health);
    read_amd_power_limit(folder, gpu);
  }
  return health;
}

/// The offsets are those of the gpu_metrics_v1_* structs in the kernel's kgd_pp_interface.h.
void GpuFiles::read_amd_throttling(const fs::path& folder, Device& gpu, Health& health) {
  const std::string table = read_system_file(folder / "gpu_metrics");
  if (table.size() < 4) return health.miss("throttling (the driver gave no gpu_metrics)");
  const std::string version = std::to_string(table[2]) + "." + std::to_string(table[3]);
  if (version == "1.3" && read_throttle_status(table, gpu)) return;
  const auto counts = residencies_in(table, version);
  if (!counts) return health.miss("throttling (not known in gpu_metrics " + version + ")");
  const Residencies before = std::exchange(residencies_.emplace(gpu.address, *counts).first->second, *counts);
  const auto share = [&](std::size_t index) {
    const std::uint32_t rounds = (*counts)[0] - before[0];
    const std::uint32_t held = (*counts)[index] - before[index];
    // A reset of the GPU begins the counts again.
    return (*counts)[0] <= before[0] || held > rounds ? 0 : static_cast<double>(held) / rounds;
  };
  gpu.throttled = {
      {"hardware", share(1)}, {"power", share(2)}, {"heat", std::max({share(3), share(4), share(5)})}};
}

}  // namespace paceline::inspect
