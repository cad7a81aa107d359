#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/value.h"

// This header describes the health of a node's GPUs and ports, and sums it up over a trial. It judges
// nothing: data/hardware.yaml gives the names of facts and counters their meaning.
namespace paceline::inspect {

/// A Device is one GPU, or one port of an RDMA card.
struct Device {
  /// "GPU 5", "mlx5_0 port 1"
  std::string name;
  bool is_gpu = false;
  /// A GPU's PCI address, such as "0000:9b:00.0".
  std::string address;
  /// False for a GPU that the job may not use.
  bool is_in_use = true;
  /// States and versions, such as "state" and "pcie_width".
  std::map<std::string, std::string> facts;
  /// Over a trial, the first values of the facts that changed.
  std::map<std::string, std::string> earlier_facts;
  /// In a reading these are totals. Over a trial they are the growth of those that grew.
  std::map<std::string, std::int64_t> counters;
  /// By reason, the share of the time that the GPU was slowed: since the previous reading, or of the trial.
  std::map<std::string, double> throttled;
  /// How often NVML announced each Xid. It does so even where the kernel's log is closed to the user.
  std::map<int, int> xids;

  /// Empty when it is unknown.
  std::string fact(const std::string& key) const;
  bool operator==(const Device&) const = default;
};

/// Health is one reading of a node's devices, or the sum of a trial's readings.
struct Health {
  std::vector<Device> devices;
  /// What could not be read, and why: "the kernel's log (Operation not permitted)".
  std::vector<std::string> unread;
  /// For how long a driver has left a question unanswered, if that is too long for a healthy one.
  std::optional<double> silent_seconds;

  /// Adds to `unread`, unless it is there.
  void miss(const std::string& what);
  void add(const Health& other);
  bool operator==(const Health&) const = default;
};

Value to_value(const Health& health);
/// Passes over whatever is missing or malformed, since no trial may be lost for the sake of its hardware.
Health health_from(const Value& stored);

/// A HealthTally sums up readings of the same devices. Times are seconds since the trial began.
class HealthTally {
 public:
  /// A full reading has facts and counters. The others need only `throttled` and `xids`.
  void add(const Health& reading, double now, bool is_full);

  bool is_empty() const { return full_readings_ == 0; }
  /// The time for which no reading speaks counts as not throttled.
  Health over(double seconds) const;

 private:
  Health first_;
  Health last_;
  /// By the device's name. Here `throttled` is in seconds.
  std::map<std::string, Device> sums_;
  Health gaps_;
  int full_readings_ = 0;
  int readings_ = 0;
  double last_time_ = 0;
};

}  // namespace paceline::inspect
