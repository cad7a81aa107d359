#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "agent/containers/kit.h"
#include "base/errors.h"
#include "base/units.h"
#include "launch/backends/slurm/scripts.h"
#include "launch/backends/slurm/trials.h"

namespace paceline::launch::slurm {
namespace {

constexpr double kLeaseSeconds = 20;

/// A step's script holds a lock on itself, by which a later Paceline can tell that it is still running.
bool is_script_running(const fs::path& folder) {
  const Descriptor script(open((folder / kScriptFile).c_str(), O_RDWR | O_CLOEXEC));
  return flock(script.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

class AllocationBackend : public Trials {
 public:
  AllocationBackend(SlurmTarget target, int most_nodes, std::string existing)
      : Trials(std::move(target)), most_nodes_(most_nodes), existing_(std::move(existing)) {
    target_.one_allocation = existing_.empty();
  }

  /// With trials still running it is left for `resume`, or for its lease to run out.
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

  /// The first time, this looks for one that an earlier Paceline left.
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
    queue_.submit(allocation_name(run_), {.arguments = allocation_command(target_, most_nodes_, run_)});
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
      start(trial, step, held.listed.id);
    }
    return std::nullopt;
  }

  void start(const Trial& trial, Step& step, const std::string& allocation_id) {
    const fs::path path = trial.folder / kScriptFile;
    write_file_atomically(path, job_script(settings_for(trial.job, target_), trial.job, trial.folder,
                                           kit_folder(), allocation_id));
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

  int most_nodes_;
  std::string existing_;
  std::map<std::string, Step> steps_;
  /// We have asked for the allocation, and no trial has run in it yet.
  bool is_awaited_ = false;
  /// How many nodes were excluded when the allocation was asked for.
  std::size_t excluded_ = 0;
  double next_renewal_ = 0;
};

}  // namespace

std::unique_ptr<Backend> make_allocation_backend(SlurmTarget target, int most_nodes, std::string existing) {
  return std::make_unique<AllocationBackend>(std::move(target), most_nodes, std::move(existing));
}

}  // namespace paceline::launch::slurm
