#pragma once

#include <string>

namespace paceline {

/// A HardwareNote is one thing that changed on a node during a trial, or in which it differs from its peers.
struct HardwareNote {
  std::string host;
  /// The name of its entry in data/hardware.yaml, such as "xid" or "throttling".
  std::string kind;
  /// For a person, without the host: "GPU 5 throttled for 80% of the trial".
  std::string text;
  /// What it calls for, such as "reboot" or "inspect-hardware". Empty for what could not be read.
  std::string action;

  bool operator==(const HardwareNote&) const = default;
};

}  // namespace paceline
