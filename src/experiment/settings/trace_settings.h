#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/field.h"
#include "base/value.h"

namespace paceline {

/// NcclEvents are what NCCL's profiler interface can report, beyond the operations themselves.
enum class NcclEvents {
  /// When each channel's kernel ran: the only source of transfer time and of completion.
  kKernels,
  /// Each channel's network transfer, as the proxy thread sees it.
  kProxy,
  /// Each step of those transfers.
  kSteps,
};

/// TraceSettings are the `trace:` key of an experiment, and the flags of `paceline trace`.
struct TraceSettings {
  /// Keep every event instead of the newest.
  bool full = false;
  /// For each thread that makes traced calls.
  std::int64_t ring_bytes = std::int64_t{4} << 20;
  /// Call stacks for each CPU second of each thread. 0 takes none.
  int sample_hz = 0;
  /// Show the tracer's own frames in sampled stacks.
  bool tracer_frames = false;
  /// When empty, the profiler plugin is not loaded.
  std::set<NcclEvents> nccl_events = {NcclEvents::kKernels};
  /// Sample GPUs, and each rank's CPU and memory.
  bool telemetry = true;
  /// In a trial, sample each rank's stack from outside, by wall time.
  bool profile = true;

  bool operator==(const TraceSettings&) const = default;
};

inline constexpr int kMaxSampleHz = 1000;

/// From `true`, `false` (nothing) or a map of `full`, `ring_size`, `sample_hz`, `tracer_frames`,
/// `nccl_events`, `telemetry` and `profile`.
std::optional<TraceSettings> read_trace_settings(const Field& field);
/// `true` for the defaults, else a map of what differs from them.
Value to_value(const TraceSettings& settings);

/// "4MiB", "512K" or a number of bytes. Throws InputError.
std::int64_t parse_ring_size(std::string_view text);
/// "kernels,proxy", "all" or "none". Throws InputError.
std::set<NcclEvents> parse_nccl_events(std::string_view text);

}  // namespace paceline
