#pragma once

#include <cstdint>
#include <optional>

#include "job/job.h"

namespace paceline::launch {

struct Activity {
  std::uint64_t output_bytes = 0;
  std::uint64_t transferred_bytes = 0;
  std::optional<std::int64_t> busiest_gpu_percent;
};

/// Calls a job idle when two of three signs hold: no output for the window, no reads or writes for the
/// window, and no GPU in use.
class IdleWatcher {
 public:
  explicit IdleWatcher(IdleWatch settings) : settings_(settings) {}

  /// Times are seconds since the job started.
  double next_look() const { return next_look_; }
  void look(double now, const Activity& activity);
  bool went_idle() const { return went_idle_; }

 private:
  double period() const;

  IdleWatch settings_;
  double next_look_ = period();
  Activity last_;
  double last_output_ = 0;
  double last_transfer_ = 0;
  bool went_idle_ = false;
};

}  // namespace paceline::launch
