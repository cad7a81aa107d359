#include "launch/backends/slurm/states.h"

#include <algorithm>

#include "base/text.h"

namespace paceline::launch::slurm {
namespace {

/// Limits on one job, which waiting does not lift. PartitionNodeLimit is not one: it also means that nodes
/// are down.
bool can_never_start(std::string_view reason) {
  const bool limits_one_job =
      (reason.starts_with("QOSMax") || reason.starts_with("AssocMax")) &&
      (reason.find("PerJob") != std::string_view::npos || reason.ends_with("PerNode"));
  return limits_one_job || reason.starts_with("QOSMin") ||
         is_among(
             reason,
             "PartitionTimeLimit BadConstraints DependencyNeverSatisfied AccountNotAllowed QOSNotAllowed");
}

}  // namespace

std::vector<Listed> parse_listing(std::string_view text) {
  std::vector<Listed> jobs;
  for (const std::string_view line : split(text, '\n')) {
    const auto fields = split(line, '|');
    if (fields.size() < 4) continue;
    jobs.push_back({std::string(trim(fields[0])), std::string(fields[1]), std::string(fields[2]),
                    std::string(trim(line.substr(fields[3].data() - line.data())))});
  }
  return jobs;
}

std::optional<JobEnd> end_in_state(const Listed& job) {
  const auto error = [&](const std::string& what, bool worth_retrying) {
    return JobEnd{.error = "Slurm job " + job.id + " " + what, .worth_retrying = worth_retrying};
  };
  const std::string& state = job.state;
  if (is_among(state, "COMPLETED FAILED")) return JobEnd{};
  if (state == "TIMEOUT") return JobEnd{.timed_out = true};
  if (state == "OUT_OF_MEMORY") return JobEnd{.out_of_memory = true};
  if (state == "CANCELLED") return error("was cancelled from outside", false);
  if (state == "DEADLINE") return error("missed its deadline", false);
  if (state == "PREEMPTED") return error("was pre-empted", true);
  if (is_among(state, "NODE_FAIL BOOT_FAIL LAUNCH_FAILED RECONFIG_FAIL"))
    return error("lost a node (" + state + ")", true);
  if (is_among(state, "REQUEUE_HOLD SPECIAL_EXIT REVOKED") || job.reason.starts_with("launch failed"))
    return error("was taken off its nodes (" + (state == "PENDING" ? job.reason : state) + ")", true);
  if (state == "RESV_DEL_HOLD") return error("lost its reservation", false);
  if (state == "PENDING" && can_never_start(job.reason))
    return error("can never start: " + job.reason, false);
  return std::nullopt;
}

bool is_worth_telling(std::string_view reason) {
  return !reason.empty() && !is_among(reason, "None Priority Resources Prolog Cleaning");
}

bool is_passing_refusal(std::string_view sbatch_errors) {
  const std::string text = lowercase(sbatch_errors);
  const auto phrases = split(
      "maxsubmitjob|grpsubmitjob|temporarily un|unable to contact slurm controller|socket timed out|"
      "zero bytes were transmitted|connection re|standby mode|transport endpoint|unexpected message",
      '|');
  return std::ranges::any_of(phrases,
                             [&](std::string_view phrase) { return text.find(phrase) != std::string::npos; });
}

}  // namespace paceline::launch::slurm
