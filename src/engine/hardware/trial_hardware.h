#pragma once

#include <string_view>
#include <vector>

#include "experiment/outcome.h"
#include "job/job.h"
#include "job/node_record.h"

// This header puts what a trial's nodes recorded of their hardware beside those whom the trial blames.
namespace paceline::engine {

/// In a text of evidence, the notes on hardware follow these words.
inline constexpr std::string_view kHardwareLead = " Hardware: ";

/// Fills in a judged trial's `hardware` and `host_facts`, and adds the notes on each culprit's host to its
/// finding. A failure without a culprit gains what happened during the trial. No status or blame changes.
void add_hardware(const Job& job, const fs::path& folder, const std::vector<NodeRecord>& records,
                  Outcome& outcome);

/// Does the same for the findings of a later diagnosis. Without nodes' records in `folder`, it does nothing.
void add_hardware(const fs::path& folder, std::vector<Finding>& findings);

/// Whether a node's kernel has logged errors of GPUs, but only of those that the job did not use.
bool logs_only_bystanders(const fs::path& folder, const NodeRecord& record);

/// The notes in a finding's `details.hardware`.
std::vector<HardwareNote> hardware_beside(const Finding& finding);

}  // namespace paceline::engine
