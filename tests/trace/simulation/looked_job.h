#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "inspect/look.h"

// This header makes the looks that node agents would store of a job.
namespace paceline::testing {

/// A PlayedThread is what one thread did during a look. Frames are innermost first, and are written
/// "FUNCTION FILE LINE" for Python and "FUNCTION LIBRARY [FILE LINE]" for native code.
struct PlayedThread {
  /// Each stack was seen equally often.
  std::vector<std::vector<std::string>> python;
  std::vector<std::vector<std::string>> native;
  std::string states = "S";
  std::string system_call = "futex";
  int wakeups = 0;
  double cpu_seconds = 0;
  bool holds_gil = false;
  /// The state of its frames changed between samples.
  bool loops = false;
  /// A loop of its outermost frame has got further.
  bool advances = false;
  std::string name = "python3";
};

/// A PlayedRank is one rank's threads, the main one first, and the main threads of its helpers.
struct PlayedRank {
  std::vector<PlayedThread> threads;
  std::vector<PlayedThread> helpers;
};

/// A LookedJob is a job in which a rank without threads has no process.
struct LookedJob {
  std::vector<PlayedRank> ranks;
  int ranks_on_node = 2;
  /// Each node's look begins as a copy of this one.
  inspect::NodeLook node{.seconds = 6, .covers_job = true};

  void write(const fs::path& folder) const;
};

/// A thread that is blocked in Gloo, in a function of torch.distributed that train.py has called at `line`.
PlayedThread in_collective(const std::string& function = "all_reduce", int line = 46);
PlayedThread asleep_in(const std::string& function, int line);
/// A main thread that waits for its data loader, and a worker that is in the data set's code or has no work.
PlayedThread awaiting_loader();
PlayedThread loader_worker(bool is_fetching);

}  // namespace paceline::testing
