#include "inspect/hardware/devices.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/text.h"

namespace paceline::inspect {
namespace {

/// Virtual machines and lost devices give widths such as 0, 63 and 255.
std::optional<std::int64_t> lanes_in(const fs::path& file) {
  const auto lanes = parse_integer(trim(read_system_file(file)));
  return lanes && *lanes >= 1 && *lanes <= 32 ? lanes : std::nullopt;
}

}  // namespace

bool is_withheld(const fs::path& device) {
  // A group that the user lacks gives EACCES instead, and a container can be given that group. The device is
  // not opened, since that makes NVIDIA's driver start an idle GPU, which takes seconds.
  return access(device.c_str(), R_OK) != 0 && errno == EPERM;
}

void read_fact(const fs::path& file, const std::string& key, Device& device) {
  const std::string content = read_system_file(file);
  if (!trim(content).empty()) device.facts[key] = trim(content);
}

void read_pcie_width(const fs::path& pci_folder, Device& device) {
  std::error_code missing;
  double worst = 2;
  // A link joins a folder and its parent. From there to the next link is the inside of a switch.
  for (fs::path end = fs::canonical(pci_folder, missing); end.has_relative_path();
       end = end.parent_path().parent_path()) {
    const auto width = lanes_in(end / "current_link_width");
    const auto own_most = lanes_in(end / "max_link_width");
    if (!width || !own_most) return;
    // Without the other end, as in many virtual machines, nothing says that the link could be wider.
    const std::int64_t full =
        std::min(*own_most, lanes_in(end.parent_path() / "max_link_width").value_or(*width));
    const double share = std::min(1.0, static_cast<double>(*width) / static_cast<double>(full));
    if (share >= worst) continue;
    worst = share;
    device.facts["pcie_width"] = std::to_string(*width);
    device.facts["pcie_full_width"] = std::to_string(full);
  }
}

}  // namespace paceline::inspect
