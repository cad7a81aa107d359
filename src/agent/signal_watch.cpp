#include "agent/signal_watch.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include "base/errors.h"

namespace paceline::launch {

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
    if (info.ssi_signo != SIGCHLD) request = static_cast<int>(info.ssi_signo);
  }
  return request;
}

}  // namespace paceline::launch
