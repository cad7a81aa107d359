#pragma once

#include <functional>

#include "base/process.h"
#include "job/workload_report.h"
#include "race/settings/config.h"

namespace paceline::race {

/// Outlets says where a rank's report and progress go.
struct Outlets {
  /// Gets the report, on one rank, before any rank returns.
  std::function<void(const WorkloadReport&)> publish;
  /// Gets notes and progress, on rank 0.
  std::function<void(const std::string&)> say;
};

/// One rank's whole life: meets the others as `environment` says, runs the workload and returns the exit
/// status. When the run cannot begin, every rank throws the same InputError or RunError. When it breaks down
/// later, the process exits.
int run_rank(const Config& config, const Environment& environment, const Outlets& outlets);

}  // namespace paceline::race
