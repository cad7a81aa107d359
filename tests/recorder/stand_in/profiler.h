#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <thread>

// Drives a profiler plugin in NCCL's documented order, for a GPU that is only simulated.
//
//   STAND_IN_PROFILER   the newest version of the interface that it knows: 3, 4 or 5
//   STAND_IN_TICK_NS    10 makes the GPU's clock AMD's; by default it counts nanoseconds since 1970
//   STAND_IN_STALL      the operation, from 0, whose kernels start and never end
//   STAND_IN_IDLE       the operation that the GPU never begins
namespace stand_in {

struct Task {
  const char* function;
  std::size_t count;
  int type;
  /// The root of a collective.
  int peer;
};

/// Each operation runs on two channels, for 400 and 600 microseconds, the second starting 100 later.
class Profiler {
 public:
  Profiler(std::uint64_t hash, int ranks, int rank);
  ~Profiler();

  /// Within the program's call.
  void announce(const Task& task, bool captured);
  void launch(const Task& task);
  void wait_until_idle();

 private:
  struct Functions;

  void* start(int type, void* parent, const void* fields, std::size_t size);
  void serve();
  void run_kernels(void* operation, bool stalls);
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
  std::deque<void*> queue_;
  bool stopping_ = false;
  std::thread proxy_;
};

}  // namespace stand_in
