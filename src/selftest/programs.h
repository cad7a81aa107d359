#pragma once

#include <deque>
#include <functional>

#include "agent/processes.h"
#include "base/process.h"

// This header starts and stops the self-test's processes.
namespace paceline::selftest {

/// Interrupted is thrown when the user asks this process to end.
struct Interrupted {
  int signal;
};

/// OutOfTime is thrown when the deadline passes.
struct OutOfTime {};

/// Program is one process that the self-test has started.
struct Program {
  pid_t pid = 0;
  /// Its output is in this path with .out and .err added.
  fs::path stem;
  std::optional<ExitStatus> status;

  std::string output() const;
  /// The last line of its errors, or nothing.
  std::string last_words() const;
};

/// Programs starts the self-test's programs, and answers for them and all that they start. Every wait ends at
/// the deadline, and on Ctrl-C.
class Programs {
 public:
  Programs();
  Programs(const Programs&) = delete;
  Programs& operator=(const Programs&) = delete;
  ~Programs();

  /// On the clock of `monotonic_seconds`.
  void set_deadline(double deadline) { deadline_ = deadline; }

  /// Runs it in the folder of `stem`. The result lives until `stop_all`.
  const Program& start(std::vector<std::string> arguments, const fs::path& stem);
  /// Starts it, and waits for its end.
  const Program& run(std::vector<std::string> arguments, const fs::path& stem);
  /// Keeps each program's `status` fresh meanwhile.
  void wait_until(const std::function<bool()>& condition);
  void pause(double seconds);

  /// Asks the programs to end, and then kills what is left of them. It takes at most `kStoppingSeconds`.
  void stop_all();
  static constexpr double kStoppingSeconds = 12;

 private:
  /// Whether any is still running.
  bool collect_statuses();
  std::vector<pid_t> own_descendants() const;

  agent::SignalWatch signals_;
  /// Children that this process was born with, such as the `tee` of a shell's redirection.
  std::vector<pid_t> inherited_;
  std::deque<Program> programs_;
  double deadline_ = 0;
};

}  // namespace paceline::selftest
