#include "agent/processes.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <map>
#include <set>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "job/job.h"
#include "trace/live/process_file.h"

namespace paceline::agent {
namespace {

std::vector<pid_t> all_processes() {
  std::vector<pid_t> processes;
  for (const fs::path& entry : folder_entries("/proc")) {
    if (const auto pid = parse_integer(entry.filename().string()))
      processes.push_back(static_cast<pid_t>(*pid));
  }
  return processes;
}

std::string process_file(pid_t pid, const char* name) {
  return read_system_file(fs::path("/proc") / std::to_string(pid) / name);
}

}  // namespace

std::vector<pid_t> with_descendants(std::vector<pid_t> roots) {
  if (roots.empty()) return roots;
  const std::set<pid_t> known(roots.begin(), roots.end());
  std::multimap<pid_t, pid_t> children;
  for (const pid_t pid : all_processes()) {
    if (known.contains(pid)) continue;
    if (const auto usage = trace::native::usage_of(pid)) children.emplace(usage->parent, pid);
  }
  std::vector<pid_t> found = std::move(roots);
  for (std::size_t i = 0; i < found.size(); ++i) {
    while (auto child = children.extract(found[i])) found.push_back(child.mapped());
  }
  return found;
}

std::vector<pid_t> descendants(pid_t root) {
  std::vector<pid_t> found = with_descendants({root});
  found.erase(found.begin());
  return found;
}

std::uint64_t transferred_bytes(const std::vector<pid_t>& processes) {
  std::uint64_t bytes = 0;
  for (const pid_t pid : processes) {
    const std::string counters = process_file(pid, "io");
    for (const char* name : {"rchar:", "wchar:"})
      bytes += parse_integer(labelled_value(counters, name)).value_or(0);
  }
  return bytes;
}

void kill_strays(const std::string& job_id) {
  const std::string mark = std::string(1, '\0') + kJobIdVariable + "=" + job_id + '\0';
  // It looks several times, since a stray may fork between the look and the signal.
  for (int pass = 0; pass < 100; ++pass) {
    const std::vector<pid_t> marked = those(all_processes(), [&](pid_t pid) {
      return pid != getpid() && ('\0' + process_file(pid, "environ")).find(mark) != std::string::npos;
    });
    bool found = false;
    for (const pid_t pid : with_descendants(marked)) found |= kill(pid, SIGKILL) == 0;
    if (!found) return;
    usleep(10'000);
  }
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
    if (info.ssi_signo != SIGCHLD) request = static_cast<int>(info.ssi_signo);
  }
  return request;
}

}  // namespace paceline::agent
