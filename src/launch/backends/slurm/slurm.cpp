#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "agent/containers/payload.h"
#include "agent/masking.h"
#include "agent/slurm/mailbox.h"
#include "base/errors.h"
#include "base/host_ranges.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "job/architecture.h"
#include "launch/backends/backends.h"
#include "launch/backends/slurm/nodes.h"
#include "launch/backends/slurm/queue.h"
#include "launch/backends/slurm/scripts.h"

namespace paceline::launch {
namespace slurm {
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

/// Trials is the part of a Slurm backend that is the same whether a trial is a job of its own or a step in an
/// allocation: it talks with the agents, and reads what they left.
class Trials : public Backend {
 public:
  std::size_t capacity() const override { return target_.parallel; }

  std::string submit(const Job& job, const fs::path& folder) override {
    const SlurmTarget settings = settings_for(job, target_);
    if (!settings.nodelist.empty() && listed_nodes(settings) < job.nodes)
      throw RunError("too few nodes of the nodelist are left without " + join(settings.exclude, ", "));
    check_architecture(settings);
    const Trial& trial = trials_.emplace(job.id, Trial{job, folder}).first->second;
    trial.mailbox.create();
    if (settings.preflight) {
      trial.mailbox.post(agent::Mailbox::kPreflight,
                         Value::map({{"gpus", settings.gpus_per_node}, {"idle", settings.exclusive}}));
    }
    return launch(trial);
  }

  bool adopt(const Job& job, const fs::path& folder, const std::string& handle) override {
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

  std::vector<JobEnd> wait(double seconds) override {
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
      const auto said = take_end(entry->second);
      if (said) {
        ends.push_back(conclude(entry->second, *said));
        ends.back().job_id = entry->first;
        entry->second.mailbox.remove();
      }
      entry = said ? trials_.erase(entry) : std::next(entry);
    }
    next_round_ = monotonic_seconds() + kRoundSeconds;
    return ends;
  }

  bool has_begun(const std::string& job_id) override {
    const auto found = trials_.find(job_id);
    return found == trials_.end() || found->second.has_started();
  }

  void cancel(const std::string& job_id, StopReason reason) override {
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

  std::optional<trace::LiveProgress> progress(const std::string& job_id) override {
    const auto found = trials_.find(job_id);
    if (found == trials_.end()) return std::nullopt;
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

 protected:
  struct Trial {
    Job job;
    fs::path folder;
    agent::Mailbox mailbox{folder, job.id};
    /// Why we have asked the job to stop, and when to kill it if it has not.
    std::optional<StopReason> stop;
    std::optional<double> kill_at;
    bool script_ended = false;
    std::int64_t look = 0;

    bool has_started() const { return !mailbox.read(agent::Mailbox::kStarted).is_null(); }
    bool was_interrupted() const { return !mailbox.read(agent::Mailbox::kInterrupted).is_null(); }
  };

  explicit Trials(SlurmTarget target) : target_(std::move(target)), queue_(news_) {}

  /// Returns Slurm's id for it, if there is one yet.
  virtual std::string launch(const Trial& trial) = 0;
  /// Picks up an earlier Paceline's trial. Returns false when nothing of it ever reached a node, or will.
  virtual bool rejoin(const Trial& trial, const std::string& handle) = 0;
  /// What Slurm has to say once the trial is over. Not called again after that.
  virtual std::optional<JobEnd> take_end(const Trial& trial) = 0;
  virtual void kill(const Trial& trial) = 0;

  /// Its `exclude` grows with what the preflight finds.
  SlurmTarget target_;
  Queue queue_;
  std::map<std::string, Trial> trials_;

 private:
  void check_architecture(const SlurmTarget& settings) {
    if (!nodes_) nodes_ = parse_nodes(show({"nodes"}));
    const auto allocation = expand_hosts(
        environment_variable("SLURM_JOB_ID") ? environment_variable("SLURM_JOB_NODELIST").value_or("") : "");
    const std::string problem = architecture_problem(*nodes_, settings, allocation);
    if (!problem.empty()) throw RunError(problem + kOtherArchitectureAdvice);
  }

  std::optional<JobEnd> exclude_unfit_nodes(const Trial& trial) {
    std::vector<std::string> faults;
    bool is_news = false;
    for (const Value& check : trial.mailbox.read_for_nodes(agent::Mailbox::kChecked)) {
      const std::string host = check["host"].text();
      if (check["fault"].text().empty()) continue;
      faults.push_back(host + " " + check["fault"].text());
      if (std::ranges::count(target_.exclude, host) > 0) continue;
      target_.exclude.push_back(host);
      is_news = true;
    }
    if (faults.empty()) return std::nullopt;
    return JobEnd{
        .error = join(faults, "; ") + ", so the preflight excludes " + (faults.size() > 1 ? "them" : "it"),
        .worth_retrying = true,
        .retry_is_free = is_news};
  }

  JobEnd conclude(const Trial& trial, JobEnd said) {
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
    if (!said.error.empty() || said.out_of_memory || (said.timed_out && all_reported)) return said;
    if (all_reported && !interrupted) return {};
    const fs::path output = trial.folder / kOutputFile;
    if (!fs::exists(output)) {
      return {.error = "the job wrote nothing to " + trial.folder.string() +
                       "; the run's folder must be on storage that the nodes share"};
    }
    if (!trial.has_started()) return {.error = "the job could not start" + last_words_in(output)};
    const std::string what = all_reported ? "a signal ended the job"
                                          : "only " + std::to_string(records.size()) + " of " +
                                                count_of(trial.job.nodes, "node") + " reported back";
    return {.error = what + last_words_in(output), .worth_retrying = !said.timed_out};
  }

  std::optional<std::vector<NodeFacts>> nodes_;
  std::vector<JobEnd> adopted_;
  double next_round_ = 0;
};

/// BatchBackend submits each trial as a job of its own.
class BatchBackend : public Trials {
 public:
  explicit BatchBackend(SlurmTarget target) : Trials(std::move(target)) {}

 private:
  std::string launch(const Trial& trial) override {
    const std::string name = job_name(trial.job.id);
    const SlurmTarget settings = settings_for(trial.job, target_);
    write_file_atomically(trial.folder / kSlurmScriptFile,
                          job_script(settings, trial.job, trial.folder, agent::payload_folder()));
    std::vector<std::string> busy;
    for (const auto& each : nodes_taken_) busy.insert(busy.end(), each.second.begin(), each.second.end());
    nodes_taken_[name] = choose_nodes(settings, trial.job.nodes, busy);
    queue_.submit(name, {.arguments = job_command(settings, trial.job, trial.folder, busy),
                         .environment = secrets_for_agent(trial.job)});
    return queue_.find(name)->listed.id;
  }

  bool rejoin(const Trial& trial, const std::string& handle) override {
    const std::string name = job_name(trial.job.id);
    queue_.adopt(name);
    // The journal's handle may be an earlier attempt's, unless this one has got as far as a node.
    if (queue_.find(name)->vanished && trial.has_started()) queue_.adopt(name, handle);
    const bool is_lost = queue_.find(name)->vanished && !trial.has_started();
    if (is_lost) queue_.forget(name);
    return !is_lost;
  }

  std::optional<JobEnd> take_end(const Trial& trial) override {
    const std::string name = job_name(trial.job.id);
    const Queue::Entry& entry = *queue_.find(name);
    std::optional<JobEnd> end = entry.end;
    if (!end) return end;
    if (entry.vanished && !trial.has_started())
      end = {.error = "Slurm no longer knows job " + entry.listed.id, .worth_retrying = true};
    if (entry.listed.id.empty() && !end->error.empty() && !target_.exclude.empty())
      end->error += " (excluded: " + join(target_.exclude, ",") + ")";
    queue_.forget(name);
    nodes_taken_.erase(name);
    return end;
  }

  void kill(const Trial& trial) override { queue_.cancel(job_name(trial.job.id)); }

  std::map<std::string, std::vector<std::string>> nodes_taken_;
};

constexpr double kLeaseSeconds = 20;

/// A step's script holds a lock on itself, by which a later Paceline can tell that it is still running.
bool is_script_running(const fs::path& folder) {
  const Descriptor script(open((folder / kSlurmScriptFile).c_str(), O_RDWR | O_CLOEXEC));
  return flock(script.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

/// AllocationBackend runs trials as steps of the allocation `existing` or, when that is empty, of one that it
/// asks for.
class AllocationBackend : public Trials {
 public:
  AllocationBackend(SlurmTarget target, int trial_nodes, std::string existing)
      : Trials(std::move(target)), trial_nodes_(trial_nodes), existing_(std::move(existing)) {
    target_.one_allocation = existing_.empty();
  }

  /// An allocation in which trials still run is left for `resume`, or for its lease to run out.
  ~AllocationBackend() override {
    if (!existing_.empty() || any_step_runs()) return;
    try {
      queue_.cancel(allocation_name(run_));
    } catch (const std::exception&) {
      return;
    }
  }

 private:
  struct Step {
    bool launched = false;
    /// 0 when it is an earlier Paceline's child, or has been reaped.
    pid_t child = 0;
    bool killed = false;
    /// The number of polls when it was first seen to be over.
    std::optional<int> over_at_poll;
  };

  std::string launch(const Trial& trial) override {
    steps_[trial.job.id] = {};
    return allocation().listed.id;
  }

  bool rejoin(const Trial& trial, const std::string& /*handle*/) override {
    if (!trial.has_started() && !is_script_running(trial.folder)) return false;
    steps_[trial.job.id] = {.launched = true};
    allocation();
    return true;
  }

  std::optional<JobEnd> take_end(const Trial& trial) override {
    renew_lease();
    Step& step = steps_.at(trial.job.id);
    std::optional<JobEnd> end = step.launched ? end_of_step(trial, step) : start_when_granted(trial, step);
    if (end) steps_.erase(trial.job.id);
    return end;
  }

  void kill(const Trial& trial) override {
    Step& step = steps_.at(trial.job.id);
    if (!std::exchange(step.killed, true) && step.child != 0) ::kill(-step.child, SIGTERM);
  }

  bool any_step_runs() const {
    return std::ranges::any_of(steps_, [](const auto& each) { return each.second.launched; });
  }

  /// The run's allocation. The first call looks for one that an earlier Paceline left.
  const Queue::Entry& allocation() {
    const std::string name = allocation_name(run_);
    if (queue_.find(name) == nullptr) {
      queue_.adopt(name, existing_);
      excluded_ = target_.exclude.size();
    }
    return *queue_.find(name);
  }

  void ask_for_allocation() {
    queue_.cancel(allocation_name(run_));
    write_file_atomically(allocation_script_path(run_), allocation_script(run_));
    queue_.submit(allocation_name(run_), {.arguments = allocation_command(target_, trial_nodes_, run_)});
    excluded_ = target_.exclude.size();
    is_awaited_ = true;
  }

  void renew_lease() {
    if (!existing_.empty() || monotonic_seconds() < next_renewal_) return;
    utimensat(AT_FDCWD, allocation_script_path(run_).c_str(), nullptr, 0);
    next_renewal_ = monotonic_seconds() + kLeaseSeconds;
  }

  std::optional<JobEnd> start_when_granted(const Trial& trial, Step& step) {
    if (step.killed) return JobEnd{};
    const Queue::Entry& held = allocation();
    if (held.end && !existing_.empty()) throw RunError("the Slurm allocation " + existing_ + " has ended");
    if (held.end && std::exchange(is_awaited_, false)) {
      if (!held.end->error.empty()) return held.end;
      return JobEnd{.error =
                        "the allocation ended as soon as it began; the run's folder must be on storage "
                        "that the nodes share"};
    }
    const bool has_unfit_nodes = existing_.empty() && target_.exclude.size() != excluded_;
    if (held.end || has_unfit_nodes) {
      if (!any_step_runs()) ask_for_allocation();
    } else if (held.listed.state == "RUNNING") {
      is_awaited_ = false;
      if (!learn_gpus(held.listed.id)) {
        return JobEnd{.error = "scontrol does not say which GPUs the allocation " + held.listed.id +
                               " has on each node",
                      .worth_retrying = true};
      }
      start(trial, step, held.listed.id);
    }
    return std::nullopt;
  }

  /// Returns false when Slurm does not answer, and a step that asked for nothing would get too few GPUs.
  bool learn_gpus(const std::string& allocation_id) {
    if (gpus_held_.contains(allocation_id)) return true;
    const std::string job = show({"job", allocation_id});
    if (job.empty()) return !may_count_gpus_by_task(target_);
    gpus_held_[allocation_id] = gpus_to_ask_for(job, allocation_id);
    return true;
  }

  void start(const Trial& trial, Step& step, const std::string& allocation_id) {
    const fs::path path = trial.folder / kSlurmScriptFile;
    SlurmTarget settings = settings_for(trial.job, target_);
    const auto known = gpus_held_.find(allocation_id);
    const auto held = known == gpus_held_.end() ? std::map<std::string, int>() : known->second;
    const int gpus = choose_gpus(held, trial.job.nodes, settings);
    const auto has_more = [&](const auto& node) { return gpus > 0 && node.second > gpus; };
    if (std::ranges::any_of(held, has_more)) {
      news_.push_back(printable(trial.job.name) + " gets " + count_of(gpus, "GPU") +
                      " on each node, since not all of its nodes have more");
    }
    write_file_atomically(
        path, job_script(settings, trial.job, trial.folder, agent::payload_folder(), allocation_id, gpus));
    const Descriptor lock = open_to_read(path);
    flock(lock.get(), LOCK_SH);
    const Descriptor nowhere = open_to_write("/dev/null");
    step = {.launched = true,
            .child = spawn({.arguments = {"bash", path},
                            .environment = secrets_for_agent(trial.job),
                            .input = lock.get(),
                            .output = nowhere.get(),
                            .errors = nowhere.get(),
                            .own_session = true})};
  }

  std::optional<JobEnd> end_of_step(const Trial& trial, Step& step) {
    if (step.child != 0 && waitpid(step.child, nullptr, WNOHANG) == 0) return std::nullopt;
    step.child = 0;
    if (step.killed) return JobEnd{};
    if (!step.over_at_poll && is_script_running(trial.folder)) return std::nullopt;
    if (trial.stop == StopReason::kCancelled ||
        (!trial.was_interrupted() && ran_to_its_end(trial.job.nodes, trial.folder)))
      return JobEnd{};

    // Something broke it off, and the allocation's fate may say what.
    const Queue::Entry& held = allocation();
    if (!step.over_at_poll) {
      step.over_at_poll = queue_.polls();
      queue_.hurry();
    }
    if (!held.end && (queue_.polls() == step.over_at_poll || held.listed.state == "COMPLETING"))
      return std::nullopt;
    if (!held.end) return JobEnd{};
    if (!held.end->error.empty() && trial.has_started()) return held.end;
    return JobEnd{.error = "the allocation " + held.listed.id + " ended (" + held.listed.state + ")",
                  .worth_retrying = true};
  }

  int trial_nodes_;
  std::string existing_;
  std::map<std::string, Step> steps_;
  /// For each allocation, what `gpus_to_ask_for` has found.
  std::map<std::string, std::map<std::string, int>> gpus_held_;
  /// We have asked for the allocation, and no trial has run in it yet.
  bool is_awaited_ = false;
  /// How many nodes were excluded when the allocation was asked for.
  std::size_t excluded_ = 0;
  double next_renewal_ = 0;
};

}  // namespace
}  // namespace slurm

std::unique_ptr<Backend> backend_for(const SlurmTarget& target, const Experiment& experiment) {
  require_programs({"sbatch", "squeue", "scancel", "srun"}, "slurm");
  SlurmTarget shared = target;
  shared.parallel = trials_at_once(experiment);
  const std::string existing = environment_variable("SLURM_JOB_ID").value_or("");
  if (existing.empty() && !target.one_allocation) return std::make_unique<slurm::BatchBackend>(shared);
  return std::make_unique<slurm::AllocationBackend>(shared, slurm::most_nodes(target, experiment), existing);
}

}  // namespace paceline::launch
