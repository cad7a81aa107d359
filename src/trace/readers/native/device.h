#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "trace/readers/native/spans.h"

namespace paceline::trace::native {

/// Turns what NCCL's profiler plugin reported into operations with device timing, and spans for each channel
/// and network transfer.
///
/// They are on communicators of their own, apart from those of the calls, because the two do not pair up: a
/// graph's replay has no call, a static NCCL shows none, and one all-to-all becomes many sends.
class DeviceReader {
 public:
  DeviceReader(Process& process, SpanWriter& spans) : process_(process), spans_(spans) {}

  void add(const recorder::Record& record);
  /// Returns when the calls began whose kernels the plugin has reported or is going to, in order.
  std::vector<Nanoseconds> finish();

 private:
  struct Launch {
    /// Its kLaunch, unless the ring has lost that.
    std::optional<recorder::Record> record;
    /// By channel and start.
    std::map<std::pair<int, std::uint64_t>, recorder::Record> channels;
  };
  struct Kernel {
    const recorder::Record* record;
    DeviceSpan span;
    bool by_gpu = false;
  };

  std::vector<Kernel> time_kernels();
  void find_false_times(std::span<const Kernel> kernels);
  void note_not_begun(const recorder::Record& launch);
  void add_operation(const Launch& launch, std::span<const Kernel> kernels);
  void add_proxy_span(const recorder::Record& record);

  Process& process_;
  SpanWriter& spans_;
  std::map<std::uint64_t, Launch> launches_;
  /// Starts and ends cancel out, in whichever order they are read.
  std::map<std::tuple<std::uint64_t, int, int, std::uint64_t>, recorder::Record> transfers_;
};

}  // namespace paceline::trace::native
