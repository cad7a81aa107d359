#include "agent/slurm/slurm_variables.h"

#include <algorithm>

#include "base/text.h"

namespace paceline::agent {
namespace {

std::string tasks_per_node(int ranks_per_node, int nodes) {
  return std::to_string(ranks_per_node) + (nodes > 1 ? "(x" + std::to_string(nodes) + ")" : "");
}

/// The agent's task holds the processors of all its ranks. srun refuses to start when the two variables
/// differ.
void share_out_processors(Environment& variables, int ranks_per_node) {
  const auto processors = variables.find("SLURM_CPUS_PER_TASK");
  if (processors == variables.end() || variables["SLURM_NTASKS_PER_NODE"] != "1") return;
  const std::string share = std::to_string(
      std::max<std::int64_t>(parse_integer(processors->second).value_or(1) / ranks_per_node, 1));
  if (const auto resources = variables.find("SLURM_TRES_PER_TASK"); resources != variables.end()) {
    // Slurm's releases differ in the sign.
    for (const std::string label : {"cpu=", "cpu:"})
      resources->second = replaced(resources->second, label + processors->second, label + share);
  }
  processors->second = share;
}

}  // namespace

void align_slurm_variables(Environment& variables, int node, int ranks_per_node, int nodes) {
  if (!variables.contains("SLURM_JOB_ID") || !variables.contains("RANK")) return;
  const std::string ranks = std::to_string(ranks_per_node * nodes);
  // A lone rank may be a script that calls srun for the whole of the user's allocation.
  if (ranks == "1") return;
  share_out_processors(variables, ranks_per_node);
  const std::string rank = variables["RANK"];
  const int first = node * ranks_per_node;
  std::vector<std::string> neighbours;
  neighbours.reserve(ranks_per_node);
  for (int local = 0; local < ranks_per_node; ++local) neighbours.push_back(std::to_string(first + local));

  Environment aligned = {{"SLURM_PROCID", rank},
                         {"SLURM_LOCALID", variables["LOCAL_RANK"]},
                         {"SLURM_NODEID", std::to_string(node)},
                         {"SLURM_GTIDS", join(neighbours, ",")},
                         {"SLURM_NTASKS", ranks},
                         {"SLURM_NPROCS", ranks},
                         {"SLURM_NNODES", std::to_string(nodes)},
                         {"SLURM_NTASKS_PER_NODE", std::to_string(ranks_per_node)},
                         {"SLURM_TASKS_PER_NODE", tasks_per_node(ranks_per_node, nodes)}};
  if (variables.contains("SLURM_STEP_NUM_TASKS")) {
    aligned.insert({{"SLURM_STEP_NUM_TASKS", ranks},
                    {"SLURM_STEP_NUM_NODES", std::to_string(nodes)},
                    {"SLURM_STEP_TASKS_PER_NODE", tasks_per_node(ranks_per_node, nodes)}});
  }
  aligned.merge(variables);
  variables = std::move(aligned);
}

Environment slurm_variables_of_node(const Environment& variables) {
  Environment own = variables;
  std::erase_if(own, [](const auto& each) {
    return !is_among(
        each.first,
        "SLURMD_NODENAME SLURM_STEP_NODELIST SLURM_STEP_GPUS SLURM_GPUS_ON_NODE SLURM_CPUS_ON_NODE "
        "SLURM_CPUS_PER_TASK SLURM_NTASKS_PER_NODE");
  });
  return own;
}

Environment as_slurm_allocation(Environment variables, int ranks_per_node, int nodes) {
  // Open MPI believes these rather than its -host.
  variables["SLURM_JOB_NODELIST"] = variables["SLURM_NODELIST"] = variables["SLURM_STEP_NODELIST"];
  variables["SLURM_JOB_NUM_NODES"] = std::to_string(nodes);
  variables["SLURM_TASKS_PER_NODE"] = tasks_per_node(ranks_per_node, nodes);
  // From Slurm 23.11 on, each task of an inner step would ask for the processors of the whole node.
  for (const char* name : {"SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK"}) variables.erase(name);
  // srun would refuse to start more ranks than the node has processors for the job.
  const auto processors = variables.find("SLURM_CPUS_ON_NODE");
  if (processors != variables.end() &&
      parse_integer(processors->second).value_or(ranks_per_node) < ranks_per_node)
    variables["SLURM_OVERCOMMIT"] = "1";
  // An inner step has other tasks and nodes, so requests for each task or in total would get it other GPUs.
  const bool counts_gpus = variables.erase("SLURM_GPUS") + variables.erase("SLURM_GPUS_PER_TASK") > 0 ||
                           variables["SLURM_TRES_PER_TASK"].find("gpu") != std::string::npos;
  variables.erase("SLURM_TRES_PER_TASK");
  if (counts_gpus && variables.contains("SLURM_GPUS_ON_NODE")) {
    variables.erase("SLURM_TRES_BIND");
    variables["SLURM_GPUS_PER_NODE"] = variables["SLURM_GPUS_ON_NODE"];
  }
  return variables;
}

}  // namespace paceline::agent
