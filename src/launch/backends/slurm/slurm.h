#pragma once

#include <memory>
#include <string>

#include "launch/backend.h"

// Slurm runs one agent on each node. The engine and the agents share the trial's folder, and talk through its
// `Mailbox`, so jobs go on when the engine dies.
namespace paceline::launch::slurm {

/// `most_nodes` is what the experiment's largest job needs.
std::unique_ptr<Backend> make_backend(const SlurmTarget& target, int most_nodes);

std::string describe(const SlurmTarget& target, int most_nodes, const RunPlace& run, const Job& job,
                     const fs::path& folder);

/// How many of `nodelist` are not excluded; -1 when there is no list.
std::ptrdiff_t listed_nodes(const SlurmTarget& target);

}  // namespace paceline::launch::slurm
