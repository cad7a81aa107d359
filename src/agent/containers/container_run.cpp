#include "agent/containers/container_run.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <csignal>

#include "agent/containers/container_command.h"
#include "agent/node/health_watch.h"
#include "agent/node/watches.h"
#include "agent/processes.h"
#include "agent/streams/channel.h"
#include "agent/supervisor.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "job/look_request.h"

namespace paceline::agent {
namespace {

void remove_container(const std::string& runtime, const std::string& name) {
  constexpr double kPatienceSeconds = 60;
  // Podman's `rm` first waits ten seconds for a process that ignores SIGTERM.
  run_captured({.arguments = {runtime, "kill", name}}, kPatienceSeconds);
  run_captured({.arguments = {runtime, "rm", "--force", "--volumes", name}}, kPatienceSeconds);
}

/// Removes the container of the job's previous attempt, whose sweeper may have been killed too.
void remove_earlier_attempt(const std::string& runtime, const std::string& job_id, int node) {
  const std::size_t start = job_id.rfind('-') + 1;
  const std::int64_t attempt = parse_integer(job_id.substr(start)).value_or(1);
  if (attempt > 1)
    remove_container(runtime, container_name(job_id.substr(0, start) + std::to_string(attempt - 1), node));
}

void load_if_missing(const std::string& runtime, const Container& container) {
  constexpr double kPatienceSeconds = 7200;
  if (run_captured({.arguments = {runtime, "image", "inspect", container.image}}, kPatienceSeconds)
          .status.ok())
    return;
  const Captured load =
      run_captured({.arguments = {runtime, "load", "--input", container.archive}}, kPatienceSeconds);
  if (!load.status.ok())
    throw RunError("cannot load " + container.archive + " on " + host_name() + ": " +
                   printable(trim(load.err)));
}

/// A Sweeper is a process that removes the container when this one dies or drops the Sweeper.
class Sweeper {
 public:
  Sweeper(const std::string& runtime, const std::string& name) {
    Pipe pipe = make_pipe();
    const Descriptor nowhere = open_to_write("/dev/null");
    // The sweeper lacks the job's id, so that it is not killed as one of the job's strays.
    pid_ = spawn({.arguments = {fs::read_symlink("/proc/self/exe"), "sweep", runtime, name},
                  .environment = {{kJobIdVariable, ""}},
                  .input = pipe.read.get(),
                  .output = nowhere.get(),
                  .errors = nowhere.get(),
                  .own_session = true});
    lifeline_ = std::move(pipe.write);
  }
  Sweeper(const Sweeper&) = delete;
  Sweeper& operator=(const Sweeper&) = delete;
  ~Sweeper() {
    lifeline_.close();
    waitpid(pid_, nullptr, 0);
  }

  void dismiss() const { kill(pid_, SIGKILL); }

 private:
  pid_t pid_ = 0;
  Descriptor lifeline_;
};

/// A Client runs the runtime's program, and passes requests and signals on to the agent inside.
class Client {
 public:
  Client(const Job& job, int control) : control_(control), stop_grace_(job.stop_grace) {}

  ExitStatus run(const std::vector<std::string>& command, std::string message, const fs::path& log) {
    Pipe input = make_pipe();
    Pipe output = make_pipe();
    const Descriptor errors = open_to_write(log);
    pid_ = spawn({.arguments = command,
                  .input = input.read.get(),
                  .output = output.write.get(),
                  .errors = errors.get(),
                  .own_session = true,
                  .dies_with_parent = true});
    input.read.close();
    output.write.close();
    to_inside_ = std::move(input.write);
    from_inside_ = std::move(output.read);
    fcntl(to_inside_.get(), F_SETFL, O_NONBLOCK);
    unsent_ = std::move(message);

    int status = 0;
    while (waitpid(pid_, &status, WNOHANG) == 0) handle_event();
    return ExitStatus::from_wait_status(status);
  }

  bool started() const { return started_; }
  std::optional<StopReason> stop_reason() const { return stop_reason_; }

 private:
  void handle_event() {
    std::array<pollfd, 4> sources = {{{signals_.descriptor(), POLLIN, 0},
                                      {control_, POLLIN, 0},
                                      {from_inside_.get(), POLLIN, 0},
                                      {unsent_.empty() ? -1 : to_inside_.get(), POLLOUT, 0}}};
    poll(sources.data(), sources.size(), 1000);
    if (signals_.take_request_to_end() != 0) stop(StopReason::kCancelled);
    if (sources[1].revents != 0) {
      const auto line = read_line(control_);
      if (!line) control_ = -1;
      if (line && look_request_in(*line)) {
        unsent_ += *line + "\n";
      } else {
        stop(stop_reason_named(line.value_or("")).value_or(StopReason::kCancelled));
      }
    }
    if (sources[2].revents != 0) {
      started_ |= read_line(from_inside_.get()).has_value();
      if ((sources[2].revents & POLLIN) == 0) from_inside_.close();
    }
    if (sources[3].revents != 0) {
      const ssize_t count = write(to_inside_.get(), unsent_.data(), unsent_.size());
      if (count >= 0 || errno != EAGAIN) unsent_.erase(0, static_cast<std::size_t>(count));
    }
    // Until the inner agent has started, killing the runtime loses only a download.
    if ((stop_reason_ && !started_) || monotonic_seconds() > deadline_) kill(-pid_, SIGKILL);
  }

  void stop(StopReason reason) {
    constexpr double kMarginSeconds = 70;
    unsent_ += stop_request(reason);
    if (!stop_reason_) stop_reason_ = reason;
    // After any other request the clean-up steps still run, for as long as they need.
    if (reason == StopReason::kCancelled)
      deadline_ = std::min(deadline_, monotonic_seconds() + 2 * stop_grace_ + kMarginSeconds);
  }

  SignalWatch signals_;
  int control_;
  double stop_grace_;
  pid_t pid_ = 0;
  Descriptor to_inside_;
  Descriptor from_inside_;
  std::string unsent_;
  bool started_ = false;
  std::optional<StopReason> stop_reason_;
  double deadline_ = HUGE_VAL;
};

/// The runtime's last line of errors, less the advice to read --help that Docker adds to each.
std::string last_words(const fs::path& log) {
  const std::string tail = read_file_end(log, 4096);
  std::string_view last;
  for (const std::string_view line : split(tail, '\n')) {
    if (!trim(line).empty() && line.find("--help'") == std::string_view::npos) last = trim(line);
  }
  return last.empty() ? "" : ": " + printable(last);
}

/// The agent inside is static and starts in any image, so an image for another processor fails only at its
/// own programs, and with no word of why.
std::string with_likely_cause(const std::string& error, const ContainerRuntime& runtime,
                              const std::string& image) {
  if (error.empty() || runtime.kind == Container::Runtime::kApptainer) return error;
  if (const std::string problem = architecture_problem(runtime, image); !problem.empty())
    return problem + ": " + error;
  const bool is_denied_a_mount = runtime.kind == Container::Runtime::kDocker &&
                                 contains_any(error, {"mount source", "mount config", "error mounting"}) &&
                                 contains_any(error, {"permission denied"});
  if (!is_denied_a_mount) return error;
  return error +
         " (Docker mounts as root, whom NFS may treat as nobody; let others pass through each folder above "
         "that one with chmod o+x, or use a local disk)";
}

NodeRecord contained_run(const Job& job, const Placement& placement, int control) {
  const ContainerHost host = this_host(job.container->runtime);
  for (const Mount& mount : job_mounts(job)) {
    if (!fs::exists(mount.source))
      throw RunError("there is no " + mount.source + " to mount on " + host_name());
  }
  const ContainerCommand command = container_command(job, placement, host);
  const std::string name = container_name(job.id, placement.node);
  std::optional<Sweeper> sweeper;
  if (host.runtime.kind != Container::Runtime::kApptainer) {
    if (!job.container->archive.empty()) load_if_missing(host.runtime.program, *job.container);
    remove_earlier_attempt(host.runtime.program, job.id, placement.node);
    sweeper.emplace(host.runtime.program, name);
  }

  const fs::path log = placement.folder / ("container.node-" + std::to_string(placement.node) + ".err");
  const std::string message = to_json(to_value(Assignment{job, placement, command.variables})) + "\n";
  Client client(job, control);
  const ExitStatus status = client.run(command.arguments, message, log);
  if (sweeper && status.ok()) sweeper->dismiss();
  if (fs::file_size(log) == 0) fs::remove(log);

  const fs::path path = draft_record_path(placement);
  if (fs::exists(path)) {
    NodeRecord record = read_node_record_file(path);
    fs::remove(path);
    record.error = with_likely_cause(record.error, host.runtime, job.container->image);
    return record;
  }
  if (client.stop_reason() && !client.started())
    return {.node = placement.node, .stopped = client.stop_reason()};
  const std::string how = host.runtime.program + " " + status.describe() + last_words(log);
  if (client.started()) throw RunError("the container ended before its job did; " + how);
  throw RunError(with_likely_cause("cannot start the image " + job.container->image + "; " + how,
                                   host.runtime, job.container->image));
}

}  // namespace

NodeRecord run_in_container(const Job& job, const Placement& placement, int control) {
  // The kernel's log can be read only outside the container.
  HealthWatch health(job, placement);
  DiskWatch disk(placement.folder);
  NodeRecord record{.node = placement.node};
  try {
    record = contained_run(job, placement, control);
  } catch (const std::exception& error) {
    record.error = error.what();
  }
  disk.finish();
  if (record.storage_error.empty()) record.storage_error = disk.fault();
  record.host = host_name();
  if (record.environment.is_map()) record.environment.set("image", job.container->image);
  health.finish(record);
  write_file_atomically(placement.folder / node_record_name(placement.node),
                        to_pretty_json(to_value(record)));
  return record;
}

fs::path draft_record_path(const Placement& placement) {
  return placement.folder / ("inside." + node_record_name(placement.node));
}

void sweep_container(int input, const std::string& runtime, const std::string& name) {
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) signal(number, SIG_IGN);
  read_line(input);
  remove_container(runtime, name);
}

}  // namespace paceline::agent
