#include "agent/supervisor.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>

#include "agent/masking.h"
#include "agent/node/hardware.h"
#include "agent/streams/channel.h"
#include "base/lists.h"
#include "base/units.h"

namespace paceline::agent {
namespace {

/// Time for the peers of a failed rank to print their own errors, and for a `tee` to drain.
constexpr double kLingerSeconds = 0.2;
/// Time for a stop request to reach every node, so that no rank sees its peers vanish and fails of that.
constexpr double kFreezeSeconds = 1;
/// A process stuck in a GPU driver ignores SIGKILL, and must not hold the run for ever.
constexpr double kUnkillableSeconds = 60;
constexpr double kDiskLookSeconds = 1;

}  // namespace

std::string stop_request(StopReason reason) { return std::string(name_of(reason)) + "\n"; }

Supervisor::Supervisor(const Job& job, const Placement& placement, int control)
    : folder_(placement.folder),
      control_(control),
      started_(monotonic_seconds()),
      timeout_(job.timeout),
      stop_grace_(job.stop_grace),
      has_peers_(job.nodes > 1),
      idle_(job.idle),
      output_(secret_masks(job), !job.batch_script.empty()),
      disk_(folder_),
      lookout_(job, placement) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

pid_t Supervisor::start(SpawnRequest request, ProcessRecord record, const Step& step) {
  record.traced = step.traced;
  record.started = unix_seconds();
  const pid_t pid = record.pid = output_.start(std::move(request), folder_ / record.output);
  running_.emplace(pid, Child{std::move(record), step.optional});
  lookout_.add_process(pid, step);
  has_descendants_ = true;
  return pid;
}

void Supervisor::request_stop(StopReason reason) {
  must_stop_ = true;
  if (stop_reason_) return;
  stop_reason_ = reason;
  const std::string notice = stop_request(reason);
  send(control_, notice.data(), notice.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

bool Supervisor::carry_on_after_failure() {
  must_stop_ = stopped_from_outside_;
  return !must_stop_;
}

bool Supervisor::wait_until(const std::function<bool()>& done, std::optional<double> seconds) {
  const double deadline = monotonic_seconds() - started_ + seconds.value_or(HUGE_VAL);
  for (;;) {
    const double now = monotonic_seconds() - started_;
    if (must_stop_) return false;
    if (done()) return true;
    if (now >= deadline) return false;
    if (now >= idle_.next_look()) idle_.look(now, activity());
    if (timeout_ && now >= *timeout_) {
      // Clean-up steps get the same time again.
      *timeout_ += now;
      request_stop(StopReason::kTimeLimit);
    } else {
      wait_for_event(
          std::min({deadline, timeout_.value_or(HUGE_VAL), idle_.next_look(), lookout_.tend(now)}) - now);
    }
  }
}

void Supervisor::wait_for_event(double seconds) {
  std::array<pollfd, 3> sources = {
      {{signals_.descriptor(), POLLIN, 0}, {control_, POLLIN, 0}, {output_.events(), POLLIN, 0}}};
  poll(sources.data(), sources.size(),
       static_cast<int>(std::ceil(std::clamp(seconds, 0.0, kDiskLookSeconds) * 1000)));
  // Signals come before reaping: a scheduler that cancels a job signals the ranks too, and they have not
  // failed.
  if (signals_.take_request_to_end() != 0) {
    stopped_from_outside_ = true;
    request_stop(StopReason::kCancelled);
  }
  if (sources[1].revents != 0) read_control();
  const std::size_t running_before = running_.size();
  reap();
  keep_output(running_.size() < running_before);
}

/// Copies the output. It is called after reaping, so that the next step finds all that the last one printed.
void Supervisor::keep_output(bool a_process_ended) {
  output_.copy();
  if (const double now = monotonic_seconds(); a_process_ended || now >= next_disk_look_) {
    next_disk_look_ = now + kDiskLookSeconds;
    disk_.look();
  }
  // The trial will not be judged, so the rest of it would be wasted. Its clean-up steps still run.
  if (!storage_error().empty() && !stop_reason_) request_stop(StopReason::kProcessFailed);
}

void Supervisor::read_control() {
  // This waits for the line's end, with no time limit kept meanwhile, so each request must come in one write.
  const auto line = read_line(control_);
  if (!line) control_ = -1;
  if (const auto request = look_request_in(line.value_or(""))) {
    if (!stop_reason_) lookout_.ask(*request);
    return;
  }
  const StopReason reason = stop_reason_named(line.value_or("")).value_or(StopReason::kCancelled);
  if (reason == StopReason::kCancelled) stopped_from_outside_ = true;
  // Word of another node's failure must not cut short the clean-up after this node's own.
  if (stopped_from_outside_ || !stop_reason_) request_stop(reason);
}

void Supervisor::reap() {
  int status = 0;
  pid_t pid = 0;
  while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
    // The sampler's thread holds a running rank for an instant, which the kernel reports here too.
    if (WIFSTOPPED(status)) continue;
    auto child = running_.extract(pid);
    if (!child) continue;
    lookout_.remove_process(pid);
    ProcessRecord& record = child.mapped().record;
    record.ended = unix_seconds();
    record.status = ExitStatus::from_wait_status(status);
    if (!record.status.ok() && !record.stopped_by_agent && !child.mapped().may_fail)
      request_stop(StopReason::kProcessFailed);
    ended_.push_back(std::move(record));
  }
  has_descendants_ = pid == 0;
}

void Supervisor::wait_while_stopping(const std::function<bool()>& done, double seconds) {
  const double deadline = monotonic_seconds() + seconds;
  // It waits in slices, because neither the end of a grandchild nor that of a look sends us a signal.
  while (!done() && monotonic_seconds() < deadline)
    wait_for_event(std::min(0.02, deadline - monotonic_seconds()));
}

void Supervisor::end_looks() {
  lookout_.end(stop_reason_, [&](const auto& done, double seconds) { wait_while_stopping(done, seconds); });
}

void Supervisor::terminate(const std::function<std::vector<pid_t>()>& targets,
                           const std::function<bool()>& gone) {
  const auto wait = [&](double seconds) { wait_while_stopping(gone, seconds); };
  end_looks();
  if (gone()) return;
  if (stop_reason_ == StopReason::kProcessFailed || running_.empty()) wait(kLingerSeconds);
  if (gone()) return;
  const auto signal_all = [&](int number) {
    for (const pid_t pid : targets()) {
      if (const auto child = running_.find(pid); child != running_.end())
        child->second.record.stopped_by_agent = true;
      kill(pid, number);
    }
  };
  const bool is_stuck = stop_reason_ == StopReason::kHang || stop_reason_ == StopReason::kTimeLimit;
  if (is_stuck && std::exchange(has_peers_, false)) {
    signal_all(SIGSTOP);
    wait(kFreezeSeconds);
  }
  signal_all(SIGTERM);
  signal_all(SIGCONT);
  wait(stop_grace_);
  for (const double deadline = monotonic_seconds() + kUnkillableSeconds;
       !gone() && monotonic_seconds() < deadline;) {
    for (const pid_t pid : targets()) kill(pid, SIGKILL);
    wait(0.05);
  }
}

void Supervisor::stop(const std::vector<pid_t>& processes) {
  const auto is_left = [&](pid_t pid) { return is_running(pid); };
  // `gone` is asked after every event, so it passes over each ended process only once.
  auto first_left = processes.begin();
  const auto gone = [&] {
    first_left = std::find_if(first_left, processes.end(), is_left);
    return first_left == processes.end();
  };
  terminate([&] { return with_descendants(those(processes, is_left)); }, gone);
}

void Supervisor::stop_all() {
  reap();
  terminate([] { return descendants(getpid()); }, [&] { return !has_descendants_; });
  for (auto& [pid, unkillable] : running_) {
    unkillable.record.ended = unix_seconds();
    unkillable.record.status.signal = SIGKILL;
    ended_.push_back(unkillable.record);
  }
  running_.clear();
  output_.finish(0);
  disk_.finish();
}

Activity Supervisor::activity() const {
  Activity activity{.transferred_bytes = transferred_bytes(descendants(getpid())),
                    .busiest_gpu_percent = busiest_gpu_percent()};
  for (const auto& [pid, child] : running_) {
    for (const char* suffix : {".out", ".err"}) {
      std::error_code gone;
      activity.output_bytes += fs::file_size(folder_ / (child.record.output + suffix), gone);
    }
  }
  return activity;
}

}  // namespace paceline::agent
