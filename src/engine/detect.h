#pragma once

#include <vector>

#include "experiment/settings/detectors.h"
#include "job/node_record.h"
#include "logs/log_reader.h"

// Runs the built-in detectors and the user's patterns on one trial.
namespace paceline::engine {

/// Observations are the facts about an ended trial that the detectors look at.
struct Observations {
  fs::path folder;
  std::vector<NodeRecord> nodes;
  /// The first process that failed by itself.
  std::optional<ProcessRecord> first_failed;
  bool timed_out = false;
  bool stopped_as_hung = false;
  double seconds = 0;
  logs::LogReport output;
};

/// Lists what the log reader must look for in a trial's output. `seen` need not have its `output` yet.
std::vector<logs::Watch> watches_for(const DetectorSettings& settings, const Observations& seen);

/// A Detection says which detectors fired in a trial, and why.
struct Detection {
  FiredDetectors fired;
  /// The line or fact behind the first failure that is not just the way in which a process ended.
  std::string evidence;
};

Detection detect(const DetectorSettings& settings, const Observations& seen);

}  // namespace paceline::engine
