#pragma once

#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "trace/readers/native/process.h"

namespace paceline::trace::native {

/// Works out which NCCL calls the GPU's own account covers, and so which ranks may be waiting unseen.
class Coverage {
 public:
  explicit Coverage(EventTable& table) : table_(table) {}

  /// The process's operations begin at `first_operations` of each rank. `watched_calls` are from
  /// DeviceReader.
  void add(const Process& process, const std::map<int, std::size_t>& first_operations,
           const std::vector<Nanoseconds>& watched_calls);

  /// After the last process. When one member's account of a communicator has stopped, the others' would only
  /// make it look absent, so none of them is evidence of a wait.
  void finish();

 private:
  struct Stopped {
    std::string_view reason;
    /// The communicator of its calls, which a file of release 0.1.0 does not name.
    std::optional<CommunicatorId> calls;
  };

  void withdraw(CommunicatorId kernels, const Stopped& stopped, Rank& rank) const;

  EventTable& table_;
  std::map<CommunicatorId, Stopped> stopped_;
  std::set<int> without_kernels_;
  std::set<int> with_unreported_calls_;
};

}  // namespace paceline::trace::native
