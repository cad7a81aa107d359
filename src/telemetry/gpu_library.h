#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/shared_library.h"
#include "trace/readers/telemetry/file_format.h"

namespace paceline::trace::telemetry {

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

/// A vendor's management library, started.
class GpuLibrary {
 public:
  virtual ~GpuLibrary() = default;
  virtual int device_count() const = 0;
  virtual Reading read(int device, GpuMetric metric) = 0;
};

/// Each gives null when the library is not installed, and throws RunError when it is and does not start.
std::unique_ptr<GpuLibrary> start_nvml();
std::unique_ptr<GpuLibrary> start_amd_smi();
std::unique_ptr<GpuLibrary> start_rocm_smi();

/// "status 15, GPU is lost". `words` may be null.
std::string describe_status(int status, const char* words);

std::optional<SharedLibrary> load_if_installed(const std::vector<std::string>& names);

}  // namespace paceline::trace::telemetry
