#pragma once

#include <map>
#include <string>
#include <vector>

#include "inspect/hardware/health.h"
#include "job/hardware_note.h"

// This header puts into words what one node's readings show.
namespace paceline::engine {

/// A NodeReadings is all that a trial recorded of one host's hardware.
struct NodeReadings {
  std::string host;
  inspect::Health health;
  /// The kernel's messages about GPUs, since the trial began.
  std::string kernel_log;
  /// Whether the job had a GPU there. If not, no GPU's error is its own.
  bool has_gpus = true;
};

/// DeviceNorms says what is usual among all the devices of a trial.
class DeviceNorms {
 public:
  explicit DeviceNorms(const std::vector<NodeReadings>& nodes);

  /// The median share of the trial for which a GPU was throttled for this reason.
  double throttled(const std::string& reason) const;
  /// Whether most devices of this one's type, and at least two, have a link like its own.
  bool has_usual_link(const inspect::Device& device) const;

 private:
  std::map<std::string, double> throttled_;
  std::map<std::string, int> links_;
};

/// The most serious note comes first. What was not read is left out.
std::vector<HardwareNote> notes_on_node(const NodeReadings& node, const DeviceNorms& norms);

/// The notes on the kernel's messages, and on the Xids that only NVML announced.
std::vector<HardwareNote> notes_on_driver_errors(const NodeReadings& node);

}  // namespace paceline::engine
