
#include "recorder/core/signals.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "recorder/core/clock.h"
#include "recorder/core/file.h"
#include "recorder/core/hooks.h"
#include "recorder/core/recording.h"
#include "recorder/core/system.h"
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
SetHandler* next_sigset = nullptr;

/// What the program asked for. A forked child keeps these, as it keeps the handlers.
Action program_actions[NSIG];

/// The header names the process too, but reads as zeros once the file has been emptied.
pid_t recording_process;
ResetOnFork reset_recording_process(recording_process);

/// Done at load time, since the wrappers may be called from signal handlers.
[[gnu::constructor]] void find_next_functions() {
  if (next_sigaction != nullptr) return;
  next_signal = reinterpret_cast<SetHandler*>(next_symbol("signal"));
  next_sysv_signal = reinterpret_cast<SetHandler*>(next_symbol("__sysv_signal"));
  next_sigset = reinterpret_cast<SetHandler*>(next_symbol("sigset"));
  next_sigaction = reinterpret_cast<SetAction*>(next_symbol("sigaction"));
}

bool is_in(std::uint32_t set, int number) {
  return number > 0 && number < kOrdinarySignals && (set >> number & 1) != 0;
}

bool is_sampling(int number) { return number == SIGPROF && settings().sample_hz > 0; }

/// The recorder's handler stays in place for such a signal even when the program has none.
bool is_watched(int number) { return is_in(kDeadly | kDeadlyByDefault, number) || is_sampling(number); }

/// The signal is delivered again as the handler returns, so a core dump shows where it first struck.
void take_default_action(int number, siginfo_t* info) {
  note_end(End::kSignal, number);
  Action standard = {};
  standard.sa_handler = SIG_DFL;
  next_sigaction(number, &standard, nullptr);
  if (syscall(SYS_rt_tgsigqueueinfo, getpid(), thread_id(), number, info) != 0) raise(number);
}

/// Returns whether the program has to hear of this SIGBUS.
bool concerns_program(siginfo_t& info, ucontext_t& context) {
  const bool is_fault = info.si_code > 0;
  if (is_fault ? survive_fault(info.si_addr) : hold_sent_signal(info, context)) return false;
  return is_fault || program_actions[SIGBUS].sa_handler != SIG_IGN;
}

void on_signal(int number, siginfo_t* info, void* context) {
  const Action action = program_actions[number];
  const bool is_recording = is_recording_process();
  {
    const KeepErrno keep;
    auto& interrupted = *static_cast<ucontext_t*>(context);
    if (is_recording) guard_thread(interrupted);
    if (number == SIGBUS && !concerns_program(*info, interrupted)) return;
    if (number == SIGPROF) {
      const BusUnblocked unblocked;
      if (take_sample(*info, context)) return;
    }
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
      return take_default_action(number, info);
    if (is_in(kDeadly, number) && is_recording && file_start() != nullptr) {
      const BusUnblocked unblocked;
      header().caught = {.ticks = ticks(), .code = number, .kind = End::kSignal};
    }
    if ((action.sa_flags & SA_RESETHAND) != 0) program_actions[number].sa_handler = SIG_DFL;
  }
  // A handler of one argument ignores the others.
  if (number == SIGBUS || !is_recording) return action.sa_sigaction(number, info, context);
  // The handler may make a traced call such as MPI_Abort, and its return undoes its changes to the mask.
  const bool blocked = this_guard.program_blocks;
  const BusUnblocked unblocked;
  action.sa_sigaction(number, info, context);
  this_guard.program_blocks = blocked;
}

bool is_ours(sighandler_t handler) {
  return reinterpret_cast<void*>(handler) == reinterpret_cast<void*>(on_signal);
}

void install_in_front_of(Action action, int number) {
  if (is_ours(action.sa_handler)) return;
  program_actions[number] = action;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) action.sa_flags = SA_ONSTACK | SA_RESTART;
  action.sa_flags |= SA_SIGINFO;
  if (is_watched(number)) action.sa_flags = static_cast<int>(action.sa_flags & ~SA_RESETHAND);
  action.sa_sigaction = on_signal;
  next_sigaction(number, &action, nullptr);
}

bool needs_front(const Action& action, int number) {
  if (number == SIGBUS) return true;
  // An ignored signal must stay so across exec.
  if (action.sa_handler == SIG_IGN) return false;
  if (action.sa_handler != SIG_DFL) return is_watched(number) || sigismember(&action.sa_mask, SIGBUS) == 1;
  // The first process of a container is spared the default actions, and a handler would interrupt it.
  return getpid() == 1 ? is_sampling(number) : is_watched(number);
}

void stand_in_front(int number) {
  if (!is_recording_process()) return;
  const KeepErrno keep;
  Action action;
  if (next_sigaction(number, nullptr, &action) == 0 && needs_front(action, number))
    install_in_front_of(action, number);
}

/// The program's own handler for SIGBUS is never installed, since another thread could fault in that instant.
bool keeps_handler(int number) { return number == SIGBUS && is_recording_process(); }

/// `flags` are those that `next` gives a handler.
sighandler_t set_handler(SetHandler*& next, int number, sighandler_t handler, unsigned flags) {
  find_next_functions();
  if (keeps_handler(number) && handler != SIG_ERR && handler != SIG_HOLD) {
    Action action = {};
    action.sa_handler = handler;
    action.sa_flags = static_cast<int>(flags);
    Action before = {};
    sigaction(number, &action, &before);
    return before.sa_handler;
  }
  sighandler_t before = next(number, handler);
  if (is_ours(before)) before = program_actions[number].sa_handler;
  stand_in_front(number);
  return before;
}

using SetMask = int(int, const sigset_t*, sigset_t*);
using State = Guard::State;

SetMask* next_sigprocmask = nullptr;
SetMask* next_pthread_sigmask = nullptr;

/// The search is done at load time, since the wrappers may be called from signal handlers.
[[gnu::constructor]] void find_next_mask_functions() {
  if (next_sigprocmask != nullptr) return;
  next_pthread_sigmask = reinterpret_cast<SetMask*>(next_symbol("pthread_sigmask"));
  next_sigprocmask = reinterpret_cast<SetMask*>(next_symbol("sigprocmask"));
}

bool has_bus(const sigset_t& set) { return sigismember(&set, SIGBUS) == 1; }

/// Returns whether SIGBUS was blocked before.
bool change_bus(int how) {
  sigset_t only = {};
  sigset_t before = {};
  sigaddset(&only, SIGBUS);
  change_mask(how, &only, &before);
  return has_bus(before);
}

int set_mask(SetMask*& next, int how, const sigset_t* set, sigset_t* before) {
  find_next_mask_functions();
  if (this_guard.state != State::kOn) {
    const int result = next(how, set, before);
    if (this_guard.state == State::kPaused) start_guard();
    return result;
  }
  const bool blocked = this_guard.program_blocks;
  sigset_t allowed;
  if (set != nullptr) {
    allowed = *set;
    if (how == SIG_SETMASK || (has_bus(allowed) && (how == SIG_BLOCK || how == SIG_UNBLOCK)))
      this_guard.program_blocks = has_bus(allowed) && how != SIG_UNBLOCK;
    if (how != SIG_UNBLOCK) sigdelset(&allowed, SIGBUS);
  }
  const int result = next(how, set == nullptr ? nullptr : &allowed, before);
  if (result == 0 && before != nullptr && blocked) sigaddset(before, SIGBUS);
  return result;
}

}  // namespace

bool is_recording_process() { return recording_process != 0 && recording_process == getpid(); }

void watch_signals() {
  find_next_functions();
  recording_process = getpid();
  for (int number = 1; number < NSIG; ++number) stand_in_front(number);
}

PACELINE_EXPORT int sigaction(int number, const Action* action, Action* before) noexcept {
  find_next_functions();
  const bool is_kept = action != nullptr && keeps_handler(number);
  const Action wanted = is_kept ? *action : Action{};
  const int result = next_sigaction(number, is_kept ? nullptr : action, before);
  if (result != 0) return result;
  if (before != nullptr && is_ours(before->sa_handler)) *before = program_actions[number];
  if (is_kept) {
    install_in_front_of(wanted, number);
  } else if (action != nullptr) {
    stand_in_front(number);
  }
  return 0;
}

PACELINE_EXPORT sighandler_t signal(int number, sighandler_t handler) noexcept {
  return set_handler(next_signal, number, handler, SA_RESTART);
}

PACELINE_EXPORT sighandler_t bsd_signal(int number, sighandler_t handler) noexcept {
  return signal(number, handler);
}

PACELINE_EXPORT sighandler_t sysv_signal(int number, sighandler_t handler) noexcept {
  return set_handler(next_sysv_signal, number, handler, SA_RESETHAND | SA_NODEFER);
}

/// What `signal` means in strict ISO C.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
PACELINE_EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler) noexcept {
  return sysv_signal(number, handler);
}

PACELINE_EXPORT sighandler_t sigset(int number, sighandler_t handler) noexcept {
  return set_handler(next_sigset, number, handler, 0);
}

void change_mask(int how, const sigset_t* set, sigset_t* before) {
  constexpr std::size_t kKernelsSetSize = 8;
  syscall(SYS_rt_sigprocmask, how, set, before, kKernelsSetSize);
}

void start_guard() {
  // The mask is read first, because a pending signal arrives as soon as it is unblocked.
  sigset_t now = {};
  change_mask(SIG_BLOCK, nullptr, &now);
  this_guard = {State::kOn, has_bus(now)};
  if (has_bus(now)) change_bus(SIG_UNBLOCK);
}

void guard_thread(ucontext_t& context) {
  if (this_guard.state == State::kOn) return;
  this_guard = {State::kOn, has_bus(context.uc_sigmask)};
  sigdelset(&context.uc_sigmask, SIGBUS);
}

void end_guard() {
  if (this_guard.program_blocks) change_bus(SIG_BLOCK);
  this_guard = {};
}

bool hold_sent_signal(const siginfo_t& info, ucontext_t& context) {
  if (!this_guard.program_blocks) return false;
  change_bus(SIG_BLOCK);
  sigaddset(&context.uc_sigmask, SIGBUS);
  this_guard.state = State::kPaused;
  if (info.si_code == SI_TKILL) {
    raise(SIGBUS);
  } else {
    kill(getpid(), SIGBUS);
  }
  return true;
}

BusUnblocked::BusUnblocked() : was_blocked_(change_bus(SIG_UNBLOCK)) {}

BusUnblocked::~BusUnblocked() {
  if (was_blocked_) change_bus(SIG_BLOCK);
}

PACELINE_EXPORT int sigprocmask(int how, const sigset_t* set, sigset_t* before) noexcept {
  return set_mask(next_sigprocmask, how, set, before);
}

PACELINE_EXPORT int pthread_sigmask(int how, const sigset_t* set, sigset_t* before) noexcept {
  return set_mask(next_pthread_sigmask, how, set, before);
}

}  // namespace paceline::recorder
