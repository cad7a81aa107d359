#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "engine/run_state.h"

namespace paceline::engine {

/// An Observer is told what a run is doing, so that it can show it.
class Observer {
 public:
  virtual ~Observer() = default;
  /// Called several times a second, with the trials that are running.
  virtual void running(const RunState& /*state*/, const std::vector<std::size_t>& /*trials*/) {}
  /// Called once for each stall that `hang_warning` reports, while the trial goes on.
  virtual void hung(const RunState& /*state*/, std::size_t /*trial*/, const Finding& /*finding*/) {}
  /// Called once the trial's outcome is in the journal, and before its folder is pruned.
  virtual void ended(const RunState& /*state*/, std::size_t /*trial*/) {}
  virtual void say(const std::string& /*message*/) {}
};

}  // namespace paceline::engine
