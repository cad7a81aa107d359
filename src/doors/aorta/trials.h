#pragma once

#include <optional>
#include <string>
#include <vector>

#include "doors/aorta/recipe.h"
#include "engine/run_state.h"
#include "job/node_record.h"
#include "job/workload_report.h"

// These functions put a finished trial in aorta's terms, and write the files that aorta has for one.
namespace paceline::aorta {

/// A TrialView gathers what aorta's files say of one trial, from its outcome and its folder.
struct TrialView {
  /// aorta numbers a cell's trials from 0.
  int index = 0;
  const Outcome* outcome = nullptr;
  /// Paceline's own folder for the trial.
  fs::path folder;
  std::vector<NodeRecord> nodes;
  std::optional<WorkloadReport> report;
  std::vector<double> step_times_ms;
  Value metrics;

  double seconds() const { return outcome->metric(kWallTimeMetric).value_or(0); }
  bool started() const { return outcome->metrics.contains(kWallTimeMetric); }
  /// "ok", "workload_failed", ...
  std::string exit_status() const;
  /// "completed", "crashed_after_iterations", "did_not_run" or "unknown".
  std::string progress() const;
};

/// The trials of a cell that have ended, in order.
std::vector<TrialView> view_trials(const Cell& cell, std::size_t case_index, const engine::RunState& state,
                                   const fs::path& run_folder);

/// Writes FOLDER/WORKLOAD/trial_d0_m0_tN.json, and for a probe FOLDER/trial_N/. Returns the former's path.
fs::path write_trial_files(const TrialView& trial, const Cell& cell, const Recipe& recipe,
                           const std::vector<std::string>& command, const fs::path& folder);

/// A document with each secret's value replaced by a reference to its variable.
Value without_secrets(Value document);

/// A node agent's snapshot in aorta's schema. What only PyTorch can tell is null, and `partial` says so.
Value snapshot_value(const Value& node);
Value local_snapshot();

/// The descriptor of a cell's environment.
Value environment_value(const Cell& cell);

}  // namespace paceline::aorta
