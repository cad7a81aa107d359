#include "agent/worker.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cstdio>

#include "agent/processes.h"
#include "agent/streams/channel.h"
#include "agent/supervisor.h"
#include "base/errors.h"
#include "trace/live/live.h"

namespace paceline::agent {
namespace {

[[noreturn]] void work(const Job& job, const Placement& placement, int control) {
  try {
    const NodeRecord record = run_job(job, placement, control);
    _exit(record.error.empty() && !record.stopped ? kExitGood : kExitBadNews);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "paceline-agent: %s\n", error.what());
    _exit(kExitCouldNotRun);
  }
}

}  // namespace

Worker::Worker(const Job& job, Placement placement) : job_id_(job.id), placement_(std::move(placement)) {
  auto [ours, theirs] = make_socket_pair();
  child_ = fork();
  if (child_ < 0) throw RunError(with_errno("cannot start a process"));
  if (child_ == 0) {
    ours.close();
    work(job, placement_, theirs.get());
  }
  control_ = std::move(ours);
}

Worker::~Worker() {
  stop(StopReason::kCancelled);
  while (!has_ended()) listen();
}

std::optional<StopReason> Worker::listen() {
  std::optional<StopReason> reason;
  if (const auto line = read_line(control_.get())) {
    reason = stop_reason_named(*line);
  } else {
    control_.close();
    if (!wait_for(child_).ok()) reason = StopReason::kProcessFailed;
    if (!left_a_record()) kill_strays(job_id_);
  }
  return reason && !std::exchange(told_others_, true) ? reason : std::nullopt;
}

bool Worker::left_a_record() const {
  std::error_code unreadable;
  return fs::exists(placement_.folder / node_record_name(placement_.node), unreadable);
}

void Worker::tell(const std::string& line) {
  send(control_.get(), line.data(), line.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

void Worker::stop(StopReason reason) { tell(stop_request(reason)); }

void Worker::ask(const LookRequest& request) {
  awaited_look_ = request.number;
  tell(look_request_line(request));
}

std::optional<Value> Worker::take_stacks() {
  const auto look = awaited_look_ ? take_answer(folder(), placement_.node, *awaited_look_) : std::nullopt;
  if (!look) return std::nullopt;
  return Value::map({{"stacks", *look}, {"number", std::exchange(awaited_look_, std::nullopt)}});
}

Value Worker::progress() {
  return to_value(trace::probe_this_machine(placement_.folder / kTraceFolder, foreign_traces_));
}

}  // namespace paceline::agent
