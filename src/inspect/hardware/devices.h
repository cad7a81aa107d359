#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "base/files.h"
#include "base/process.h"
#include "inspect/hardware/health.h"

// This header reads GPUs and RDMA ports from the kernel's files. A sick driver can hold such a read for ever,
// so only a process that nobody waits for may make one. Tests pass another `root`.
namespace paceline::inspect {

/// Whether a control group, such as Slurm's, keeps this process from the device.
bool is_withheld(const fs::path& device);

/// Sets a fact to a file's content, if it has any.
void read_fact(const fs::path& file, const std::string& key, Device& device);

/// Sets "pcie_width" and "pcie_full_width" from the link that has lost most of its lanes, among those between
/// a PCI device and the processor. The full width is what both ends of that link can do.
void read_pcie_width(const fs::path& pci_folder, Device& device);

/// Gives a full reading of the ports under /sys/class/infiniband.
Health read_ports(const fs::path& root = "/");

/// A GpuFiles reads what the drivers' files tell of a node's GPUs. For NVIDIA's that is only their names,
/// versions and links.
class GpuFiles {
 public:
  /// An AMD GPU's count of its firmware's rounds, and then of those in which each limit held the GPU back.
  using Residencies = std::array<std::uint32_t, 6>;

  /// The GPUs are numbered in the order of their addresses. `variables` are the job's, and choose among them.
  explicit GpuFiles(const Environment& variables, fs::path root = "/");

  bool is_nvidia() const { return is_nvidia_; }
  Health read(bool is_full);

 private:
  void read_amd_throttling(const fs::path& folder, Device& gpu, Health& health);

  fs::path root_;
  std::vector<Device> gpus_;
  bool is_nvidia_ = false;
  std::map<std::string, Residencies> residencies_;
};

}  // namespace paceline::inspect
