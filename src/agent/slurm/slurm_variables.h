#pragma once

#include "base/process.h"

// Slurm's variables describe the agents' step, which has one task on each node. These functions make them
// describe the trial instead, for the programs that would be misled.
namespace paceline::agent {

/// Makes a rank's SLURM_* variables agree with its RANK, LOCAL_RANK and WORLD_SIZE, since Lightning and JAX
/// read Slurm's. It does nothing outside a Slurm job, and it adds no sign of a step where there was none.
void align_slurm_variables(Environment& variables, int node, int ranks_per_node, int nodes);

/// Those of a node's variables that say where it stands in Slurm. mpirun gives a rank another node's.
Environment slurm_variables_of_node(const Environment& variables);

/// Turns the variables of an agent's step into those of a job that has just the trial's nodes, with a slot
/// for each rank. That is what mpirun and srun expect to start in.
Environment as_slurm_allocation(Environment variables, int ranks_per_node, int nodes);

}  // namespace paceline::agent
