#include "agent/streams/serve.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "agent/containers/container_command.h"
#include "agent/masking.h"
#include "agent/node/memory_kills.h"
#include "agent/processes.h"
#include "agent/run_job.h"
#include "agent/streams/channel.h"
#include "agent/streams/output_feed.h"
#include "agent/streams/pod_log.h"
#include "agent/worker.h"
#include "base/errors.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline::agent {
namespace {

/// A proxy may drop a silent stream, and only a write shows the node that its engine is out of reach.
constexpr double kHeartbeatSeconds = 10;

/// A Heartbeat says when the next empty message is due.
class Heartbeat {
 public:
  bool take_turn() {
    if (monotonic_seconds() < last_ + kHeartbeatSeconds) return false;
    last_ = monotonic_seconds();
    return true;
  }

 private:
  double last_ = monotonic_seconds();
};

/// Which of the descriptors are readable. It returns in time for the next look at the job's output.
template <std::size_t kCount>
std::array<bool, kCount> await(const std::array<int, kCount>& descriptors) {
  std::array<pollfd, kCount> sources{};
  for (std::size_t i = 0; i < kCount; ++i) sources[i] = {descriptors[i], POLLIN, 0};
  poll(sources.data(), kCount, static_cast<int>(OutputFeed::kPauseSeconds * 1000));
  std::array<bool, kCount> ready{};
  for (std::size_t i = 0; i < kCount; ++i) ready[i] = sources[i].revents != 0;
  return ready;
}

void obey(const std::string& request, Worker& worker, int output) {
  if (const auto reason = stop_reason_named(request)) worker.stop(*reason);
  if (const auto look = look_request_in(request)) worker.ask(*look);
  if (request + "\n" == kLookRequest) send_message(output, Value::map({{"progress", worker.progress()}}));
}

Value stopping(StopReason reason) { return Value::map({{"stopping", name_of(reason)}}); }

void send_results(Worker& worker, int output, bool interrupted, bool out_of_memory = false) {
  send_folder(worker.folder(), output,
              Value::map({{"done", true},
                          {"interrupted", interrupted},
                          {"out_of_memory", out_of_memory},
                          {"progress", worker.progress()}}));
}

/// Runs one job. Returns false when the stream has closed.
bool serve_job(const std::string& line, const fs::path& scratch, SignalWatch& signals, int input,
               int output) {
  const ScratchFolder folder(fs::absolute(scratch) / "paceline-trial-");
  const Assignment assignment = take_assignment(line, folder.path());
  Worker worker(assignment.job, assignment.placement);
  OutputFeed feed(folder.path(), secret_masks(assignment.job));
  Heartbeat heartbeat;
  while (!worker.has_ended()) {
    const auto [signalled, asked, heard] = await<3>({signals.descriptor(), input, worker.events()});
    if (signalled && signals.was_asked_to_end()) worker.stop(StopReason::kCancelled);
    if (asked) {
      const auto request = read_line(input);
      if (!request) return false;
      obey(*request, worker, output);
    }
    if (const auto reason = heard ? worker.listen() : std::nullopt) send_message(output, stopping(*reason));
    if (const auto stacks = worker.take_stacks()) send_message(output, *stacks);
    if (!worker.has_ended()) feed.send(output);
    if (heartbeat.take_turn()) send_message(output, Value::map());
  }
  send_results(worker, output, signals.was_asked_to_end());
  return true;
}

/// Calls `bind` or `connect` for the pod's socket.
template <typename Call>
Descriptor pod_socket(const fs::path& folder, Call call) {
  sockaddr_un address{.sun_family = AF_UNIX};
  (folder / "socket").string().copy(address.sun_path, sizeof address.sun_path - 1);
  Descriptor end(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (call(end.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    throw RunError(with_errno("cannot use the socket in " + folder.string()));
  return end;
}

/// A Pod serves one job to whichever engine connects to its socket.
class Pod {
 public:
  explicit Pod(const fs::path& folder) : folder_(folder / "trial"), listener_(pod_socket(folder, bind)) {
    make_directories(folder_);
    offer_pod_log(folder_);
    listen(listener_.get(), 4);
  }

  void run(double keep) {
    for (double last_needed = monotonic_seconds();;) {
      const bool is_running = worker_ && !worker_->has_ended();
      const bool is_needed = is_running || (engine_.is_open() && (worker_ || !signals_.was_asked_to_end()));
      if (!is_needed && (signals_.was_asked_to_end() || monotonic_seconds() - last_needed > keep)) return;
      try {
        handle_events();
      } catch (const RunError&) {
        hang_up();
      }
      if (is_needed) last_needed = monotonic_seconds();
    }
  }

 private:
  void handle_events() {
    const auto [signalled, asked, heard, called] =
        await<4>({signals_.descriptor(), engine_.get(), worker_ ? worker_->events() : -1, listener_.get()});
    if (signalled && signals_.was_asked_to_end() && worker_ && !worker_->has_ended()) {
      interrupted_ = true;
      worker_->stop(StopReason::kCancelled);
    }
    if (asked) read_request();
    if (const auto reason = heard ? worker_->listen() : std::nullopt) {
      stop_reason_ = reason;
      tell(stopping(*reason));
    }
    if (const auto stacks = worker_ ? worker_->take_stacks() : std::nullopt) tell(*stacks);
    if (called) welcome();
    if (heartbeat_.take_turn()) tell(Value::map());
    if (worker_ && !worker_->has_ended() && engine_.is_open()) feed_output();
    if (worker_ && worker_->has_ended() && engine_.is_open() && sender_ == 0) start_sending();
  }

  void read_request() {
    const auto line = read_line(engine_.get());
    if (!line) return hang_up();
    if (!worker_ && line->starts_with('{')) {
      Assignment assignment = take_assignment(*line, folder_);
      assignment.placement.in_container = true;
      secrets_ = secret_masks(assignment.job);
      worker_.emplace(assignment.job, assignment.placement);
    } else if (worker_ && !worker_->has_ended()) {
      obey(*line, *worker_, engine_.get());
    }
  }

  /// The newest connection wins, since the old one may be dead without anyone here knowing.
  void welcome() {
    hang_up();
    engine_ = Descriptor(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    tell(Value::map({{"hello", true}, {"has_job", worker_.has_value()}}));
    if (stop_reason_) tell(stopping(*stop_reason_));
  }

  void tell(const Value& message) {
    if (engine_.is_open() && sender_ == 0) send_message(engine_.get(), message);
  }

  void feed_output() {
    if (!feed_) feed_.emplace(folder_, secrets_);
    feed_->send(engine_.get());
  }

  /// Where the kernel kills one process and not the whole container, only its counter tells why.
  bool ran_out_of_memory() const { return stop_reason_ == StopReason::kProcessFailed && memory_kills() > 0; }

  /// Sends the files from a process of its own, which a dead connection can hold up without harm.
  void start_sending() {
    sender_ = fork();
    if (sender_ != 0) return;
    try {
      send_results(*worker_, engine_.get(), interrupted_, ran_out_of_memory());
    } catch (const std::exception&) {
      shutdown(engine_.get(), SHUT_RDWR);
    }
    _exit(0);
  }

  void hang_up() {
    // Closing is not enough, since our children have the socket too.
    shutdown(engine_.get(), SHUT_RDWR);
    engine_.close();
    // The next connection gets all the output again, since nobody knows how much of it has arrived.
    feed_.reset();
    if (const pid_t sender = std::exchange(sender_, 0); sender > 0) {
      kill(sender, SIGKILL);
      wait_for(sender);
    }
  }

  fs::path folder_;
  SignalWatch signals_;
  Descriptor listener_;
  Descriptor engine_;
  std::optional<Worker> worker_;
  Masks secrets_;
  std::optional<OutputFeed> feed_;
  Heartbeat heartbeat_;
  std::optional<StopReason> stop_reason_;
  bool interrupted_ = false;
  pid_t sender_ = 0;
};

/// Hands the files that root wrote in a container to the folder's owner, who could not delete them otherwise.
void give_files_back(const fs::path& folder) {
  struct stat owner{};
  if (geteuid() != 0 || stat(folder.c_str(), &owner) != 0 || owner.st_uid == 0) return;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder, ignored)) {
    if (lchown(entry.path().c_str(), owner.st_uid, owner.st_gid) != 0) continue;
  }
}

}  // namespace

void serve(const fs::path& scratch, int input, int output) {
  SignalWatch signals;
  while (!signals.was_asked_to_end()) {
    if (!await<2>({input, signals.descriptor()})[0]) continue;
    const auto line = read_line(input);
    // Anything but JSON is a request that crossed with the end of its job.
    if (!line || (line->starts_with('{') && !serve_job(*line, scratch, signals, input, output))) return;
  }
}

void serve_inside(int input, int output) {
  const auto line = read_line(input);
  if (!line) return;
  Assignment assignment = take_assignment(*line, kTrialInside);
  assignment.placement.in_container = true;
  write_all(output, "started\n", "the stream out of the container");
  run_job(assignment.job, assignment.placement, input);
  give_files_back(kTrialInside);
}

void serve_pod(const fs::path& folder, double keep) { Pod(folder).run(keep); }

void attach_to_pod(const fs::path& folder, int input, int output) {
  const Descriptor pod = pod_socket(folder, connect);
  const auto pass_on = [](int from, int to) {
    std::array<char, 65536> buffer;
    const std::size_t count = read_some(from, buffer.data(), buffer.size(), "the stream");
    write_all(to, {buffer.data(), count}, "the stream");
    return count > 0;
  };
  for (;;) {
    const auto [asked, answered] = await<2>({input, pod.get()});
    if ((asked && !pass_on(input, pod.get())) || (answered && !pass_on(pod.get(), output))) return;
  }
}

}  // namespace paceline::agent
