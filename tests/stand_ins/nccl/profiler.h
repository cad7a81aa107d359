#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

// Drives a profiler plugin in NCCL's documented order, for a GPU that is only simulated.
//
//   STAND_IN_PROFILER   the newest version of the interface that it knows: 3, 4 or 5
//   STAND_IN_TICK_NS    10 makes the GPU's clock AMD's; by default it counts nanoseconds since 1970
//   STAND_IN_STALE      from this operation on, counted from 0, each is given the times of the one before it
namespace stand_in {

struct Task {
  const char* function;
  std::size_t count;
  int type;
  /// The root of a collective.
  int peer;
  /// The plugin's handle for the call.
  void* call = nullptr;
};

/// Each operation runs on two channels, for 400 and 600 microseconds, the second starting 100 later.
class Profiler {
 public:
  Profiler(std::uint64_t hash, int ranks, int rank);
  ~Profiler();

  /// Within the program's call.
  void* announce(const Task& task);
  void launch(const Task& task);
  void wait_until_idle();

 private:
  struct Functions;

  void* start(int type, void* parent, const void* fields, std::size_t size);
  void serve();
  void run_kernels(void* operation, bool is_stale);
  void run_transfers(void* operation);

  void* library_ = nullptr;
  const Functions* functions_ = nullptr;
  int version_ = 0;
  void* context_ = nullptr;
  std::uint64_t hash_;
  int ranks_;
  int rank_;
  std::map<std::string, std::uint64_t> sequences_;

  std::mutex mutex_;
  std::condition_variable changed_;
  /// Each operation, with the events that were asked for when it was launched.
  std::deque<std::pair<void*, int>> queue_;
  bool stopping_ = false;
  std::uint64_t last_begin_ = 0;
  std::thread proxy_;
};

}  // namespace stand_in
