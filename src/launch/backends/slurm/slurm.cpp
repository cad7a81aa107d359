#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "agent/containers/payload.h"
#include "base/errors.h"
#include "base/host_ranges.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "launch/backends/backends.h"
#include "launch/backends/slurm/nodes.h"
#include "launch/backends/slurm/queue.h"
#include "launch/backends/slurm/scripts.h"
#include "launch/backends/slurm/trials.h"
#include "launch/placed.h"

namespace paceline::launch {
namespace slurm {
namespace {

/// BatchBackend submits each trial as a job of its own.
class BatchBackend : public Trials {
 public:
  explicit BatchBackend(SlurmTarget target) : Trials(std::move(target)) {}

 private:
  std::string launch(const Trial& trial) override {
    const std::string name = job_name(trial.job.id);
    const SlurmTarget settings = settings_for(trial.job, target_);
    write_file_atomically(script_path(trial.job, trial.folder),
                          job_script(settings, trial.job, trial.folder, agent::payload_folder()));
    std::vector<std::string> busy;
    if (trial.job.hosts.empty()) {
      for (const auto& each : nodes_taken_) busy.insert(busy.end(), each.second.begin(), each.second.end());
      nodes_taken_[name] = choose_nodes(settings, trial.job.nodes, busy);
    }
    queue_.submit(name, job_request(settings, trial.job, trial.folder, busy));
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
    std::optional<JobEnd> end = entry.end ? entry.end : end_on_dead_node(trial, entry);
    if (!end) {
      if (!trial.job.hosts.empty() && !entry.unwanted) give_up_if_overdue(trial, entry.listed);
      return end;
    }
    if (entry.vanished && !trial.has_started())
      end = {.error = "Slurm no longer knows job " + entry.listed.id, .worth_retrying = true};
    if (entry.listed.id.empty() && !end->error.empty() && !target_.exclude.empty())
      end->error += " (excluded: " + join(target_.exclude, ",") + ")";
    if (auto given_up = given_up_.extract(name)) end = {.error = std::move(given_up.mapped())};
    queue_.forget(name);
    nodes_taken_.erase(name);
    asked_about_nodes_.erase(name);
    return end;
  }

  void kill(const Trial& trial) override { queue_.cancel(job_name(trial.job.id)); }

  /// A job stays COMPLETING for as long as one of its nodes is silent, which would hold up a whole fleet.
  std::optional<JobEnd> end_on_dead_node(const Trial& trial, const Queue::Entry& entry) {
    constexpr double kPauseSeconds = 5;
    if (trial.job.hosts.empty() || !entry.completing_since) return std::nullopt;
    double& asked = asked_about_nodes_.try_emplace(entry.listed.name, *entry.completing_since).first->second;
    if (monotonic_seconds() - asked < kPauseSeconds) return std::nullopt;
    const std::vector<FleetHost> dead = dead_nodes(trial.job.hosts);
    asked = monotonic_seconds();
    return dead.empty() ? std::nullopt : std::optional(JobEnd{.error = unavailable_error(dead)});
  }

  /// The end comes once Slurm has dropped the job, which must not start behind our back.
  void give_up_if_overdue(const Trial& trial, const Listed& listed) {
    auto overdue = start_watch_.check(listed, trial.job.hosts, target_);
    if (!overdue || trial.has_started()) return;
    given_up_[job_name(trial.job.id)] = std::move(overdue->error);
    kill(trial);
  }

  std::map<std::string, std::vector<std::string>> nodes_taken_;
  /// Why each job was cancelled that had waited too long for its nodes.
  std::map<std::string, std::string> given_up_;
  std::map<std::string, double> asked_about_nodes_;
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
    if (const auto lost = among_left_out(trial.job.hosts); !lost.empty())
      return JobEnd{.error = unavailable_error(lost)};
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
      return start(trial, step, held.listed.id);
    } else if (!trial.job.hosts.empty() && existing_.empty()) {
      return mind_wait_for_fleet(held.listed);
    }
    return std::nullopt;
  }

  std::vector<FleetHost> among_left_out(const std::vector<std::string>& hosts) const {
    std::vector<FleetHost> lost;
    for (const std::string& host : hosts) {
      if (left_out_.contains(host)) lost.push_back({host, left_out_.at(host)});
    }
    return lost;
  }

  /// A fleet's allocation does without the nodes that keep it waiting.
  std::optional<JobEnd> mind_wait_for_fleet(const Listed& allocation) {
    if (hopeless_ && hopeless_->first == allocation.id) return JobEnd{.error = hopeless_->second};
    const auto overdue = start_watch_.check(allocation, target_.nodelist, target_);
    if (!overdue) return std::nullopt;
    if (overdue->unavailable.empty()) {
      hopeless_.emplace(allocation.id, overdue->error);
      return std::nullopt;
    }
    for (const auto& [name, why] : overdue->unavailable) left_out_[name] = why;
    std::erase_if(target_.nodelist, [&](const std::string& name) { return left_out_.contains(name); });
    if (!target_.nodelist.empty()) ask_for_allocation();
    return std::nullopt;
  }

  /// srun would only say that its request cannot be met.
  std::vector<FleetHost> outside_allocation(const Job& job, const std::string& allocation_id) {
    std::vector<FleetHost> outside;
    const std::string_view description = descriptions_[allocation_id];
    if (job.hosts.empty() || field_of(description, "JobId=") != allocation_id) return outside;
    const std::vector<std::string> held = expand_hosts(field_of(description, "NodeList="));
    for (const std::string& host : job.hosts) {
      if (std::ranges::count(held, host) == 0)
        outside.push_back({host, "not in the allocation " + allocation_id});
    }
    return outside;
  }

  /// What `gpus_to_ask_for` finds in the allocation. Nothing when Slurm does not answer, and a step that
  /// asked for no GPUs would get too few.
  std::optional<std::map<std::string, int>> gpus_in_allocation(const std::string& allocation_id) {
    std::string& description = descriptions_[allocation_id];
    if (description.empty()) description = show({"job", allocation_id});
    if (description.empty() && may_count_gpus_by_task(target_)) return std::nullopt;
    return gpus_to_ask_for(description, allocation_id);
  }

  /// Returns the trial's end if it cannot be started.
  std::optional<JobEnd> start(const Trial& trial, Step& step, const std::string& allocation_id) {
    const auto held = gpus_in_allocation(allocation_id);
    if (!held) {
      return JobEnd{
          .error = "scontrol does not say which GPUs the allocation " + allocation_id + " has on each node",
          .worth_retrying = true};
    }
    if (const auto outside = outside_allocation(trial.job, allocation_id); !outside.empty())
      return JobEnd{.error = unavailable_error(outside)};
    const fs::path path = trial.folder / kSlurmScriptFile;
    SlurmTarget settings = settings_for(trial.job, target_);
    const int gpus = choose_gpus(*held, trial.job.nodes, settings);
    const auto has_more = [&](const auto& node) { return gpus > 0 && node.second > gpus; };
    if (std::ranges::any_of(*held, has_more)) {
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
    return std::nullopt;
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
  /// What `scontrol` has said of each allocation; empty until it has answered.
  std::map<std::string, std::string> descriptions_;
  /// We have asked for the allocation, and no trial has run in it yet.
  bool is_awaited_ = false;
  /// How many nodes were excluded when the allocation was asked for.
  std::size_t excluded_ = 0;
  double next_renewal_ = 0;
  /// Why a fleet's allocation does without each of these nodes.
  std::map<std::string, std::string> left_out_;
  /// The id of an allocation that Slurm has not granted in time although its nodes are free, and the error.
  std::optional<std::pair<std::string, std::string>> hopeless_;
};

}  // namespace
}  // namespace slurm

std::unique_ptr<Backend> backend_for(const SlurmTarget& target, const Experiment& experiment) {
  require_programs({"sbatch", "squeue", "scancel", "srun"}, "slurm");
  const SlurmTarget shared = slurm::shared_settings(experiment);
  const std::string existing = environment_variable("SLURM_JOB_ID").value_or("");
  if (slurm::has_batch_script(experiment) || (existing.empty() && !target.one_allocation))
    return std::make_unique<slurm::BatchBackend>(shared);
  return std::make_unique<slurm::AllocationBackend>(shared, slurm::most_nodes(target, experiment), existing);
}

}  // namespace paceline::launch
