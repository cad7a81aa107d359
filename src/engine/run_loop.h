#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "engine/journal.h"
#include "launch/backend.h"

namespace paceline::engine {

/// Told what a run is doing, to show it.
class Observer {
 public:
  virtual ~Observer() = default;
  /// Several times a second, with the trials that are running.
  virtual void running(const RunState& state, const std::vector<std::size_t>& trials) = 0;
  /// Before a trial's outcome goes into the journal. A door adds here what only its own workloads know.
  virtual void review(const RunState& /*state*/, std::size_t /*trial*/, Outcome& /*outcome*/) {}
  virtual void ended(const RunState& state, std::size_t trial) = 0;
  virtual void say(const std::string& message) = 0;
};

/// Runs what the journal leaves to do, first taking over the jobs of an earlier Paceline. Returns 0, or the
/// number of the signal that interrupted it; then the running jobs have been stopped and will run again.
int run_to_end(Journal& journal, launch::Backend& backend, Observer& observer);

/// The job of one attempt at a trial, as it is submitted.
Job trial_job(const Experiment& experiment, const Case& of, int number, const fs::path& directory);

}  // namespace paceline::engine
