#include "launch/backends/slurm/queue.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"

namespace paceline::launch::slurm {
namespace {

/// Whether the reason is a limit on one job, which waiting does not lift. PartitionNodeLimit is not one: it
/// also means that nodes are down.
bool can_never_start(std::string_view reason) {
  const bool limits_one_job =
      (reason.starts_with("QOSMax") || reason.starts_with("AssocMax")) &&
      (reason.find("PerJob") != std::string_view::npos || reason.ends_with("PerNode"));
  return limits_one_job || reason.starts_with("QOSMin") ||
         is_among(
             reason,
             "PartitionTimeLimit BadConstraints DependencyNeverSatisfied AccountNotAllowed QOSNotAllowed");
}

/// Slurm forgets an ended job after five minutes, by default.
constexpr double kLongestPause = 30;
/// A job stays COMPLETING, and hides how it ended, for as long as a dead node is not given up.
constexpr double kLongestCompleting = 900;
constexpr int kMostRefusalsInPoll = 3;

/// The state of a job that `squeue` has forgotten. Many sites keep no accounts, or only a file of completed
/// jobs.
std::string state_in_accounts(const std::string& id) {
  if (id.empty() || !find_program("sacct")) return "";
  for (const char* source : {"--allocations", "--completion"}) {
    const Captured answer =
        ask({.arguments = {"sacct", source, "--noheader", "--parsable2", "--format=State", "--jobs=" + id}});
    const std::string_view last = split(trim(answer.out), '\n').back();
    // "CANCELLED by 1000"
    if (answer.status.ok() && !last.empty()) return std::string(split(last, ' ').front());
  }
  return "";
}

/// The job's id, from among a site's notices that `sbatch` may also print.
std::string id_in(std::string_view sbatch_output) {
  for (const std::string_view line : split(sbatch_output, '\n')) {
    const std::string_view id = trim(split(line, ';').front());
    if (parse_integer(id)) return std::string(id);
  }
  return "";
}

std::string name_in_listing(std::string_view name_and_script) {
  const fs::path script = trim(name_and_script);
  const bool is_ours = script.extension() == kNamingSuffix && script.stem().string().starts_with("paceline-");
  return is_ours ? script.stem().string() : std::string(trim(split(name_and_script, '\t').front()));
}

}  // namespace

std::vector<Listed> parse_listing(std::string_view text) {
  std::vector<Listed> jobs;
  for (const std::string_view line : split(text, '\n')) {
    const auto fields = split(line, '|');
    if (fields.size() < 5) continue;
    jobs.push_back({std::string(trim(fields[0])), std::string(fields[1]), std::string(fields[2]),
                    name_in_listing(line.substr(fields[4].data() - line.data())), std::string(fields[3])});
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
  // Slurm shows the reason of one partition, and the job may yet start in another.
  const bool has_choice =
      job.partitions.find(',') != std::string::npos && job.reason != "DependencyNeverSatisfied";
  if (state == "PENDING" && !has_choice && can_never_start(job.reason))
    return error("can never start: " + job.reason, false);
  return std::nullopt;
}

bool is_passing_refusal(std::string_view sbatch_errors) {
  return contains_any(lowercase(sbatch_errors),
                      {"maxsubmitjob", "grpsubmitjob", "temporarily un", "unable to contact slurm controller",
                       "socket timed out", "zero bytes were transmitted", "connection re", "standby mode",
                       "transport endpoint", "unexpected message"});
}

Queue::Queue(std::vector<std::string>& news) : news_(news), pace_("Slurm's controller", kLongestPause) {
  // These variables would hide our jobs from us, or make `scancel` ask questions.
  for (const auto& variable : current_environment()) {
    const std::string& name = variable.first;
    if (name.starts_with("SQUEUE_") || name.starts_with("SCANCEL_") || name == "SBATCH_WAIT" ||
        name == "SBATCH_ARRAY_INX") {
      unsetenv(name.c_str());
    }
  }
}

const Queue::Entry* Queue::find(const std::string& name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() ? nullptr : &found->second;
}

void Queue::submit(const std::string& name, SpawnRequest sbatch) {
  if (polls_ == 0) list_jobs();
  Entry& entry = entries_[name] = {.listed = {.name = name}, .unsent = std::move(sbatch)};
  for (const Listed& job : listing_) {
    if (job.name == name) entry.namesakes.insert(job.id);
  }
  send(entry);
  pace_.hurry();
}

void Queue::adopt(const std::string& name, const std::string& id) {
  if (polls_ == 0) list_jobs();
  update(entries_[name] = {.listed = {.id = id, .name = name}});
  send_cancels();
}

void Queue::cancel(const std::string& name) {
  const auto found = entries_.find(name);
  if (found == entries_.end() || found->second.end || std::exchange(found->second.unwanted, true)) return;
  send_cancels();
  pace_.hurry();
}

void Queue::poll() {
  const bool any_alive = std::ranges::any_of(entries_, [](const auto& each) { return !each.second.end; });
  if (!any_alive || !pace_.is_due()) return;
  const int before = polls_;
  list_jobs();
  if (polls_ == before) return;
  for (auto& each : entries_) update(each.second);
  send_cancels();
}

void Queue::list_jobs() {
  // %A is the id in SLURM_JOB_ID. For a task of an array, %i would be BASE_INDEX.
  const Captured answer =
      ask({.arguments = {"squeue", "--noheader", "--all", "--states=all",
                         "--user=" + std::to_string(getuid()), "--format=%A|%T|%r|%P|%j\t%o"}});
  if (!answer.status.ok()) return pace_.failed(last_words(answer), news_);
  pace_.answered(news_);
  listing_ = parse_listing(answer.out);
  ++polls_;
  refusals_ = 0;
}

void Queue::update(Entry& entry) {
  if (entry.end) return;
  const Listed* found = nullptr;
  for (const Listed& job : listing_) {
    const bool is_it = entry.listed.id.empty()
                           ? job.name == entry.listed.name && !entry.namesakes.contains(job.id)
                           : job.id == entry.listed.id;
    if (is_it && (found == nullptr || parse_integer(job.id) > parse_integer(found->id))) found = &job;
  }
  if (found == nullptr && entry.unsent && !entry.unwanted) return send(entry);
  entry.unsent.reset();
  if (found == nullptr) {
    entry.listed.state = state_in_accounts(entry.listed.id);
    entry.vanished = !end_in_state(entry.listed);
    entry.end = end_in_state(entry.listed).value_or(JobEnd{});
    return;
  }

  const bool is_everyday =
      found->reason.empty() || is_among(found->reason, "None Priority Resources Prolog Cleaning");
  const auto shares_reason = [&](const auto& each) { return each.second.listed.reason == found->reason; };
  if (found->state == "PENDING" && !is_everyday && std::ranges::none_of(entries_, shares_reason))
    news_.push_back("Slurm job " + found->id + " is waiting: " + printable(found->reason));
  entry.listed = *found;
  entry.end = end_in_state(*found);
  if (found->state == "COMPLETING" && !entry.completing_since) entry.completing_since = monotonic_seconds();
  if (found->state == "COMPLETING" && monotonic_seconds() - *entry.completing_since > kLongestCompleting)
    entry.end = JobEnd{};
  // A job in one of these states would stay in the queue unless it is cancelled.
  entry.unwanted |= entry.end && (found->state == "PENDING" || found->state.ends_with("_HOLD") ||
                                  found->state == "SPECIAL_EXIT");
}

void Queue::send(Entry& entry) {
  // Behind a limit on submitted jobs there may be hundreds, which would all get the same answer.
  if (refusals_ >= kMostRefusalsInPoll) return;
  const Captured answer = ask(*entry.unsent);
  if (answer.status.ok()) {
    // With no id, it is found by its name.
    entry.listed.id = id_in(answer.out);
    return entry.unsent.reset();
  }
  const std::string why = last_words(answer);
  if (!answer.timed_out && !is_passing_refusal(answer.err)) {
    entry.unsent.reset();
    entry.end = JobEnd{.error = "Slurm refused the job: " + why};
    return;
  }
  refusals_ = answer.timed_out ? kMostRefusalsInPoll : refusals_ + 1;
  if (why != std::exchange(refusal_, why)) news_.push_back("Slurm has not taken a job yet: " + why);
}

void Queue::send_cancels() {
  std::vector<std::string> command = {"scancel"};
  std::vector<Entry*> named;
  for (auto& [name, entry] : entries_) {
    if (!entry.unwanted || entry.cancel_sent || entry.listed.id.empty()) continue;
    command.push_back(entry.listed.id);
    named.push_back(&entry);
  }
  if (named.empty() || !ask({.arguments = command}).status.ok()) return;
  for (Entry* entry : named) entry->cancel_sent = true;
}

}  // namespace paceline::launch::slurm
