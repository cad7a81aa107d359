#include "selftest/programs.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"

namespace paceline::selftest {
namespace {

constexpr int kPollMilliseconds = 20;

/// `nohup` works by having a signal ignored.
bool is_ignored(int signal) {
  struct sigaction action{};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

}  // namespace

std::string Program::output() const { return read_file(stem.string() + ".out"); }

std::string Program::last_words() const {
  const std::string end = read_file_end(stem.string() + ".err", 4096);
  return std::string(split(trim(end), '\n').back());
}

Programs::Programs() : inherited_(descendants(getpid())) {
  // Orphans then stay below this process, where `stop_all` finds them.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

Programs::~Programs() {
  stop_all();
  prctl(PR_SET_CHILD_SUBREAPER, 0);
}

const Program& Programs::start(std::vector<std::string> arguments, const fs::path& stem) {
  make_directories(stem.parent_path());
  const Descriptor input = open_to_read("/dev/null");
  const Descriptor output = open_to_write(stem.string() + ".out");
  const Descriptor errors = open_to_write(stem.string() + ".err");
  const pid_t pid = spawn({.arguments = std::move(arguments),
                           .directory = stem.parent_path(),
                           .input = input.get(),
                           .output = output.get(),
                           .errors = errors.get(),
                           .own_session = true,
                           .dies_with_parent = true});
  return programs_.emplace_back(Program{pid, stem});
}

const Program& Programs::run(std::vector<std::string> arguments, const fs::path& stem) {
  const Program& program = start(std::move(arguments), stem);
  wait_until([&] { return program.status.has_value(); });
  return program;
}

void Programs::wait_until(const std::function<bool()>& condition) {
  while (true) {
    if (const int signal = signals_.take_request_to_end(); signal != 0 && !is_ignored(signal))
      throw Interrupted{signal};
    collect_statuses();
    if (condition()) return;
    if (monotonic_seconds() > deadline_) throw OutOfTime{};
    pollfd watched{signals_.descriptor(), POLLIN, 0};
    poll(&watched, 1, kPollMilliseconds);
  }
}

void Programs::pause(double seconds) {
  wait_until([end = monotonic_seconds() + seconds] { return monotonic_seconds() >= end; });
}

bool Programs::collect_statuses() {
  bool some_run = false;
  for (Program& program : programs_) {
    if (int status = 0; !program.status && waitpid(program.pid, &status, WNOHANG) > 0)
      program.status = ExitStatus::from_wait_status(status);
    some_run = some_run || !program.status;
  }
  return some_run;
}

std::vector<pid_t> Programs::own_descendants() const {
  std::vector<pid_t> own = descendants(getpid());
  for (const pid_t stranger : inherited_) {
    if (std::erase(own, stranger) == 0) continue;
    for (const pid_t below : descendants(stranger)) std::erase(own, below);
  }
  return own;
}

void Programs::stop_all() {
  const double start = monotonic_seconds();
  const auto nap_within = [&](double share) {
    usleep(kPollMilliseconds * 1000);
    return monotonic_seconds() < start + share * kStoppingSeconds;
  };
  // Launchers remove their shared memory when they are asked, and not when they are killed.
  for (const Program& program : programs_) {
    if (!program.status) kill(program.pid, SIGTERM);
  }
  while (collect_statuses() && nap_within(0.6)) continue;
  programs_.clear();

  // A process that is stuck in a GPU's driver may outlast even SIGKILL, so this wait has an end too.
  for (std::vector<pid_t> left = own_descendants(); !left.empty(); left = own_descendants()) {
    for (const pid_t pid : left) kill(pid, SIGKILL);
    if (!nap_within(1)) return;
    for (const pid_t pid : left) waitpid(pid, nullptr, WNOHANG);
  }
}

}  // namespace paceline::selftest
