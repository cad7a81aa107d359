#pragma once

#include <string>
#include <vector>

#include "base/process.h"
#include "job/job.h"
#include "job/text.h"

// These functions turn a step into the process that is started for it. Each throws RunError.
namespace paceline::agent {

/// The final text, on the node, for a process that has `variables`. Throws RunError.
std::string resolve(const Text& text, const Environment& variables, const Environment& secrets,
                    const fs::path& directory);

/// The variables that torchrun would give this rank.
Environment rank_variables(int rank, int ranks_per_node, int nodes);

/// Unsets this process's other variables, since a child would inherit what its request lacks.
void keep_only_variables(const Environment& kept);

/// `variables` are the node's and the rank's. The job's and the step's are resolved over them.
SpawnRequest request_for(const Job& job, const std::vector<Text>& command, const Step& step,
                         Environment variables);

/// The request for one process of the main step, with the job's tools around it. `owner` names the tools'
/// folders, as in "rank-3".
SpawnRequest main_request(const Job& job, Environment variables, const std::string& owner);

/// The tool's command or else its fallback, whichever has its program in `search_path`; nullptr if neither.
const std::vector<Text>* usable_command(const Tool& tool, const std::string& search_path);
/// Says "the tool X needs A or B".
std::string missing_tool_message(const Tool& tool);

}  // namespace paceline::agent
