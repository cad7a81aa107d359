#pragma once

#include <optional>
#include <string>
#include <vector>

#include "experiment/finding.h"
#include "trace/matching.h"

namespace paceline::trace {

/// The ranks whose own work keeps their peers waiting, again and again and beyond noise. Needs aligned
/// clocks.
std::optional<Finding> find_stragglers(const EventTable& table, const Matching& matching,
                                       std::vector<std::string>& notes);

}  // namespace paceline::trace
