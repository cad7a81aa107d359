#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "inspect/stacks.h"

// This header reads from one stack what its thread is doing, and at which line of the program.
namespace paceline::trace {

/// A Place is what a thread is doing. data/stack_places.yaml tells each by its frames, in this order.
enum class Place : std::uint8_t {
  kGil,
  /// It asks whether a message has come, and returns at once.
  kPoll,
  /// It is in a call that waits for other ranks.
  kPeers,
  /// It waits for its GPU, which may in turn wait for other ranks.
  kGpu,
  /// It is a data loader's worker, and is fetching a batch.
  kFetch,
  /// It waits for its data loader.
  kLoader,
  /// It is a worker that waits to be given work.
  kSpare,
  /// It waits for another thread or process to finish.
  kTask,
  /// It waits for an event, as a server does between requests.
  kIdle,
  kLock,
  kSleep,
  kOwn,
};

constexpr bool is_communication(Place place) {
  return place == Place::kPoll || place == Place::kPeers || place == Place::kGpu;
}

/// A Site is what one stack shows. Depths count from the innermost frame.
struct Site {
  Place place = Place::kOwn;
  /// The depth of the program's own innermost frame, as opposed to Python's, PyTorch's or MPI's; else 0.
  std::size_t own = 0;
  bool has_own = false;
  /// The depth of the library call that the own frame made, or that of the own frame.
  std::size_t call = 0;
  /// The depth of the innermost frame of Python's interpreter in a native stack; else the stack's size.
  std::size_t interpreter = 0;
  /// The stack is that of a pool's or a data loader's worker.
  bool is_worker = false;
  /// Stacks have the same `line_key` when they agree from the own frame outwards, and the same `function_key`
  /// when they do but for the own frame's line. The same `path_key` also takes the same functions inside the
  /// own frame.
  std::uint64_t function_key = 0;
  std::uint64_t line_key = 0;
  std::uint64_t path_key = 0;
};

/// Sites works out the Site of each stack once.
class Sites {
 public:
  explicit Sites(const inspect::StackTable& table);

  const Site& of(inspect::StackId stack) const { return sites_[stack]; }
  const inspect::Frame& frame(inspect::StackId stack, std::size_t depth) const {
    return table_.frames()[table_.stacks()[stack][depth]];
  }
  std::size_t size_of(inspect::StackId stack) const { return table_.stacks()[stack].size(); }
  /// A native stack goes without the insides of the library that it has called, which differ from one moment
  /// to the next.
  std::vector<inspect::Frame> shown(inspect::StackId stack) const;

  /// "`__getitem__` (train.py:20)": the program's own function, and its line.
  std::string function_text(inspect::StackId stack) const;
  /// "`all_reduce` (train.py:46)": the library's function, and the program's line that called it.
  std::string call_text(inspect::StackId stack) const;

 private:
  std::string text_of(inspect::StackId stack, std::size_t named) const;

  const inspect::StackTable& table_;
  std::vector<Site> sites_;
};

}  // namespace paceline::trace
