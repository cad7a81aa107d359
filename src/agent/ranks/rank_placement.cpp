#include "agent/ranks/rank_placement.h"

#include <algorithm>
#include <functional>

#include "agent/node/hardware.h"
#include "agent/requests.h"
#include "agent/slurm/slurm_variables.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "job/fields.h"

namespace paceline::agent {
namespace {

constexpr const char* kNodeDescription = "node.json";
constexpr const char* kRocrList = "ROCR_VISIBLE_DEVICES";

/// Each agent on this machine leaves its node's number here. Agents and ranks ask the same kernel for the
/// host's name, so its short and full forms are never compared.
fs::path folder_of_this_host(const fs::path& launcher_folder) {
  return launcher_folder / ("host-" + host_name());
}

/// Null when the node has left none where this process can see it.
Value description_of(const fs::path& launcher_folder, int node) {
  const fs::path path = node_folder(launcher_folder, node) / kNodeDescription;
  const std::string text = read_system_file(path);
  return text.empty() ? Value() : parse_json(text, path);
}

std::optional<int> first_number(const Environment& variables, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const auto found = variables.find(name);
    if (const auto number = parse_integer(found == variables.end() ? "" : found->second))
      return static_cast<int>(*number);
  }
  return std::nullopt;
}

int required_number(const Environment& variables, const std::vector<std::string>& names) {
  if (const auto number = first_number(variables, names)) return *number;
  throw RunError("the launcher did not pass on " + join(names, " or "));
}

bool lists_usable_gpus(std::string_view name) {
  return is_among(name, "CUDA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL");
}

Value gpu_lists(Environment variables) {
  std::erase_if(variables, [](const auto& each) { return !lists_usable_gpus(each.first); });
  return map_value(variables);
}

/// Whether the job says itself which GPUs its ranks get.
bool chooses_gpus(const Job& job) {
  const auto is_choice = [](const Variable& variable) {
    return lists_usable_gpus(variable.name) ||
           (variable.name.starts_with("SLURM_") && contains_any(variable.name, {"GPU", "GRES", "TRES"}));
  };
  const auto is_option = [](const Text& word) {
    const std::string_view option = split(word.text, '=').front();
    return contains_any(word.text, {"_VISIBLE_DEVICES"}) || option.starts_with("--gpus") ||
           option.starts_with("-G") ||
           is_among(option, "--gpu-bind --gres --tres-bind --tres-per-task --ntasks-per-gpu --include");
  };
  return std::ranges::any_of(job.env, is_choice) || std::ranges::any_of(job.main.env, is_choice) ||
         std::ranges::any_of(job.launcher->step.command, is_option);
}

/// Whether the other lists count among the GPUs of ROCR's list, as they do on AMD's.
bool counts_within_rocr(const Environment& variables) {
  return variables.contains(kRocrList) && find_gpus(variables).vendor == "amd";
}

/// Whether each GPU of the list `part` is in the list `whole`.
bool is_part_of(std::string_view part, const std::string& whole) {
  const std::string words = replaced(whole, ",", " ");
  return std::ranges::all_of(split(part, ','),
                             [&](std::string_view gpu) { return gpu.empty() || is_among(gpu, words); });
}

/// Lists that name GPUs by their ids cannot be compared with lists of numbers.
bool has_foreign_gpu(const std::string& list, const std::string& allowed) {
  return (list + allowed).find_first_not_of("0123456789,") == std::string::npos && !is_part_of(list, allowed);
}

/// A rank may see all of its node's GPUs or a part of its own, as a wrapper may arrange. It may not see
/// another job's, or crowd onto some while others stay idle.
std::string gpu_fault(const PlacedRank& placed, const Value& node, const fs::path& folder) {
  const std::string start = "the launcher gave rank " + std::to_string(placed.rank) + " on " + host_name();
  const Value lists = gpu_lists(placed.variables);
  const bool are_nested = counts_within_rocr(placed.variables);
  for (const auto& [name, list] : lists.entries()) {
    if (are_nested && name != kRocrList) continue;
    const Value& allowed = node["gpu_lists"][name];
    if (!allowed.is_null() && has_foreign_gpu(list.text(), allowed.text()))
      return join({start, name + "=" + list.text() + ",", "but the trial has", allowed.text(), "there"}, " ");
  }
  const std::int64_t gpus = node["gpus"].integer();
  const int seen = find_gpus(placed.variables).count;
  if (seen >= gpus) return "";
  const fs::path sharers = folder / ("gpus-" + std::to_string(std::hash<std::string>()(to_json(lists))));
  make_directories(sharers);
  open_to_write(sharers / std::to_string(placed.rank));
  const std::int64_t ranks_per_gpu = (node["ranks"].integer() + gpus - 1) / gpus;
  if (std::ssize(folder_entries(sharers)) <= seen * ranks_per_gpu) return "";
  return start + (seen == 0 ? " none" : " and other ranks the same " + std::to_string(seen)) +
         " of the trial's " + count_of(gpus, "GPU") +
         " there; if that is meant, choose the GPUs in the launcher's args or in env";
}

/// The variable in which the launcher that gave `rank_variable` counts the ranks of one host.
std::string local_rank_variable(const std::string& rank_variable) {
  if (rank_variable == "OMPI_COMM_WORLD_RANK") return "OMPI_COMM_WORLD_LOCAL_RANK";
  if (rank_variable == "PMI_RANK") return "MPI_LOCALRANKID";
  return rank_variable == "SLURM_PROCID" ? "SLURM_LOCALID" : "";
}

/// Places a rank of mpirun or srun, which may deal the ranks out in any order, as long as each node gets its
/// number of them and the first node gets rank 0, at whose address the others meet.
void find_node_of(PlacedRank& placed, const Job& job, const fs::path& launcher_folder, int ranks_per_node) {
  const std::string start = "the launcher started rank " + std::to_string(placed.rank) + " on " + host_name();
  placed.node = std::min(placed.rank / ranks_per_node, job.nodes - 1);
  int local_rank = placed.rank - placed.node * ranks_per_node;

  const fs::path here = folder_of_this_host(launcher_folder);
  const std::vector<fs::path> nodes = folder_entries(here);
  const auto& names = job.launcher->rank_variables;
  const auto given =
      std::ranges::find_if(names, [&](const auto& name) { return placed.variables.contains(name); });
  const auto on_host = first_number(placed.variables, {local_rank_variable(*given)});
  if (nodes.size() == 1 && job.nodes > 1 && on_host && placed.rank != 0) {
    placed.node = std::stoi(nodes[0].filename());
    local_rank = *on_host;
  }

  const Value node = description_of(launcher_folder, placed.node);
  if (std::ranges::count(nodes, here / std::to_string(placed.node)) == 0) {
    placed.fault = start + ", but it belongs on " +
                   (node.is_null() ? "node " + std::to_string(placed.node) : node["host"].text());
  } else if (local_rank >= node["ranks"].integer()) {
    placed.fault = start + ", which then has more than its " + count_of(node["ranks"].integer(), "rank");
  }
  for (const auto& [name, value] : rank_variables(placed.rank, ranks_per_node, job.nodes))
    placed.variables[name] = value;
  placed.variables["LOCAL_RANK"] = std::to_string(local_rank);
  placed.variables["NODE_RANK"] = placed.variables["GROUP_RANK"] = std::to_string(placed.node);
}

/// Gives a rank of mpirun or srun its own node's lists of GPUs, where nobody chose the ones that it has.
/// Hydra copies the first node's to all ranks, ssh drops them, and from Slurm 23.11 on Open MPI's daemons get
/// all of the job's GPUs and not the trial's.
void restore_gpu_lists(Environment& variables, const Value& node, const Value& first_node) {
  if (variables.contains("SLURM_STEP_GPUS") && node["gpu_lists"].entries().empty()) {
    // A shorter list than the step's is a wrapper's choice.
    const auto commas = std::ranges::count(variables["SLURM_STEP_GPUS"], ',');
    std::erase_if(variables, [&](const auto& each) {
      return lists_usable_gpus(each.first) && std::ranges::count(each.second, ',') == commas;
    });
  }
  const bool has_none = gpu_lists(variables).entries().empty();
  for (const auto& [name, list] : node["gpu_lists"].entries()) {
    if (!has_none && !variables.contains(name)) continue;
    std::string& given = variables[name];
    if (has_none || first_node["gpu_lists"][name] == Value(given) || is_part_of(list.text(), given))
      given = list.text();
  }
}

/// DeepSpeed gives its P ranks the GPUs 0 to P-1, whichever the trial has. This makes them the trial's first
/// P.
void renumber_gpus(Environment& variables, const Value& node, int ranks_per_node) {
  constexpr const char* kList = "CUDA_VISIBLE_DEVICES";
  const std::string allowed = node["gpu_lists"][kList].text();
  const auto own = split(allowed, ',');
  const auto given = variables.find(kList);
  if (given == variables.end() || allowed.empty() || std::ssize(own) < ranks_per_node) return;
  std::vector<std::string> counted(ranks_per_node);
  for (int gpu = 0; gpu < ranks_per_node; ++gpu) counted[gpu] = std::to_string(gpu);
  if (given->second == join(counted, ","))
    given->second = join({own.begin(), own.begin() + ranks_per_node}, ",");
}

void correct_slurm_variables(PlacedRank& placed, const Job& job, const Value& node, int ranks_per_node) {
  Environment corrected = placed.variables;
  for (const auto& [name, value] : node["slurm"].entries()) corrected[name] = value.text();
  // The user's arguments may have told torchrun of other numbers.
  const int local_ranks = std::max(first_number(corrected, {"LOCAL_WORLD_SIZE"}).value_or(ranks_per_node), 1);
  align_slurm_variables(corrected, first_number(corrected, {"GROUP_RANK"}).value_or(placed.node), local_ranks,
                        job.nodes);
  if (job.launcher->rank_variables.front() != "SLURM_PROCID") {
    placed.variables = std::move(corrected);
  } else if (const auto share = corrected.find("SLURM_CPUS_PER_TASK"); share != corrected.end()) {
    // srun has set the others itself.
    placed.variables.insert(*share);
  }
}

}  // namespace

fs::path node_folder(const fs::path& launcher_folder, int node) {
  return launcher_folder / ("node-" + std::to_string(node));
}

void describe_node_for_ranks(const fs::path& launcher_folder, int node, int ranks_per_node,
                             const Environment& variables) {
  make_directories(node_folder(launcher_folder, node));
  write_file_atomically(node_folder(launcher_folder, node) / kNodeDescription,
                        to_json(Value::map({{"host", host_name()},
                                            {"ranks", ranks_per_node},
                                            {"gpus", find_gpus(variables).count},
                                            {"gpu_lists", gpu_lists(variables)},
                                            {"slurm", map_value(slurm_variables_of_node(variables))}})));
  make_directories(folder_of_this_host(launcher_folder));
  open_to_write(folder_of_this_host(launcher_folder) / std::to_string(node));
}

PlacedRank place_rank(const Job& job, const fs::path& launcher_folder, Environment variables) {
  const int ranks_per_node = std::max(required_number(variables, {"NPROC_PER_NODE"}), 1);
  PlacedRank placed{.rank = required_number(variables, job.launcher->rank_variables)};
  placed.variables = std::move(variables);
  // A launcher that sets RANK sets the rest too, and starts only its own node's ranks.
  const bool is_from_afar = job.launcher->rank_variables.front() != "RANK";
  if (is_from_afar) {
    find_node_of(placed, job, launcher_folder, ranks_per_node);
  } else {
    placed.node = required_number(placed.variables, {kLauncherNodeVariable});
  }
  if (!placed.fault.empty()) return placed;

  const Value node = description_of(launcher_folder, placed.node);
  if (!chooses_gpus(job)) {
    if (is_from_afar) {
      restore_gpu_lists(placed.variables, node, description_of(launcher_folder, 0));
    } else if (!counts_within_rocr(placed.variables)) {
      renumber_gpus(placed.variables, node, ranks_per_node);
    }
    placed.fault = gpu_fault(placed, node, node_folder(launcher_folder, placed.node));
  }
  correct_slurm_variables(placed, job, node, ranks_per_node);
  return placed;
}

}  // namespace paceline::agent
