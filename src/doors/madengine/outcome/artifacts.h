#pragma once

#include "doors/madengine/outcome/outcome.h"
#include "doors/madengine/outcome/run_log.h"

// Files other than results, put where madengine's users look for them.
namespace paceline::madengine {

/// What node.sh noted on one node, by key. A key may come several times.
using Facts = std::multimap<std::string, std::string>;
Facts read_facts(const fs::path& trial_folder, int node);

/// Writes the tools' tables among the nodes' files. `calls` are those of this node.
void write_tool_files(const Plan& plan, const fs::path& trial_folder, const NodeRecord& node,
                      const LibraryCalls* calls, Warnings& notes);

/// Copies each node's log and files, and a cluster's scripts, out of the trial's folder.
void publish_files(const Request& request, const Plan& plan, const EndedTrial& trial,
                   const ModelOutcome& outcome);

}  // namespace paceline::madengine
