#pragma once

#include "job/finding.h"
#include "trace/analysis/stacks/standing.h"
#include "trace/table.h"

// This header adds to a finding where in the code its culprits were.
namespace paceline::trace {

/// Gives each of `details.culprits` its `stack`, from the looks or else from a flight recorder's frames.
/// Unless `is_told`, it also adds the lines to the evidence.
void add_culprit_lines(const EventTable& table, const Standings& standings, bool is_told, Finding& finding);

}  // namespace paceline::trace
