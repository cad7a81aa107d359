#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/process.h"

// This header reads what /proc says of other processes. They come and go, so what cannot be read is empty.
namespace paceline {

std::vector<pid_t> all_processes();

/// "/proc/PID/NAME"
fs::path process_path(pid_t pid, const std::string& name);

/// ProcessUsage is what /proc/PID/stat says of a process.
struct ProcessUsage {
  bool is_zombie;
  int parent;
  std::int64_t cpu_ticks;
  std::uint64_t start_time;
  std::int64_t resident_pages;
  /// The kernel's name for it, of at most 15 bytes.
  std::string name;
};
std::optional<ProcessUsage> usage_of(int pid);

/// Every living process below `root`, whatever group or session it has moved to.
std::vector<pid_t> descendants(pid_t root);
/// The roots and then every process below them, each once. A call reads all of /proc, so a caller with many
/// roots must not ask about them one by one.
std::vector<pid_t> with_descendants(std::vector<pid_t> roots);

/// Those of a process's first variables whose names are among `names`, which have spaces between them. The
/// others may hold secrets, and are not kept.
Environment variables_of(pid_t pid, std::string_view names);

/// The pid that a process has in its own namespace, which differs in a container.
pid_t inner_pid_of(pid_t pid);

/// The kernel's names for a process's threads.
std::vector<std::string> thread_names_of(pid_t pid);

}  // namespace paceline
