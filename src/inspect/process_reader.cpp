#include "inspect/process_reader.h"

#include <cerrno>

#include "base/units.h"
#include "inspect/native/interrupt.h"
#include "inspect/native/unwind.h"
#include "inspect/rights.h"

namespace paceline::inspect {
namespace {

/// Reading a large process's mappings takes milliseconds, for which it cannot map memory.
constexpr double kShortestRefresh = 0.2;
constexpr double kLongestRefresh = 5;

}  // namespace

ProcessReader::ProcessReader(int pid, int living_id, Purpose purpose,
                             std::shared_ptr<native::Binaries> binaries)
    : pid_(pid),
      living_id_(living_id),
      purpose_(purpose),
      memory_(living_id),
      space_(living_id, memory_, std::move(binaries)) {}

void ProcessReader::refresh() {
  is_fresh_ = false;
  if (python_ && purpose_ == Purpose::kProfile) return;
  const double age = monotonic_seconds() - refreshed_at_;
  if (refreshed_at_ != 0 && age < (space_.misses() > 0 ? kShortestRefresh : kLongestRefresh)) return;
  space_.refresh();
  is_fresh_ = true;
  refreshed_at_ = monotonic_seconds();
  if (python_) return;
  found_ =
      python::find_runtime(memory_, [&](const char* name) { return space_.address_of(name, "libpython"); });
  if (found_.runtime) python_.emplace(found_.runtime->layout, purpose_ == Purpose::kMoment);
}

bool ProcessReader::has_slept_since(const ThreadStatus& before) const {
  const auto now = read_thread_status(pid_, before.id, &before);
  return now && now->has_slept_since(before);
}

std::optional<StackReading> ProcessReader::read_python(const ThreadStatus& status,
                                                       const std::vector<int>& inner_ids) {
  if (!python_ || !found_.runtime)
    return StackReading{.valid_for = status.is_running() ? "" : status.run_mark};
  for (int attempt = 0; attempt < 3 && !python_threads_; ++attempt) {
    CachedMemory cached(memory_);
    python_threads_ = python::read_threads(cached, *found_.runtime, {inner_ids.begin(), inner_ids.end()},
                                           inner_ids.front());
  }
  if (!python_threads_) return std::nullopt;
  const python::Thread& thread = (*python_threads_)[status.inner_id];
  if (!status.is_running()) {
    auto sample = python_->read_sleeping(memory_, thread);
    if (sample && has_slept_since(status))
      return StackReading{std::move(*sample), status.run_mark, thread.holds_gil};
  }
  auto sample = python_->read_running(memory_, thread);
  if (!sample) return std::nullopt;
  return StackReading{std::move(*sample), "", thread.holds_gil};
}

void ProcessReader::read_native(const StackRequest& request, ThreadReading& reading) {
  // A thread that wakes often may do so during the copy.
  for (int attempt = 0; attempt < 3; ++attempt) {
    const auto status = read_thread_status(pid_, reading.id, &request.status);
    if (!status || status->has_ended()) return;
    const int misses = space_.misses();
    std::optional<native::Snapshot> snapshot;
    if (status->blocked) {
      snapshot = {.instruction = status->blocked->instruction,
                  .stack = space_.copy_stack(status->blocked->stack_pointer)};
      snapshot->registers[native::kStackPointer] = status->blocked->stack_pointer;
      if (!has_slept_since(*status)) continue;
    } else if (!status->is_running()) {
      reading.note =
          "Native stacks of waiting threads could not be read, because /proc/PID/syscall gives nothing.";
    } else if (status->is_traced) {
      reading.note =
          "Native stacks of running threads could not be read, because a debugger or tracer has them.";
    } else if (request.may_interrupt && status->voluntary_switches == request.status.voluntary_switches) {
      native::Interrupted interrupted = native::interrupt(pid_, reading.id, space_);
      reading.was_interrupted = interrupted.has_stopped;
      if (interrupted.is_refused)
        reading.note = "Some threads were running. " + refusal_note(rights_over(pid_));
      snapshot = std::move(interrupted.snapshot);
    } else if (purpose_ == Purpose::kProfile) {
      // Leaving the sample out would make the thread's waits seem longer.
      reading.native = {.sample = {{Frame{.function = "(running)", .library = "[unknown]"}}, {FrameState{}}}};
    }
    if (!snapshot) return;
    StackSample sample = native::unwind(space_, std::move(*snapshot));
    // The stack may have been cut short by a library or a thread that is newer than the list of mappings.
    if (sample.frames.empty() || (space_.misses() > misses && !is_fresh_)) return;
    reading.native = {std::move(sample), status->blocked ? status->run_mark : ""};
    return;
  }
}

ProcessReading ProcessReader::read(const std::vector<StackRequest>& requests,
                                   const std::vector<int>& inner_ids) {
  if (const int error = memory_.connect())
    return {.note = error == ESRCH ? "" : refusal_note(rights_over(living_id_))};
  refresh();
  python_threads_.reset();
  ProcessReading result{.note = found_.note};
  for (const StackRequest& request : requests) {
    ThreadReading& reading = result.threads.emplace_back(ThreadReading{.id = request.status.id});
    if (request.wants_python) reading.python = read_python(request.status, inner_ids);
  }
  for (std::size_t index = 0; index < requests.size(); ++index) {
    if (!requests[index].wants_native) continue;
    ThreadReading& reading = result.threads[index];
    if (purpose_ == Purpose::kMoment || !python_) {
      read_native(requests[index], reading);
    } else if (reading.python) {
      reading.native = {.valid_for = reading.python->valid_for};
    }
  }
  return result;
}

}  // namespace paceline::inspect
