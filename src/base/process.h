#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

// This header starts programs, waits for them, and reads this process's environment.
namespace paceline {

using Environment = std::map<std::string, std::string>;

Environment current_environment();
/// Nothing when it is unset or empty.
std::optional<std::string> environment_variable(const char* name);
std::string host_name();

/// A SpawnRequest says which program to start, and with what environment and streams.
struct SpawnRequest {
  /// The program is looked up in the child's own PATH. No shell is involved.
  std::vector<std::string> arguments;
  /// Set over this process's variables.
  Environment environment;
  fs::path directory;
  /// -1 shares this process's stream.
  int input = -1;
  int output = -1;
  int errors = -1;
  /// Keeps the terminal's signals, and those sent to our process group, from the child.
  bool own_session = false;
  bool dies_with_parent = false;
};

/// Throws RunError when the program could not be started. The child has default signal handling.
pid_t spawn(const SpawnRequest& request);

/// An ExitStatus says how a process ended.
struct ExitStatus {
  int code = 0;
  /// 0 when the process ended by itself.
  int signal = 0;

  static ExitStatus from_wait_status(int status);
  bool ok() const { return code == 0 && signal == 0; }
  /// As a shell reports it: 128 + the signal.
  int shell_code() const { return signal != 0 ? 128 + signal : code; }
  /// "exited with 3", "was killed by SIGSEGV"
  std::string describe() const;
  bool operator==(const ExitStatus&) const = default;
};

ExitStatus wait_for(pid_t child);

/// Captured is what a program printed, and how it ended.
struct Captured {
  ExitStatus status;
  std::string out;
  std::string err;
  bool timed_out = false;
};

/// Runs a program with no input, in a session of its own, which is killed at the time limit.
Captured run_captured(SpawnRequest request, double limit_seconds);

std::optional<fs::path> find_program(
    const std::string& name,
    const std::string& search_path = environment_variable("PATH").value_or("/usr/bin:/bin"));

/// Raises the limit on open files as far as it may. Children inherit it, so that is done only when `count`
/// descriptors would not fit.
void allow_descriptors(std::size_t count);

/// One of Paceline's helper programs or libraries, from libexec/paceline beside the running program's
/// folder. Throws RunError when it is missing.
fs::path installed_file(const std::string& name);

/// Runs a program in this process's stead. Unlike `spawn`, it lets the program inherit ignored and blocked
/// signals, which is how nohup works. Signals that are sent to this process alone are passed on; the
/// terminal's reach the program by themselves.
ExitStatus run_in_foreground(const SpawnRequest& request);

}  // namespace paceline
