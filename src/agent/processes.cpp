#include "agent/processes.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "job/job.h"

namespace paceline::agent {
namespace {

bool signals_are_disregarded = false;

}  // namespace

std::uint64_t transferred_bytes(const std::vector<pid_t>& processes) {
  std::uint64_t bytes = 0;
  for (const pid_t pid : processes) {
    const std::string counters = read_system_file(process_path(pid, "io"));
    for (const char* name : {"rchar:", "wchar:"})
      bytes += parse_integer(labelled_value(counters, name)).value_or(0);
  }
  return bytes;
}

void kill_strays(const std::string& job_id) {
  // It looks several times, since a stray may fork between the look and the signal.
  for (int pass = 0; pass < 100; ++pass) {
    const std::vector<pid_t> marked = those(all_processes(), [&](pid_t pid) {
      return pid != getpid() && variables_of(pid, kJobIdVariable) == Environment{{kJobIdVariable, job_id}};
    });
    bool found = false;
    for (const pid_t pid : with_descendants(marked)) found |= kill(pid, SIGKILL) == 0;
    if (!found) return;
    usleep(10'000);
  }
}

void disregard_signals() {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  signals_are_disregarded = true;
}

SignalWatch::SignalWatch() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT}) sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, &before_);
  signal(SIGCHLD, SIG_DFL);
  signal(SIGPIPE, SIG_IGN);
  descriptor_ = Descriptor(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!descriptor_.is_open()) throw RunError(with_errno("cannot watch for signals"));
}

SignalWatch::~SignalWatch() { sigprocmask(SIG_SETMASK, &before_, nullptr); }

int SignalWatch::take_request_to_end() {
  int request = 0;
  for (signalfd_siginfo info{}; read(descriptor_.get(), &info, sizeof info) > 0;) {
    if (info.ssi_signo != SIGCHLD && !signals_are_disregarded) request = static_cast<int>(info.ssi_signo);
  }
  return request;
}

}  // namespace paceline::agent
