#include "inspect/native/interrupt.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <future>

#include "base/units.h"
#include "inspect/thread_status.h"

namespace paceline::inspect::native {
namespace {

/// A thread stops only once it has a CPU, and has left the kernel.
constexpr double kLongestWait = 2;

/// A DeferredSuspension puts off Ctrl-Z, which would leave the other thread held until `fg`. A mask would not
/// do, since any thread of this process may take the signal.
class DeferredSuspension {
 public:
  DeferredSuspension() {
    const std::lock_guard lock(mutex_);
    if (count_++ > 0) return;
    for (const int number : kSignals) replace_handler(number, SIG_DFL, remember);
  }
  DeferredSuspension(const DeferredSuspension&) = delete;
  DeferredSuspension& operator=(const DeferredSuspension&) = delete;
  ~DeferredSuspension() {
    const std::lock_guard lock(mutex_);
    if (--count_ > 0) return;
    for (const int number : kSignals) replace_handler(number, remember, SIG_DFL);
    if (const int number = pending_.exchange(0)) kill(getpid(), number);
  }

 private:
  static constexpr int kSignals[] = {SIGTSTP, SIGTTIN, SIGTTOU};

  static void remember(int number) {
    pending_ = number;
    // The hold may have ended while this handler was being entered.
    if (count_ == 0 && pending_.exchange(0) != 0) kill(getpid(), number);
  }
  static void replace_handler(int number, void (*old)(int), void (*with)(int)) {
    struct sigaction action{};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler != old) return;
    action.sa_handler = with;
    action.sa_flags = SA_RESTART;
    sigaction(number, &action, nullptr);
  }

  static inline std::mutex mutex_;
  static inline std::atomic<int> count_ = 0;
  static inline std::atomic<int> pending_ = 0;
};

/// Asking for the signal, unlike waitpid, leaves it with the kernel, which delivers it should this process
/// die.
std::optional<siginfo_t> await_stop(int pid, int id) {
  const double start = monotonic_seconds();
  for (siginfo_t why{};;) {
    if (ptrace(PTRACE_GETSIGINFO, id, nullptr, &why) == 0) return why;
    const double waited = monotonic_seconds() - start;
    if (waited > kLongestWait) return std::nullopt;
    if (waited > 0.01) {
      const auto status = read_thread_status(pid, id);
      if (!status || status->has_ended()) return std::nullopt;
    }
    if (waited > 30e-6) usleep(waited > 0.01 ? 500 : 20);
  }
}

#ifdef __aarch64__
Snapshot snapshot_of(const user_regs_struct& machine) {
  Snapshot snapshot{.instruction = machine.pc};
  std::ranges::copy(machine.regs, snapshot.registers.begin());
  snapshot.registers[kStackPointer] = machine.sp;
  return snapshot;
}

/// This kernel hides a call's first argument once it has failed, so the call cannot be started again.
void undo_interruption(int, const user_regs_struct&) {}
#else
Snapshot snapshot_of(const user_regs_struct& machine) {
  return {
      machine.rip,
      {machine.rax, machine.rdx, machine.rcx, machine.rbx, machine.rsi, machine.rdi, machine.rbp, machine.rsp,
       machine.r8, machine.r9, machine.r10, machine.r11, machine.r12, machine.r13, machine.r14, machine.r15}};
}

/// The thread may just have entered a call such as epoll_wait, which the stop ends with EINTR. With this code
/// the kernel starts the call again, unless a real signal has a handler to run.
void undo_interruption(int id, const user_regs_struct& machine) {
  constexpr long kRestartUnlessHandled = -514;  // This is the kernel's ERESTARTNOHAND.
  if (static_cast<long>(machine.rax) != -EINTR) return;
  if (interruption_of(static_cast<int>(machine.orig_rax)) == Interruption::kUnknown) return;
  ptrace(PTRACE_POKEUSER, id, offsetof(user_regs_struct, rax), kRestartUnlessHandled);
}
#endif

Interrupted hold_and_copy(int pid, int id, AddressSpace& space) {
  if (ptrace(PTRACE_SEIZE, id, nullptr, nullptr) != 0) return {.is_refused = errno != ESRCH};
  ptrace(PTRACE_INTERRUPT, id, nullptr, nullptr);
  const auto why = await_stop(pid, id);
  if (!why) return {};
  const bool is_signal = why->si_code != (why->si_signo | PTRACE_EVENT_STOP << 8);
  Interrupted result{.has_stopped = true};
  user_regs_struct machine{};
  iovec buffer{&machine, sizeof(machine)};
  // A 32-bit program has fewer registers.
  if (ptrace(PTRACE_GETREGSET, id, long{NT_PRSTATUS}, &buffer) == 0 && buffer.iov_len == sizeof(machine)) {
    undo_interruption(id, machine);
    Snapshot& snapshot = result.snapshot.emplace(snapshot_of(machine));
    snapshot.stack = space.copy_stack(snapshot.registers[kStackPointer].value_or(0));
  }
  // If the process was stopped meanwhile, the kernel puts the thread back into that stop.
  ptrace(PTRACE_DETACH, id, nullptr, long{is_signal ? why->si_signo : 0});
  return result;
}

}  // namespace

Interrupted interrupt(int pid, int id, AddressSpace& space) {
  const DeferredSuspension suspension;
  // A thread that has not stopped cannot be detached, but the kernel lets it go when its tracer ends.
  return std::async(std::launch::async, hold_and_copy, pid, id, std::ref(space)).get();
}

}  // namespace paceline::inspect::native
