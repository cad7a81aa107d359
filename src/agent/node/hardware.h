#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/process.h"
#include "base/value.h"
#include "inspect/hardware/devices.h"

// These functions read what the kernel's own files say about a node's GPUs and network cards, so that a node
// needs no vendor tool. Tests pass another `root`.
namespace paceline::agent {

/// Gpus describes the GPUs of one node.
struct Gpus {
  /// "amd", "nvidia", or empty when the node has no GPU driver.
  std::string vendor;
  /// How many of them a process with the given variables may use.
  int count = 0;
  /// One for each device present, such as "gfx942" or "NVIDIA H100".
  std::vector<std::string> models;
  /// For AMD, the name of each one's device in /dev/dri, in the order in which the runtime numbers them.
  std::vector<std::string> render_devices;
};

Gpus find_gpus(const Environment& variables, const fs::path& root = "/");

/// Whether a driver has a GPU that a process with these variables may use.
bool has_gpu_to_use(const Environment& variables, const fs::path& root = "/");

using inspect::is_withheld;

/// Only AMD's driver tells the used memory and the load without a library.
std::optional<std::int64_t> vram_used_mib(const fs::path& root = "/");
std::optional<std::int64_t> busiest_gpu_percent(const fs::path& root = "/");

/// What a vendor would ask about this node: system, GPUs, drivers, network cards, and those of `variables`
/// that tune GPU software. Holds no secret. What cannot be found out is null.
Value environment_snapshot(const Environment& variables, const fs::path& root = "/");

/// Why this node is unfit for a job, or nothing. With `must_be_idle`, the job has the node to itself, so any
/// process on a GPU is left over from another. `root` is for tests.
std::string find_node_fault(int gpus_wanted, bool must_be_idle, const fs::path& root = "/");

}  // namespace paceline::agent
