#include "recorder/core/guard.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "recorder/core/hooks.h"
#include "recorder/core/system.h"

namespace paceline::recorder {
namespace {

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
