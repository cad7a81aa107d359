#include "base/process.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  auto pointers = mapped(strings, [](const std::string& text) { return const_cast<char*>(text.c_str()); });
  pointers.push_back(nullptr);
  return pointers;
}

/// Runs between vfork and exec, so it may only make system calls. Returns the error.
int become(const SpawnRequest& request, const char* program, char** arguments, char** variables, pid_t parent,
           const sigset_t* inherited) {
  for (int number = 1; number < NSIG; ++number) {
    if (signal(number, SIG_DFL) == SIG_IGN && inherited != nullptr) signal(number, SIG_IGN);
  }
  if (request.own_session) setsid();
  if (request.dies_with_parent && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
    return ESRCH;
  const std::array<int, 3> streams = {request.input, request.output, request.errors};
  for (int target = 0; target < 3; ++target) {
    if (streams[target] >= 0 && dup2(streams[target], target) < 0) return errno;
  }
  if (!request.directory.empty() && chdir(request.directory.c_str()) != 0) return errno;
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, inherited != nullptr ? inherited : &none, nullptr);
  execve(program, arguments, variables);
  return errno;
}

/// With `inherited`, the child blocks those signals and ignores what this process ignores.
pid_t start(const SpawnRequest& request, const sigset_t* inherited) {
  Environment environment = request.environment;
  environment.merge(current_environment());
  const std::string& name = request.arguments.at(0);
  const auto path = environment.find("PATH");
  const auto program = find_program(name, path == environment.end() ? "/usr/bin:/bin" : path->second);
  if (!program) throw RunError("cannot start " + shell_quote(name) + ": no such program on PATH");

  const auto assignments =
      mapped(environment, [](const auto& each) { return each.first + "=" + each.second; });
  std::vector<char*> arguments = c_strings(request.arguments);
  std::vector<char*> variables = c_strings(assignments);

  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t parent = getpid();
  // vfork, because posix_spawn cannot set a parent-death signal and fork is slow in a large process.
  volatile int error = 0;
  const pid_t child = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (child == 0) {
    error = become(request, program->c_str(), arguments.data(), variables.data(), parent, inherited);
    _exit(127);
  }
  if (child < 0) error = errno;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error == 0) return child;
  if (child > 0) wait_for(child);
  throw RunError(with_errno("cannot start " + shell_quote(name), error) +
                 (error == ENOEXEC ? " (a script needs a #! line)" : ""));
}

/// Whether a signal that this process got would have been the child's, had the child been started directly.
bool is_meant_for(pid_t child, const siginfo_t& info) {
  if (info.si_signo == SIGCHLD) return false;
  if (info.si_code != SI_KERNEL) return info.si_pid != child && info.si_pid != getpid();
  // The child has its own limits and hears from the terminal itself. But an alarm that was set before exec
  // rings here alone, and a terminal that hangs up tells only the session's leader.
  return info.si_signo == SIGALRM || (info.si_signo == SIGHUP && getsid(0) == getpid());
}

}  // namespace

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const auto equals = text.find('=');
    if (equals != std::string_view::npos)
      environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::optional<fs::path> find_program(const std::string& name, const std::string& search_path) {
  if (name.find('/') != std::string::npos) return name;
  for (const std::string_view folder : split(search_path, ':')) {
    fs::path candidate = fs::path(folder.empty() ? "." : folder) / name;
    std::error_code ignored;
    if (access(candidate.c_str(), X_OK) == 0 && fs::is_regular_file(candidate, ignored)) return candidate;
  }
  return std::nullopt;
}

pid_t spawn(const SpawnRequest& request) { return start(request, nullptr); }

ExitStatus run_in_foreground(const SpawnRequest& request) {
  sigset_t watched;
  sigset_t before;
  sigfillset(&watched);
  // A shell has to see this process stop along with the program.
  for (const int number : {SIGTSTP, SIGTTIN, SIGTTOU}) sigdelset(&watched, number);
  signal(SIGCHLD, SIG_DFL);
  pthread_sigmask(SIG_BLOCK, &watched, &before);
  const pid_t child = start(request, &before);
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    siginfo_t info;
    if (sigwaitinfo(&watched, &info) <= 0 || !is_meant_for(child, info)) continue;
    if (info.si_code == SI_QUEUE) {
      sigqueue(child, info.si_signo, info.si_value);
    } else {
      kill(child, info.si_signo);
    }
  }
  const timespec at_once = {};
  while (sigtimedwait(&watched, nullptr, &at_once) > 0) continue;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return ExitStatus::from_wait_status(status);
}

ExitStatus ExitStatus::from_wait_status(int status) {
  if (WIFSIGNALED(status)) return {.signal = WTERMSIG(status)};
  return {.code = WEXITSTATUS(status)};
}

std::string ExitStatus::describe() const {
  if (signal == 0) return "exited with " + std::to_string(code);
  // glibc has these names only from 2.32 on. They are in the order of Linux's numbers, from 1.
  static const auto names = split(
      "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN "
      "TTOU URG XCPU XFSZ VTALRM PROF WINCH POLL PWR SYS",
      ' ');
  const bool has_name = signal > 0 && signal <= std::ssize(names);
  return "was killed by " +
         (has_name ? "SIG" + std::string(names[signal - 1]) : "signal " + std::to_string(signal));
}

ExitStatus wait_for(pid_t child) {
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
    throw RunError(with_errno("cannot wait for a process"));
  return ExitStatus::from_wait_status(status);
}

Captured run_captured(SpawnRequest request, double limit_seconds) {
  const Descriptor no_input = open_to_read("/dev/null");
  std::array<Pipe, 2> pipes = {make_pipe(), make_pipe()};
  if (request.input < 0) request.input = no_input.get();
  request.output = pipes[0].write.get();
  request.errors = pipes[1].write.get();
  request.own_session = true;
  const pid_t child = spawn(request);
  for (Pipe& pipe : pipes) pipe.write.close();

  Captured captured;
  const std::array<std::string*, 2> texts = {&captured.out, &captured.err};
  std::array<pollfd, 2> streams = {{{pipes[0].read.get(), POLLIN, 0}, {pipes[1].read.get(), POLLIN, 0}}};
  const double deadline = monotonic_seconds() + limit_seconds;
  while (streams[0].fd >= 0 || streams[1].fd >= 0) {
    const double left = deadline - monotonic_seconds();
    if (left <= 0) {
      captured.timed_out = true;
      kill(-child, SIGKILL);
      break;
    }
    if (poll(streams.data(), streams.size(), static_cast<int>(left * 1000) + 1) <= 0) continue;
    for (std::size_t i = 0; i < streams.size(); ++i) {
      if (streams[i].revents == 0) continue;
      std::array<char, 16384> buffer;
      const std::size_t count = read_some(streams[i].fd, buffer.data(), buffer.size(), "a program's output");
      texts[i]->append(buffer.data(), count);
      if (count == 0) streams[i].fd = -1;
    }
  }
  captured.status = wait_for(child);
  return captured;
}

void allow_descriptors(std::size_t count) {
  constexpr rlim_t kForOtherUses = 64;
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= count + kForOtherUses) return;
  limit.rlim_cur = std::min(limit.rlim_max, 2 * (count + kForOtherUses));
  setrlimit(RLIMIT_NOFILE, &limit);
}

fs::path installed_file(const std::string& name) {
  // Read once: after an upgrade in mid-run the link no longer names a file.
  static const fs::path own_folder = fs::read_symlink("/proc/self/exe").parent_path();
  fs::path path = own_folder.parent_path() / "libexec/paceline" / name;
  if (fs::exists(path)) return path;
  if (fs::exists(own_folder / name)) return own_folder / name;
  throw RunError("this installation of Paceline lacks " + path.string());
}

}  // namespace paceline
