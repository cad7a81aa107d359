#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/value.h"
#include "trace/readers/telemetry/file_format.h"

// This header samples GPUs through their vendors' libraries, and ranks through /proc.
namespace paceline::trace::telemetry {

/// Round holds the lines that one round of sampling adds to the file.
class Round {
 public:
  /// Stamps the sample with the present time.
  void add_sample(Value::Map fields);
  void warn(const std::string& message);

  const std::string& lines() const { return lines_; }

 private:
  std::string lines_;
};

/// Reading is a library's answer for one metric of one GPU.
struct Reading {
  enum class Status { kRead, kUnsupported, kFailed };
  Status status = Status::kUnsupported;
  /// In the metric's unit.
  double value = 0;
  /// The library's words for a failure.
  std::string error;

  static Reading of(double value) { return {Status::kRead, value, {}}; }
  static Reading unsupported() { return {}; }
  static Reading failed(std::string error) { return {Status::kFailed, 0, std::move(error)}; }

  /// This reading, or else the one that `other` takes. The metric is unsupported only when both are.
  template <typename Read>
  Reading or_else(Read other) const {
    if (status == Status::kRead) return *this;
    const Reading second = other();
    return second.status == Status::kUnsupported ? *this : second;
  }
};

/// GpuSampler samples the devices of one library. A metric that a device does not support is turned off for
/// that device. One that fails leaves a gap and is tried again, less often the longer it fails. Each gives
/// one warning.
class GpuSampler {
 public:
  using Read = std::function<Reading(int device, GpuMetric metric)>;

  GpuSampler(std::string library_name, std::size_t devices, Read read)
      : library_name_(std::move(library_name)), read_(std::move(read)), devices_(devices) {}

  void sample(Round& round);

 private:
  /// The devices that have just proved to lack each metric.
  using Lacking = std::array<std::vector<int>, kGpuMetrics.size()>;

  struct Gauge {
    bool is_off = false;
    bool has_worked = false;
    /// A failure can be slow, so each one in a row lengthens the rest before the next try.
    int failures_in_a_row = 0;
    int rounds_to_rest = 0;
  };
  struct Device {
    std::array<Gauge, kGpuMetrics.size()> gauges;
    bool has_failed = false;
  };

  void sample_device(int device, Round& round, Lacking& lacking);

  std::string library_name_;
  Read read_;
  std::vector<Device> devices_;
};

/// One for each vendor whose library starts and finds a device. A library that is absent is no news.
std::vector<GpuSampler> start_gpu_samplers(Round& round);

/// RankSampler samples the CPU and memory use of the processes on this machine that write trace files into a
/// folder.
class RankSampler {
 public:
  explicit RankSampler(fs::path folder) : folder_(std::move(folder)) {}

  /// Reads the headers of the files that are new.
  void look_for_ranks();
  void sample(Round& round);

 private:
  struct Process {
    /// What each of its samples repeats.
    Value::Map identity;
    std::uint64_t start_time = 0;
    /// At the last sample of CPU use.
    std::optional<std::int64_t> cpu_ticks;
    double cpu_sampled_at = 0;
  };

  /// False when the header is not written yet.
  bool examine(const fs::path& file, const std::string& host_in_name);
  static void add_cpu_use(std::int64_t cpu_ticks, Process& process, Value::Map& fields);

  fs::path folder_;
  std::set<std::string> examined_;
  /// So that a folder shared by a thousand hosts costs one read for each, not one for each of their ranks.
  std::set<std::string> other_hosts_;
  /// By the id that this process knows them by.
  std::map<int, Process> processes_;
};

}  // namespace paceline::trace::telemetry
