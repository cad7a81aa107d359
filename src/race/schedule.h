#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/gpu_libraries.h"
#include "race/numbers.h"
#include "race/settings/config.h"

// This header turns race's settings into the work of one iteration.
namespace paceline::race {

/// Part names the two buffers of a task.
enum class Part { kInput, kOutput };

constexpr bool is_collective(Operation operation) {
  return operation != Operation::kH2d && operation != Operation::kCompute;
}

constexpr bool is_sum(Operation operation) {
  return operation == Operation::kAllReduce || operation == Operation::kReduceScatter;
}

/// Task is one checked operation of an iteration. Its buffers are made of equal chunks, one in all or one a
/// rank.
struct Task {
  Operation operation = Operation::kH2d;
  /// The elements in one chunk.
  std::size_t elements = 0;
  /// Tasks with the same number take turns with one pair of buffers, as a real model's layers do.
  int buffers = 0;
  std::optional<int> layer;
  bool backward = false;
};

/// Action is one thing that a rank queues in an iteration.
struct Action {
  enum class Kind { kStart, kFinish, kPrefetch, kForward, kBackward, kOptimize };
  Kind kind;
  /// A task for the first two kinds, else a layer.
  int index = 0;
};

/// Shape is the size of a matrix product: (m x k) times (k x n).
struct Shape {
  int m;
  int n;
  int k;
};

constexpr std::size_t area(int rows, int columns) {
  return static_cast<std::size_t>(rows) * static_cast<std::size_t>(columns);
}

/// Model is the size of the compute load, after scaling.
struct Model {
  int dimension = 0;
  int layers = 0;
  int heads = 0;
  int ffn_size = 0;
  int seq_len = 0;
  int batch_size = 0;
  /// The matrix products of one layer's forward pass. None when compute is off.
  std::vector<Shape> products;
};

/// Schedule is what every rank does in each iteration. It is the same on all ranks.
struct Schedule {
  /// The host-to-device copy.
  static constexpr int kBatchTask = 0;

  Config config;
  Hardware hardware = Hardware::kCpu;
  int ranks = 0;
  std::int64_t iterations = 0;
  /// These first iterations are checked like the rest, but not timed.
  std::int64_t warmup = 0;
  Model model;
  std::vector<Task> tasks;
  std::vector<Action> actions;
  /// The tasks from here on are all-to-alls that run only to settle who is to blame.
  int first_follow_up = 0;

  const Task& task(int index) const { return tasks[static_cast<std::size_t>(index)]; }
  int chunks(int index, Part part) const;
  std::size_t chunk_bytes(int index) const { return task(index).elements * width_of(config.dtype); }
  std::size_t bytes(int index, Part part) const {
    return chunk_bytes(index) * static_cast<std::size_t>(chunks(index, part));
  }
};

/// Throws InputError when the settings cannot work on this many ranks.
Schedule make_schedule(const Config& config, Hardware hardware, int ranks);

/// Which of the user's settings have no effect in this schedule, or were scaled.
std::vector<std::string> notes_on(const Schedule& schedule);

}  // namespace paceline::race
