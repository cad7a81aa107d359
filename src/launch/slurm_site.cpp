#include "launch/slurm_site.h"

#include <algorithm>

#include "base/process.h"
#include "base/text.h"

namespace paceline::launch {
namespace {

/// A missing client counts as one that fails.
Captured ask_slurm(std::vector<std::string> words, double seconds) {
  if (!find_program(words[0], environment_variable("PATH").value_or(""))) return {.status = {.code = 127}};
  return run_captured({.arguments = std::move(words)}, seconds);
}

}  // namespace

std::optional<int> slurm_gpus_per_node(const std::vector<std::string>& partitions) {
  constexpr double kPatienceSeconds = 120;
  // Its lines are such as "main* gpu:mi300:8(S:0-1),nic:2", where the asterisk marks the default partition.
  const Captured answer = ask_slurm({"sinfo", "--noheader", "--format=%P %G"}, kPatienceSeconds);
  std::optional<int> fewest;
  for (const std::string_view line : split(answer.out, '\n')) {
    const std::string_view name = line.substr(0, line.find(' '));
    const bool is_wanted = partitions.empty()
                               ? name.ends_with('*')
                               : std::ranges::count(partitions, name.substr(0, name.find('*'))) > 0;
    if (!is_wanted) continue;
    int gpus = 0;
    for (std::string_view resource : split(trim(line.substr(name.size())), ',')) {
      resource = resource.substr(0, resource.find('('));
      if (resource.starts_with("gpu:"))
        gpus += static_cast<int>(parse_integer(resource.substr(resource.rfind(':') + 1)).value_or(0));
    }
    if (fewest.value_or(0) == 0 || (gpus > 0 && gpus < *fewest)) fewest = gpus;
  }
  return fewest;
}

std::optional<std::string> list_slurm_nodes(double seconds) {
  const Captured answer = ask_slurm({"sinfo", "--noheader", "-o", "%P|%t|%u|%N"}, seconds);
  return answer.status.ok() ? std::optional(answer.out) : std::nullopt;
}

std::string list_slurm_jobs(double seconds) {
  const Captured answer =
      ask_slurm({"squeue", "--states=running,pending", "--noheader", "-o", "%P|%T|%N|%u"}, seconds);
  return answer.status.ok() ? answer.out : "";
}

bool slurm_counts_gpus(double seconds) {
  const Captured answer = ask_slurm({"scontrol", "show", "config"}, seconds);
  return !answer.status.ok() || std::ranges::any_of(split(answer.out, '\n'), [](std::string_view line) {
    return line.find("GresTypes") != std::string_view::npos && line.find("gpu") != std::string_view::npos;
  });
}

bool slurm_lacks_pyxis(double seconds) {
  const Captured answer = ask_slurm({"srun", "--container-image=none", "--version"}, seconds);
  return answer.err.find("unrecognized option") != std::string::npos;
}

}  // namespace paceline::launch
