#pragma once

#include <string>

#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {

/// A MadeNode is a folder with the files that the kernel has for a node's GPUs and ports.
class MadeNode : public TempDir {
 public:
  MadeNode();

  /// GPU 3 has the address 0000:13:00.0.
  static std::string address_of(int gpu);

  void add_nvidia_gpu(int index, int lanes = 16) const;
  /// The GPU sits behind a switch of its own, whose link to the processor has the `lanes`. Returns its
  /// folder.
  fs::path add_amd_gpu(int index, int lanes = 16) const;
  /// Returns the port's folder.
  fs::path add_port(const std::string& card, const std::string& state = "4: ACTIVE") const;

  /// Whether the kernel lets `run_as_node` make its mounts.
  static bool can_be_mounted();
  /// Runs a program in a mount namespace where these files stand for the machine's, and the stand-in for NVML
  /// does. $NODE is this folder: the kernel's log is $NODE/kmsg, and NVML's answers are under $NODE/nvml.
  Ran run_as_node(const std::vector<std::string>& command, Environment variables,
                  const fs::path& directory) const;

 private:
  void add_link_end(const fs::path& folder, int lanes) const;
  void link(const fs::path& name, const fs::path& target) const;
};

}  // namespace paceline::testing
