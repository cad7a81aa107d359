#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "inspect/look.h"

// This header samples the threads of running processes from outside, without their help and without harm.
namespace paceline::inspect {

/// A Subject is a process to look at.
struct Subject {
  int pid = 0;
  int rank = 0;
  bool is_helper = false;

  bool operator==(const Subject&) const = default;
};

/// A Sampler sums up samples of some processes. What it may not or cannot read becomes a note, and never an
/// exception. It reads in this process, since Yama lets only a process's ancestors read it.
///
/// Any one thread at a time may use it. It reads on short-lived threads of its own, which take no signals,
/// and it never reaps a process. But while it holds a running thread, this process gets a SIGCHLD, and a
/// `waitpid` on any of its threads may return that thread's id with a status for which WIFSTOPPED holds. The
/// caller of `waitpid` must pass over such a status, and over ids that it does not know.
class Sampler {
 public:
  /// For a moment it reads every thread. For a profile it reads only each process's main thread, in Python
  /// where there is any, and its memory stays bounded however long it runs.
  explicit Sampler(Purpose purpose);
  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;
  ~Sampler();

  /// Takes one sample of each. The subjects may differ from one call to the next. It waits about a quarter of
  /// a second for a process that is stuck in the kernel, and leaves out its stacks until that read has
  /// returned.
  void sample(const std::vector<Subject>& subjects);
  /// Gives the `purpose`, `host`, `seconds`, `notes`, `stacks` and `processes` of all samples so far.
  NodeLook look() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Samples for `seconds`, at uneven distances so as not to keep step with a job, or until `should_end` holds.
/// It returns soon after that even when a process cannot be read because it is stuck in the kernel.
NodeLook look_at(const std::vector<Subject>& subjects, double seconds,
                 const std::function<bool()>& should_end = {});

}  // namespace paceline::inspect
