#include "launch/backends/slurm/trials.h"

#include <poll.h>

#include <algorithm>

#include "agent/masking.h"
#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "job/architecture.h"
#include "launch/backends/slurm/scripts.h"
#include "launch/placed.h"

namespace paceline::launch::slurm {
namespace {

constexpr double kRoundSeconds = 0.2;
constexpr const char* kOtherArchitectureAdvice = "; choose other nodes with partition, constraint or exclude";

/// Finds what the job's script says on a node of another architecture, among srun's own complaints.
std::optional<JobEnd> refusal_by_a_node(const fs::path& output) {
  const std::string tail = read_file_end(output, kMebibyte);
  for (const std::string_view line : split(tail, '\n')) {
    if (contains_any(line, {kBeforeOwnArchitecture}))
      return JobEnd{.error = printable(line) + kOtherArchitectureAdvice};
  }
  return std::nullopt;
}

/// A placed job has no other nodes to go to, so it is not tried again while one of its own is down.
JobEnd with_dead_nodes(const Job& job, JobEnd end) {
  if (job.hosts.empty() || end.error.empty() || end.retry_is_free || is_unavailable_error(end.error))
    return end;
  const std::vector<FleetHost> dead = dead_nodes(job.hosts);
  return dead.empty() ? end : JobEnd{.error = unavailable_error(dead)};
}

}  // namespace

std::string Trials::submit(const Job& job, const fs::path& folder) {
  const SlurmTarget settings = settings_for(job, target_);
  if (!settings.nodelist.empty() && listed_nodes(settings) < job.nodes)
    throw RunError("too few nodes of the nodelist are left without " + join(settings.exclude, ", "));
  // Only Slurm knows which nodes a batch script may get.
  if (job.batch_script.empty()) check_architecture(settings);
  const Trial& trial = trials_.emplace(job.id, Trial{job, folder}).first->second;
  trial.mailbox.create();
  if (settings.preflight) {
    trial.mailbox.post(agent::Mailbox::kPreflight,
                       Value::map({{"gpus", settings.gpus_per_node}, {"idle", settings.exclusive}}));
  }
  return launch(trial);
}

bool Trials::adopt(const Job& job, const fs::path& folder, const std::string& handle) {
  Trial trial{job, folder};
  if (trial.mailbox.is_gone()) {
    const bool has_ended = ran_to_its_end(job.nodes, folder);
    if (has_ended) adopted_.push_back({.job_id = job.id});
    return has_ended;
  }
  if (!rejoin(trial, handle)) {
    trial.mailbox.remove();
    return false;
  }
  trial.look = trial.mailbox.read(agent::Mailbox::kLook).integer();
  const auto stop = stop_reason_named(trial.mailbox.read(agent::Mailbox::kStop).text());
  trials_.emplace(job.id, std::move(trial));
  if (stop) cancel(job.id, *stop);
  return true;
}

std::vector<JobEnd> Trials::wait(double seconds) {
  std::vector<JobEnd> ends = std::exchange(adopted_, {});
  if (ends.empty()) poll(nullptr, 0, static_cast<int>(seconds * 1000));
  if (monotonic_seconds() < next_round_) return ends;
  for (auto& [id, trial] : trials_) {
    if (!trial.script_ended && !trial.mailbox.read(agent::Mailbox::kEnded).is_null()) {
      trial.script_ended = true;
      queue_.hurry();
    }
    if (trial.kill_at && monotonic_seconds() >= *trial.kill_at) kill(trial);
  }
  queue_.poll();
  for (auto entry = trials_.begin(); entry != trials_.end();) {
    learn_nodes(entry->second);
    const auto said = take_end(entry->second);
    if (said) {
      ends.push_back(with_dead_nodes(entry->second.job, conclude(entry->second, *said)));
      ends.back().job_id = entry->first;
      entry->second.mailbox.remove();
    }
    entry = said ? trials_.erase(entry) : std::next(entry);
  }
  next_round_ = monotonic_seconds() + kRoundSeconds;
  return ends;
}

bool Trials::has_begun(const std::string& job_id) {
  const auto found = trials_.find(job_id);
  return found == trials_.end() || found->second.has_started();
}

void Trials::cancel(const std::string& job_id, StopReason reason) {
  constexpr double kMarginSeconds = 20;
  const auto found = trials_.find(job_id);
  if (found == trials_.end()) return;
  Trial& trial = found->second;
  trial.stop = reason;
  trial.mailbox.post(agent::Mailbox::kStop, name_of(reason));
  // After any other request the clean-up steps still run, for as long as they need.
  if (reason != StopReason::kCancelled) return;
  // Agents that end by themselves write their records.
  trial.kill_at = monotonic_seconds() + trial.job.stop_grace + kMarginSeconds;
  if (!trial.has_started()) kill(trial);
}

std::optional<trace::LiveProgress> Trials::progress(const std::string& job_id) {
  const auto found = trials_.find(job_id);
  if (found == trials_.end() || found->second.awaits_nodes) return std::nullopt;
  Trial& trial = found->second;
  trace::PartialProgress sum;
  int answers = 0;
  for (const Value& note : trial.mailbox.read_for_nodes(agent::Mailbox::kProgress)) {
    // A node's last answer has no number, and stands for good.
    if (!note["look"].is_null() && note["look"].integer() != trial.look) continue;
    sum.add(trace::partial_progress_from(note["progress"]));
    ++answers;
  }
  const bool is_whole = answers == trial.job.nodes;
  if (is_whole || trial.look == 0) trial.mailbox.post(agent::Mailbox::kLook, ++trial.look);
  return is_whole ? std::optional(sum.whole()) : std::nullopt;
}

LookAnswers Trials::look(const std::string& job_id, const LookRequest& request) {
  const auto found = trials_.find(job_id);
  if (found == trials_.end()) return {.is_whole = true};
  Trial& trial = found->second;
  if (trial.stacks.turn_to(request)) trial.mailbox.post(agent::Mailbox::kStacks, look_request_line(request));
  trial.stacks.collect(trial.folder, trial.job.nodes);
  return trial.stacks;
}

void Trials::learn_nodes(Trial& trial) {
  const Value granted = trial.awaits_nodes ? trial.mailbox.read(agent::Mailbox::kAllocation) : Value();
  if (granted.is_null()) return;
  trial.awaits_nodes = false;
  trial.job.nodes = static_cast<int>(granted["nodes"].integer());
  const std::string errors = granted["errors"] == granted["output"] ? "" : " and " + granted["errors"].text();
  news_.push_back(trial.job.name + " is Slurm job " + granted["job"].text() + " on " +
                  count_of(trial.job.nodes, "node") + "; its output also goes to " +
                  granted["output"].text() + errors);
}

void Trials::check_architecture(const SlurmTarget& settings) {
  if (!nodes_) nodes_ = parse_nodes(show({"nodes"}));
  const auto allocation = nodes_of_surrounding_allocation();
  const std::string problem = architecture_problem(*nodes_, settings, allocation);
  if (!problem.empty()) throw RunError(problem + kOtherArchitectureAdvice);
}

std::optional<JobEnd> Trials::exclude_unfit_nodes(const Trial& trial) {
  std::vector<std::string> faults;
  std::vector<FleetHost> unfit;
  bool is_news = false;
  for (const Value& check : trial.mailbox.read_for_nodes(agent::Mailbox::kChecked)) {
    const std::string host = check["host"].text();
    if (check["fault"].text().empty()) continue;
    faults.push_back(host + " " + check["fault"].text());
    unfit.push_back({host, "it " + check["fault"].text()});
    if (!trial.job.hosts.empty() || std::ranges::count(target_.exclude, host) > 0) continue;
    target_.exclude.push_back(host);
    is_news = true;
  }
  if (faults.empty()) return std::nullopt;
  if (!trial.job.hosts.empty()) return JobEnd{.error = unavailable_error(unfit)};
  return JobEnd{
      .error = join(faults, "; ") + ", so the preflight excludes " + (faults.size() > 1 ? "them" : "it"),
      .worth_retrying = true,
      .retry_is_free = is_news};
}

JobEnd Trials::conclude(const Trial& trial, JobEnd said) {
  const std::vector<NodeRecord> records = readable_node_records(trial.folder);
  const bool all_reported = std::ssize(records) >= trial.job.nodes;
  if (!all_reported) agent::mask_outputs(trial.job, trial.folder);
  const bool interrupted = trial.was_interrupted();
  const auto ran_through = [](const NodeRecord& record) { return !record.stopped && record.error.empty(); };
  if (all_reported && std::ranges::all_of(records, ran_through)) return {};
  if (auto unfit = exclude_unfit_nodes(trial)) return std::move(*unfit);
  if (auto refusal = refusal_by_a_node(trial.folder / kOutputFile)) return std::move(*refusal);
  if (trial.stop == StopReason::kCancelled) {
    if (!interrupted && ran_to_its_end(trial.job.nodes, trial.folder)) return {};
    return {.error = "the job was interrupted", .worth_retrying = true, .retry_is_free = true};
  }
  // Slurm's word comes before the records': where it ends a job, ranks die that have done nothing wrong.
  // At the time limit, the agents beside a batch script may be killed before they hear of it.
  const bool can_be_judged = all_reported || (!trial.job.batch_script.empty() && trial.has_started());
  if (!said.error.empty() || said.out_of_memory || (said.timed_out && can_be_judged)) return said;
  if (all_reported && !interrupted) return {};
  const fs::path output = trial.folder / kOutputFile;
  if (!fs::exists(output)) {
    return {.error = "the job wrote nothing to " + trial.folder.string() +
                     "; the run's folder must be on storage that the nodes share" +
                     (trial.awaits_nodes ? ", and the folders of the script's --output and --error must exist"
                                         : "")};
  }
  if (!trial.has_started()) return {.error = "the job could not start" + last_words_in(output)};
  const std::string what = all_reported ? "a signal ended the job"
                                        : "only " + std::to_string(records.size()) + " of " +
                                              count_of(trial.job.nodes, "node") + " reported back";
  return {.error = what + last_words_in(output), .worth_retrying = !said.timed_out};
}

}  // namespace paceline::launch::slurm
