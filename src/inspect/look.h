#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/value.h"
#include "inspect/stacks.h"

// A look is what was seen of one node's ranks from outside, over some seconds. It holds places in the code
// and counts, and never a process's arguments, environment or variables.
namespace paceline::inspect {

/// SeenStack says in how many samples a thread had one stack.
struct SeenStack {
  StackId stack = 0;
  int samples = 0;
};

/// SeenStacks sums up one thread's Python stacks, or its native ones.
struct SeenStacks {
  /// The most frequent first. Empty when there was none to read.
  std::vector<SeenStack> seen;
  /// So many of the outermost frames kept both their place and their state, such as a loop's counter, through
  /// all samples. A thread that left a call and came back to the same line shows here, and not in `seen`.
  int still_frames = 0;
  /// The outermost frame, counted from 1, that was seen twice at one place and had got further in between: a
  /// Python frame by a `for` loop's counter, and a native one by its variables. It is 0 when none had.
  int advancing_frame = 0;
};

/// ThreadLook sums up the samples of one thread.
struct ThreadLook {
  /// The kernel's id, as the node sees it. The main thread's is the process's own.
  int id = 0;
  /// The kernel's name for it, such as "pt_autograd_0".
  std::string name;
  /// Each letter of /proc/PID/stat that it had, the most frequent first: "S", "RS", "T".
  std::string states;
  /// The system call that it was mostly blocked in, such as "futex". Empty when it ran, or that is unknown.
  std::string system_call;
  /// These two count from the first sample to the last. A thread with no wake-up and no CPU time never ran.
  double cpu_seconds = 0;
  /// Its voluntary context switches, less any that looking has caused.
  std::int64_t wakeups = 0;
  /// It held the GIL in so many of its Python samples.
  int gil_samples = 0;
  SeenStacks python;
  SeenStacks native;
};

/// ProcessLook is one rank's process, or a helper of one.
struct ProcessLook {
  /// The pid as the node sees it, and as the process itself does, which differ in a container.
  int pid = 0;
  int inner_pid = 0;
  int rank = 0;
  /// The rank has started it, as it does a data loader's workers.
  bool is_helper = false;
  /// The kernel's name for it, such as "pt_data_worker".
  std::string name;
  /// It began after the first sample or ended before the last.
  bool is_fleeting = false;
  /// The main thread comes first.
  std::vector<ThreadLook> threads;
};

/// Purpose says when a look was taken, and so what it can show.
enum class Purpose : std::uint8_t {
  /// It covers some seconds of a job that may be hung.
  kMoment,
  /// It covers a whole trial, sparsely, and shows where each rank's time went.
  kProfile,
};

/// NodeLook is all that one node's agent saw.
struct NodeLook {
  Purpose purpose = Purpose::kMoment;
  std::string host;
  /// The node's numeric addresses, by which NCCL's RAS names it.
  std::vector<std::string> addresses;
  /// From the first sample to the last.
  double seconds = 0;
  /// The job's size by its ranks' own word, or 0.
  int world_size = 0;
  /// The ranks did not tell their numbers, and were counted in the order of their start.
  bool ranks_are_guessed = false;
  /// Every node of the job was asked, so a rank that no look holds is gone, unless some look has an `error`.
  bool covers_job = false;
  /// Ranks that belong on this node by their peers' word, and have no process.
  std::vector<int> absent_ranks;
  /// Why the node could not be looked at, as a whole sentence. Empty when it could.
  std::string error;
  /// Whole sentences on what could not be read and why, such as the setting that forbids it. They name no
  /// pid, rank or host, so that equal ones merge.
  std::vector<std::string> notes;
  StackTable stacks;
  std::vector<ProcessLook> processes;
  /// What NCCL's RAS answered, as text or JSON, at the start of the look and at its end.
  std::vector<std::string> ras_reports;
};

/// The first key of a stored look, by which readers know it. Its value is the format's version.
inline constexpr const char* kLookKey = "paceline_look";
inline constexpr int kLookFormat = 1;

/// "stacks.node-3.json" for a moment, and "profile.node-3.json" for a profile.
std::string look_file_name(Purpose purpose, int node);

/// `src/trace/readers/` reads this form back.
Value to_value(const NodeLook& look);

}  // namespace paceline::inspect
