#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "trace/analysis/stacks/places.h"
#include "trace/looks.h"

// This header works out from a rank's threads whether it moves, waits for others or is stuck, and where.
namespace paceline::trace {

/// Motion says how much a thread did during a look.
enum class Motion : std::uint8_t {
  kNeverRan,
  /// It ran, as one that spins or polls does, and stayed inside one call.
  kInPlace,
  /// It stayed in one function, but went round a loop there.
  kCircling,
  kMoves,
};

/// A Spot is where one thread mostly was.
struct Spot {
  const inspect::ProcessLook* process = nullptr;
  const inspect::ThreadLook* thread = nullptr;
  /// It is Python's where there is one, and nothing when the thread could not be read.
  std::optional<inspect::StackId> stack;
  Place place = Place::kOwn;
  Motion motion = Motion::kMoves;
  bool is_busy = false;
  bool holds_gil = false;
};

/// Stance says what a whole rank did during a look.
enum class Stance : std::uint8_t { kUnread, kMoves, kWaits, kStuck, kStopped, kEnded };

/// Standing is one rank's stance, and the threads that show it.
struct Standing {
  Stance stance = Stance::kUnread;
  Spot main;
  /// The thread at which the main thread's wait ends, such as a data loader's worker; else the main thread.
  Spot root;
  /// It passed through calls that wait for its peers or its GPU.
  bool communicates = false;
  /// It surely stayed where it was. A thread that woke in a blocking wait may have left it and come back.
  bool is_sure = false;
};

/// Standings holds the standing of each rank that a look of a moment has.
class Standings {
 public:
  explicit Standings(const Looks& looks);

  const Sites& sites() const { return sites_; }
  const std::map<int, Standing>& all() const { return standings_; }
  const Standing& of(int rank) const { return standings_.at(rank); }
  std::vector<int> ranks_that(Stance stance) const;
  /// The ranks in groups that are at one line, the largest group first.
  std::vector<std::vector<int>> by_line(const std::vector<int>& ranks) const;

  /// "Its data loader is in `__getitem__` (train.py:20)." `who` is empty for "It", or else "rank 5". The text
  /// is empty when there is no stack.
  std::string place_text(int rank, const std::string& who = "") const;
  /// "The other 63 wait in `all_reduce` (train.py:46)." They are named unless `are_the_rest`.
  std::string waiters_text(const std::vector<int>& ranks, bool are_the_rest) const;

 private:
  Sites sites_;
  std::map<int, Standing> standings_;
};

/// A thread's Python stacks, or else its native ones.
inline const inspect::SeenStacks& chief_stacks(const inspect::ThreadLook& thread) {
  return thread.python.seen.empty() ? thread.native : thread.python;
}

std::int64_t samples_in(const inspect::SeenStacks& stacks);

}  // namespace paceline::trace
