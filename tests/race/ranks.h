#pragma once

#include <string>
#include <vector>

#include "job/workload_report.h"
#include "race/settings/config.h"
#include "rendezvous/reserved_port.h"
#include "support/places.h"
#include "support/programs.h"

namespace paceline::race {

Config config_from(const std::string& yaml);
WorkloadReport report_from(const std::string& json);

using rendezvous::ReservedPort;

/// `paceline race ARGUMENTS` as separate processes, none of which is ended when another fails.
struct Job {
  std::vector<int> statuses;
  /// Of all ranks.
  std::string out;
  std::string err;
};
Job run_processes(int ranks, const std::vector<std::string>& arguments, const Environment& environment = {});

/// The variables that put the stand-in in place of `vendor`'s libraries.
Environment stand_in_gpus(const std::string& vendor, const testing::TempDir& folder);

/// Arguments for a run of a few milliseconds.
std::vector<std::string> small(std::vector<std::string> more);

}  // namespace paceline::race
