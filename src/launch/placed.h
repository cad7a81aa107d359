#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "experiment/fleet.h"
#include "experiment/outcome.h"
#include "job/job.h"

// A placed job is one whose `hosts` name its nodes. On every target its node K runs on `hosts[K]`.
namespace paceline::launch {

/// The error of a job that cannot have these nodes: "a is unavailable: drained; b is unavailable: down".
std::string unavailable_error(const std::vector<FleetHost>& hosts);
bool is_unavailable_error(std::string_view error);
/// Whether such an error names this host.
bool calls_unavailable(std::string_view error, const std::string& host);

/// Nodes and ranks report the names that their kernels have, such as a pod's. This puts the target's names in
/// their place, throughout the outcome of a placed job. `Outcome::hosts` becomes the job's own list. A
/// finding keeps only the hosts that its ranks or its names tie to one node.
void use_target_names(const Job& job, const fs::path& folder, Outcome& outcome);

}  // namespace paceline::launch
