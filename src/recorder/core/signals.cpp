#include "recorder/core/signals.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "recorder/core/clock.h"
#include "recorder/core/ending.h"
#include "recorder/core/file.h"
#include "recorder/core/hooks.h"
#include "recorder/core/recording.h"
#include "recorder/sampling/sampler.h"

namespace paceline::recorder {
namespace {

using Action = struct sigaction;
using SetAction = int(int, const Action*, Action*);
using SetHandler = sighandler_t(int, sighandler_t);

template <typename... Signals>
constexpr std::uint32_t set_of(Signals... signals) {
  return ((1U << signals) | ...);
}
constexpr int kOrdinarySignals = 32;
/// A handler for one of these usually goes on to end the process.
constexpr std::uint32_t kDeadly =
    set_of(SIGHUP, SIGINT, SIGQUIT, SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGTERM);
constexpr std::uint32_t kDeadlyByDefault =
    set_of(SIGTRAP, SIGUSR1, SIGUSR2, SIGPIPE, SIGALRM, SIGXCPU, SIGXFSZ, SIGSYS);

SetAction* next_sigaction = nullptr;
SetHandler* next_signal = nullptr;
SetHandler* next_sysv_signal = nullptr;

/// What the program asked for. A forked child keeps these, as it keeps the handlers.
Action program_actions[kOrdinarySignals];

/// Done at load time, since the wrappers may be called from signal handlers.
[[gnu::constructor]] void find_next_functions() {
  if (next_sigaction != nullptr) return;
  next_signal = reinterpret_cast<SetHandler*>(next_symbol("signal"));
  next_sysv_signal = reinterpret_cast<SetHandler*>(next_symbol("__sysv_signal"));
  next_sigaction = reinterpret_cast<SetAction*>(next_symbol("sigaction"));
}

bool is_in(std::uint32_t set, int number) {
  return number > 0 && number < kOrdinarySignals && (set >> number & 1) != 0;
}

/// The child of a vfork shares this memory, but has handlers of its own.
bool is_recording_process() { return file_start() != nullptr && header().pid == getpid(); }

/// The signal is delivered again as the handler returns, so a core dump shows where it first struck.
void take_default_action(int number, siginfo_t* info) {
  note_end(End::kSignal, number);
  Action standard = {};
  standard.sa_handler = SIG_DFL;
  next_sigaction(number, &standard, nullptr);
  if (syscall(SYS_rt_tgsigqueueinfo, getpid(), thread_id(), number, info) != 0) raise(number);
}

void on_signal(int number, siginfo_t* info, void* context) {
  const Action action = program_actions[number];
  {
    const KeepErrno keep;
    if (number == SIGPROF && take_sample(*info, context)) return;
    if (number == SIGBUS && info->si_code > 0 && survive_fault(info->si_addr)) return;
    if (action.sa_handler == SIG_DFL) return take_default_action(number, info);
    if (is_in(kDeadly, number) && is_recording_process())
      header().caught = {.ticks = ticks(), .code = number, .kind = End::kSignal};
    if ((action.sa_flags & SA_RESETHAND) != 0) program_actions[number].sa_handler = SIG_DFL;
  }
  // A handler of one argument ignores the others.
  action.sa_sigaction(number, info, context);
}

bool is_ours(sighandler_t handler) {
  return reinterpret_cast<void*>(handler) == reinterpret_cast<void*>(on_signal);
}

void stand_in_front(int number) {
  const bool samples = number == SIGPROF && file_start() != nullptr && settings().sample_hz > 0;
  if (!(samples || is_in(kDeadly | kDeadlyByDefault, number)) || !is_recording_process()) return;
  const KeepErrno keep;
  Action action;
  // An ignored signal must stay so across exec.
  if (next_sigaction(number, nullptr, &action) != 0 || action.sa_handler == SIG_IGN ||
      is_ours(action.sa_handler))
    return;
  const bool is_default = action.sa_handler == SIG_DFL;
  // The first process of a container is spared the default actions, and a handler would interrupt it.
  if (is_default && getpid() == 1 && !samples && number != SIGBUS) return;
  program_actions[number] = action;
  action.sa_sigaction = on_signal;
  action.sa_flags = is_default ? SA_SIGINFO | SA_ONSTACK | SA_RESTART
                               : static_cast<int>((action.sa_flags | SA_SIGINFO) & ~SA_RESETHAND);
  next_sigaction(number, &action, nullptr);
}

sighandler_t set_handler(SetHandler*& next, int number, sighandler_t handler) {
  find_next_functions();
  sighandler_t before = next(number, handler);
  if (is_ours(before)) before = program_actions[number].sa_handler;
  stand_in_front(number);
  return before;
}

}  // namespace

void watch_signals() {
  find_next_functions();
  for (int number = 1; number < kOrdinarySignals; ++number) stand_in_front(number);
}

PACELINE_EXPORT int sigaction(int number, const Action* action, Action* before) noexcept {
  find_next_functions();
  const int result = next_sigaction(number, action, before);
  if (result != 0) return result;
  if (before != nullptr && is_ours(before->sa_handler)) *before = program_actions[number];
  if (action != nullptr) stand_in_front(number);
  return 0;
}

PACELINE_EXPORT sighandler_t signal(int number, sighandler_t handler) noexcept {
  return set_handler(next_signal, number, handler);
}

/// What `signal` means in strict ISO C.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
PACELINE_EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler) noexcept {
  return set_handler(next_sysv_signal, number, handler);
}

}  // namespace paceline::recorder
