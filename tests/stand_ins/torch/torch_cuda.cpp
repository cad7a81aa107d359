// Stands in for libtorch_cuda.so, as far as the tracer meets it: one process group's watchdog, and its counts
// in the flight recorder. Its events are those of whichever CUDA runtime is loaded.
#include <chrono>
#include <cstdlib>
#include <list>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>

extern "C" {
int cudaEventCreate(void** event);
int cudaEventRecord(void* event, void* stream);
int cudaEventQuery(void* event);
}

namespace c10d {

class ProcessGroupNCCL {
 public:
  struct WorkNCCL {
    long number;
    void* start;
    void* end;
    std::chrono::steady_clock::time_point queued;

    bool isStarted();    // NOLINT(readability-identifier-naming)
    bool isCompleted();  // NOLINT(readability-identifier-naming)
  };
};

bool ProcessGroupNCCL::WorkNCCL::isStarted() {  // NOLINT(readability-make-member-function-const)
  return start != nullptr && cudaEventQuery(start) == 0;
}

bool ProcessGroupNCCL::WorkNCCL::isCompleted() {  // NOLINT(readability-make-member-function-const)
  return cudaEventQuery(end) == 0;
}

namespace {

struct Group {
  std::mutex mutex;
  std::list<ProcessGroupNCCL::WorkNCCL> unfinished;
  void* next_start = nullptr;
  long queued = -1;
  long started = -1;
  long completed = -1;
};
Group& group = *new Group;

void* event_on(void* stream) {
  void* event = nullptr;
  cudaEventCreate(&event);
  cudaEventRecord(event, stream);
  return event;
}

void watch() {
  const char* seconds = std::getenv("STAND_IN_TIMEOUT");
  const std::chrono::seconds timeout(seconds != nullptr ? std::stoi(seconds) : 600);
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
    const std::lock_guard lock(group.mutex);
    group.unfinished.remove_if([&](ProcessGroupNCCL::WorkNCCL& work) {
      if (std::chrono::steady_clock::now() > work.queued + timeout) std::abort();
      if (group.started < work.number && work.isStarted()) group.started = work.number;
      if (!work.isCompleted()) return false;
      group.completed = work.number;
      return true;
    });
  }
}

}  // namespace

std::string dump_nccl_trace_json(bool with_entries, bool /*only_active*/) {
  // The real one would now query GPU events, which can spoil a capture.
  if (with_entries) std::abort();
  if (std::getenv("STAND_IN_DUMP_THROWS") != nullptr) throw std::runtime_error("invalid UTF-8");
  // PyTorch 2.10 leaves its flight recorder off unless it is asked.
  if (std::getenv("TORCH_FR_BUFFER_SIZE") == nullptr)
    return R"({"pg_config":{},"pg_status":{},"version":"2.10"})";
  const std::lock_guard lock(group.mutex);
  return R"({"pg_config":{},"pg_status":{"0":{"last_completed_collective":")" +
         std::to_string(group.completed) + R"(","last_enqueued_collective":")" +
         std::to_string(group.queued) + R"(","last_started_collective":")" + std::to_string(group.started) +
         R"("}},"version":"2.10"})";
}

// NOLINTBEGIN(readability-identifier-naming): they are called as CUDA's functions are.
extern "C" int torchBeginWork(void* stream) {
  group.next_start = std::getenv("TORCH_NCCL_ENABLE_TIMING") != nullptr ? event_on(stream) : nullptr;
  return 0;
}

extern "C" int torchEndWork(void* stream) {
  const std::lock_guard lock(group.mutex);
  if (group.queued < 0) std::thread(watch).detach();
  group.queued = std::max(group.queued, 0L) + 1;
  group.unfinished.push_back(
      {group.queued, group.next_start, event_on(stream), std::chrono::steady_clock::now()});
  return 0;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace c10d
