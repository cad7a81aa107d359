#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/process.h"
#include "inspect/sampler.h"

// This header starts programs to look into, and picks from what was seen.
namespace paceline::testing {

/// A Target is a running program, which is killed at the end of the test.
class Target {
 public:
  explicit Target(std::vector<std::string> arguments, Environment environment = {});
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;
  ~Target();

  int pid() const { return pid_; }
  std::string read_line();
  /// Sends one byte, and reads the answer.
  std::string ask();
  /// Closes its input, and waits for its end.
  ExitStatus finish();

 private:
  Pipe input_ = make_pipe();
  Pipe output_ = make_pipe();
  int pid_;
};

/// A built program, and a source file, of tests/inspect/programs.
std::string inspected_program(const std::string& name);
std::string inspected_source(const std::string& name);
/// The number of the line that ends in this comment.
int line_of(const std::string& source, const std::string& comment);

/// Waits until no thread of the process is running.
void await_rest(int pid);

/// Samples until `is_enough` holds, however slow the machine is, and throws if it never does.
inspect::NodeLook look_until(const std::vector<int>& pids,
                             const std::function<bool(const inspect::NodeLook&)>& is_enough,
                             inspect::Purpose purpose = inspect::Purpose::kMoment);
/// Samples until each main thread has so many native stacks.
inspect::NodeLook look_natively(const std::vector<int>& pids, int samples);

int sample_count(const inspect::SeenStacks& stacks);
/// The most frequent stack, and its frames as "function:line".
std::vector<inspect::Frame> usual_frames(const inspect::NodeLook& look, const inspect::SeenStacks& stacks);
std::vector<std::string> usual_places(const inspect::NodeLook& look, const inspect::SeenStacks& stacks);
/// The functions of the frames that stood still, innermost first.
std::vector<std::string> still_functions(const inspect::NodeLook& look, const inspect::SeenStacks& stacks);

/// Runs `work` on a thread that lacks these capabilities.
void without_capabilities(const std::vector<int>& capabilities, const std::function<void()>& work);

}  // namespace paceline::testing
