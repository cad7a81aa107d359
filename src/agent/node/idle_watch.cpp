#include "agent/node/idle_watch.h"

#include <algorithm>

namespace paceline::launch {

double IdleWatcher::period() const { return std::clamp(settings_.window / 4, 0.05, 5.0); }

void IdleWatcher::look(double now, const Activity& activity) {
  constexpr std::int64_t kIdlePercent = 5;
  if (activity.output_bytes != last_.output_bytes) last_output_ = now;
  if (activity.transferred_bytes != last_.transferred_bytes) last_transfer_ = now;
  last_ = activity;
  next_look_ = now + period();

  const int signs = static_cast<int>(now - last_output_ >= settings_.window) +
                    static_cast<int>(now - last_transfer_ >= settings_.window) +
                    static_cast<int>(activity.busiest_gpu_percent.value_or(100) < kIdlePercent);
  if (now >= settings_.grace && signs >= 2) went_idle_ = true;
}

}  // namespace paceline::launch
