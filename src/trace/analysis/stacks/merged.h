#pragma once

#include <string>
#include <vector>

#include "base/value.h"
#include "inspect/stacks.h"

// This header merges the ranks' equal stacks.
namespace paceline::trace {

class Standings;
struct Looks;

/// A MergedStack is one stack, and the ranks that had it.
struct MergedStack {
  std::vector<int> ranks;
  /// Whose stack it is: "main" for a rank's main thread, "thread" for another, "helper" for a helper
  /// process's.
  std::string of;
  /// Innermost first. They are Python's where the thread has any.
  std::vector<inspect::Frame> frames;
  /// For Python, the native frames inside the innermost of `frames`, as the first of the ranks had them.
  std::vector<inspect::Frame> native_frames;
  /// It is a main thread's, or one at which a main thread's wait ends.
  bool is_chief = false;
};

/// The main threads' come first, and among equals the stacks of the fewest ranks. The threads of libraries,
/// which run none of the program's code, are left out.
std::vector<MergedStack> merge_stacks(const Looks& looks, const Standings& standings);

/// The chief stacks, for the terminal.
std::string merged_stacks_text(const std::vector<MergedStack>& stacks);
Value to_value(const MergedStack& stack);

}  // namespace paceline::trace
