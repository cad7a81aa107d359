#pragma once

#include <string>
#include <vector>

#include "job/job.h"

// From a step to the process that is started for it. Each function throws RunError.
namespace paceline::launch {

/// Those that torchrun would give this rank.
Environment rank_variables(int rank, int ranks_per_node, int nodes);

/// `variables` are the node's and the rank's. The job's and the step's are resolved over them.
SpawnRequest request_for(const Job& job, const std::vector<Text>& command, const Step& step,
                         Environment variables);

/// For one process of the main step, with the job's tools round it. `owner` names their folders: "rank-3".
SpawnRequest main_request(const Job& job, Environment variables, const std::string& owner);

/// The tool's command or else its fallback, whichever has its program in `search_path`; nullptr if neither.
const std::vector<Text>* usable_command(const Tool& tool, const std::string& search_path);
/// "the tool X needs A or B"
std::string missing_tool_message(const Tool& tool);

}  // namespace paceline::launch
