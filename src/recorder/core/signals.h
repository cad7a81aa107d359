#pragma once

#include <csignal>

// Anybody may cut the trace file, and the next touch of its mapping then raises SIGBUS. Linux kills a process
// whose faulting thread blocks that signal, whatever the handler. So a thread that touches the file is
// guarded: SIGBUS stays unblocked in it, and the program is shown the mask that it asked for.
namespace paceline::recorder {

/// Guard says whether SIGBUS is kept unblocked in this thread, and what the program asked for.
struct Guard {
  enum class State { kOff, kOn, kPaused } state;
  bool program_blocks;
};
[[gnu::tls_model("initial-exec")]] inline thread_local Guard this_guard = {};

void start_guard();

/// Comes before a thread's first touch of the file.
inline void guard_thread() {
  if (this_guard.state != Guard::State::kOn) [[unlikely]]
    start_guard();
}

/// The same from a signal handler, whose return would put back the mask in `context`.
void guard_thread(ucontext_t& context);
/// Gives a forked child the mask that the program asked for.
void end_guard();

/// For a SIGBUS that somebody sent. When the program blocks it, leaves it pending and returns true.
bool hold_sent_signal(const siginfo_t& info, ucontext_t& context);

/// Changes the real mask, unseen by the guard.
void change_mask(int how, const sigset_t* set, sigset_t* before);

/// BusUnblocked unblocks SIGBUS for a while, in code that may run under a signal handler's mask.
class BusUnblocked {
 public:
  BusUnblocked();
  BusUnblocked(const BusUnblocked&) = delete;
  ~BusUnblocked();

 private:
  bool was_blocked_;
};

/// Puts a handler in front of the program's for each signal that can end it. The program cannot tell:
/// `sigaction` and `signal` show it its own handlers, and default actions still happen.
void watch_signals();

/// True from `watch_signals` on. The child of a vfork shares this memory, but is another process.
bool is_recording_process();

}  // namespace paceline::recorder
