#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "race/settings/config.h"

// This header has the settings of the workloads node-check and link-check.
namespace paceline::race {

/// Check names the two workloads.
enum class Check { kNode, kLink };
/// Measure names what they time: the first two on a node, and the others on a link.
enum class Measure { kCompute, kMemory, kBandwidth, kLatency };

const std::string& name_of(Check check);
const std::string& name_of(Measure measure);
std::optional<Check> find_check(std::string_view workload);

/// The number of processes that a check consists of.
constexpr int ranks_of(Check check) { return check == Check::kNode ? 1 : 2; }

/// CheckFault is a fault that the user plants in a check, to prove what judges its results.
struct CheckFault {
  /// A flipped bit, a hang, a crash or a slow-down.
  FaultKind kind = FaultKind::kSlow;
  Aim aim;
  /// Every measure, and every device, when unset.
  std::optional<Measure> measure;
  std::optional<int> gpu;
  /// A slowed repeat takes this many times as long.
  double factor = 2;
  /// That a trial has the fault at all.
  double probability = 1;
};

/// CheckConfig holds a check's settings. Those that are unset depend on the hardware.
struct CheckConfig {
  /// The time for all measurements together, without set-up.
  std::optional<double> seconds;
  /// The memory that node-check sweeps on each device, or link-check's message.
  std::optional<std::size_t> bytes;
  TransportKind transport = TransportKind::kAuto;
  double timeout_seconds = 30;
  std::vector<CheckFault> inject;
};

/// Null reads as an empty map. Throws InputError for a bad value or an unknown key.
CheckConfig read_check_config(Check check, const Field& root);

}  // namespace paceline::race
