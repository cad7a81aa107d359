#include "agent/serve.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <set>

#include "agent/channel.h"
#include "agent/containers/container_command.h"
#include "agent/mailbox.h"
#include "agent/node/hardware.h"
#include "agent/processes.h"
#include "agent/run_job.h"
#include "agent/supervisor.h"
#include "base/errors.h"
#include "base/host_ranges.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "recorder/layout.h"
#include "trace/live/live.h"

namespace paceline::agent {
namespace {

[[noreturn]] void work(const Job& job, const Placement& placement, int control) {
  try {
    const NodeRecord record = run_job(job, placement, control);
    _exit(record.error.empty() && !record.stopped ? kExitGood : kExitBadNews);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "paceline-agent: %s\n", error.what());
    _exit(kExitCouldNotRun);
  }
}

/// A Worker runs this node's part of a job in a child process, so that this one stays free to talk to the
/// engine and to the other nodes.
class Worker {
 public:
  Worker(const Job& job, Placement placement) : job_id_(job.id), placement_(std::move(placement)) {
    auto [ours, theirs] = make_socket_pair();
    child_ = fork();
    if (child_ < 0) throw RunError(with_errno("cannot start a process"));
    if (child_ == 0) {
      ours.close();
      work(job, placement_, theirs.get());
    }
    control_ = std::move(ours);
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  /// Cancels the job and waits for its end.
  ~Worker() {
    stop(StopReason::kCancelled);
    while (!has_ended()) listen();
  }

  /// Readable when `listen` has something to do; -1 after the end.
  int events() const { return control_.get(); }
  /// Returns, once, why the other nodes should stop too.
  std::optional<StopReason> listen() {
    std::optional<StopReason> reason;
    if (const auto line = read_line(control_.get())) {
      reason = stop_reason_named(*line);
    } else {
      control_.close();
      if (!wait_for(child_).ok()) reason = StopReason::kProcessFailed;
      if (!left_a_record()) kill_strays(job_id_);
    }
    return reason && !std::exchange(told_others_, true) ? reason : std::nullopt;
  }
  bool has_ended() const { return !control_.is_open(); }
  /// After the end: false when the child died before it could write the node's record.
  bool left_a_record() const {
    std::error_code unreadable;
    return fs::exists(placement_.folder / node_record_name(placement_.node), unreadable);
  }

  void stop(StopReason reason) {
    const std::string request = stop_request(reason);
    send(control_.get(), request.data(), request.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  }
  /// What the tracer shows of this node, as a `trace::PartialProgress`.
  Value progress() {
    return to_value(trace::probe_this_machine(placement_.folder / kTraceFolder, foreign_traces_));
  }
  const fs::path& folder() const { return placement_.folder; }

 private:
  std::string job_id_;
  Placement placement_;
  Descriptor control_;
  pid_t child_ = 0;
  bool told_others_ = false;
  std::set<fs::path> foreign_traces_;
};

/// A proxy may drop a silent stream, and only a write shows the node that its engine is out of reach.
constexpr int kHeartbeatMilliseconds = 10'000;

/// Which of the descriptors are readable. When none is, a heartbeat is due.
template <std::size_t kCount>
std::array<bool, kCount> await(const std::array<int, kCount>& descriptors) {
  std::array<pollfd, kCount> sources{};
  for (std::size_t i = 0; i < kCount; ++i) sources[i] = {descriptors[i], POLLIN, 0};
  poll(sources.data(), kCount, kHeartbeatMilliseconds);
  std::array<bool, kCount> ready{};
  for (std::size_t i = 0; i < kCount; ++i) ready[i] = sources[i].revents != 0;
  return ready;
}

void obey(const std::string& request, Worker& worker, int output) {
  if (const auto reason = stop_reason_named(request)) worker.stop(*reason);
  if (request + "\n" == kLookRequest) send_message(output, Value::map({{"progress", worker.progress()}}));
}

Value stopping(StopReason reason) { return Value::map({{"stopping", name_of(reason)}}); }

void send_results(Worker& worker, bool interrupted, int output) {
  send_folder(worker.folder(), output,
              Value::map({{"done", true}, {"interrupted", interrupted}, {"progress", worker.progress()}}));
}

/// Runs one job. Returns false when the stream has closed.
bool serve_job(const std::string& line, const fs::path& scratch, SignalWatch& signals, int input,
               int output) {
  const ScratchFolder folder(fs::absolute(scratch) / "paceline-trial-");
  const Assignment assignment = take_assignment(line, folder.path());
  Worker worker(assignment.job, assignment.placement);
  while (!worker.has_ended()) {
    const auto [signalled, asked, heard] = await<3>({signals.descriptor(), input, worker.events()});
    if (signalled && signals.was_asked_to_end()) worker.stop(StopReason::kCancelled);
    if (asked) {
      const auto request = read_line(input);
      if (!request) return false;
      obey(*request, worker, output);
    }
    if (const auto reason = heard ? worker.listen() : std::nullopt) send_message(output, stopping(*reason));
    if (!asked && !heard) send_message(output, Value::map());
  }
  send_results(worker, signals.was_asked_to_end(), output);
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
    if (called) welcome();
    if (!asked && !heard) tell(Value::map());
    if (worker_ && worker_->has_ended() && engine_.is_open() && sender_ == 0) start_sending();
  }

  void read_request() {
    const auto line = read_line(engine_.get());
    if (!line) return hang_up();
    if (!worker_ && line->starts_with('{')) {
      Assignment assignment = take_assignment(*line, folder_);
      assignment.placement.in_container = true;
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

  /// Sends the files from a process of its own, which a dead connection can hold up without harm.
  void start_sending() {
    sender_ = fork();
    if (sender_ != 0) return;
    try {
      send_results(*worker_, interrupted_, engine_.get());
    } catch (const std::exception&) {
      shutdown(engine_.get(), SHUT_RDWR);
    }
    _exit(0);
  }

  void hang_up() {
    // Closing is not enough, since our children have the socket too.
    shutdown(engine_.get(), SHUT_RDWR);
    engine_.close();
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

Placement placement_in_step(const Job& job, const fs::path& folder) {
  Placement placement{.folder = folder, .in_container = uses_pyxis(job)};
  placement.hosts = expand_hosts(environment_variable("SLURM_STEP_NODELIST").value_or(""));
  if (std::ssize(placement.hosts) != job.nodes) {
    throw RunError("the job needs " + count_of(job.nodes, "node") + ", but its step has " +
                   std::to_string(placement.hosts.size()));
  }
  placement.node =
      static_cast<int>(parse_integer(environment_variable("SLURM_NODEID").value_or("0")).value());
  if (job.nodes > 1) placement.master_address = placement.hosts.front();
  return placement;
}

/// What was written through a mapping reaches a file server only when it is asked for.
void flush_traces(const fs::path& folder) {
  for (const fs::path& path : trace::files_in(folder)) {
    if (path.extension() == recorder::kFileExtension)
      fdatasync(Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC)).get());
  }
}

/// A Task runs one node of a Slurm job, and passes notes between its worker and the job's mailbox.
class Task {
 public:
  Task(Job job, const fs::path& folder)
      : job_(std::move(job)), placement_(placement_in_step(job_, folder)), mailbox_(folder, job_.id) {}

  void run() {
    if (!all_nodes_are_fit()) return note_interruption();
    Worker worker(job_, placement_);
    while (!worker.has_ended()) {
      const auto reason = await_turn(worker.events()) ? worker.listen() : std::nullopt;
      if (reason && !passed_on_) mailbox_.post(Mailbox::kStopping, name_of(*reason));
      note_interruption();
      if (const auto wanted = wanted_stop(); wanted && wanted != std::exchange(passed_on_, wanted))
        worker.stop(*wanted);
      answer_look(worker);
    }
    flush_traces(placement_.folder);
    mailbox_.post_for_node(Mailbox::kProgress, placement_.node,
                           Value::map({{"progress", worker.progress()}}));
    // A signal that came since the job ended must not make this task fail.
    signals_.take_request_to_end();
    if (!worker.left_a_record()) throw RunError("the job left no record on " + host_name());
  }

 private:
  /// True when `events` became readable first. Turns follow the clock, so all nodes find a note together, and
  /// are longer in a large job, to spare the file server.
  bool await_turn(int events) {
    const double period = 0.25 * std::ceil(job_.nodes / 128.0);
    std::array<pollfd, 2> sources = {{{events, POLLIN, 0}, {signals_.descriptor(), POLLIN, 0}}};
    poll(sources.data(), sources.size(),
         static_cast<int>((period - std::fmod(unix_seconds(), period)) * 1000) + 1);
    return sources[0].revents != 0;
  }

  void note_interruption() {
    if (signals_.was_asked_to_end() && !std::exchange(noted_interruption_, true))
      mailbox_.post(Mailbox::kInterrupted, true);
  }

  std::optional<StopReason> wanted_stop() {
    if (signals_.was_asked_to_end() || mailbox_.is_gone()) return StopReason::kCancelled;
    const auto by_engine = stop_reason_named(mailbox_.read(Mailbox::kStop).text());
    return by_engine ? by_engine : stop_reason_named(mailbox_.read(Mailbox::kStopping).text());
  }

  void answer_look(Worker& worker) {
    const Value look = mailbox_.read(Mailbox::kLook);
    if (look.is_null() || look == std::exchange(answered_look_, look)) return;
    mailbox_.post_for_node(Mailbox::kProgress, placement_.node,
                           Value::map({{"look", look}, {"progress", worker.progress()}}));
  }

  /// Nothing starts until every node has passed.
  bool all_nodes_are_fit() {
    const Value wishes = mailbox_.read(Mailbox::kPreflight);
    if (wishes.is_null()) return true;
    const auto granted = parse_integer(environment_variable("SLURM_GPUS_ON_NODE").value_or(""));
    const bool counts_gpus = wishes["gpus"].is_number();
    const std::string fault =
        find_node_fault(static_cast<int>(counts_gpus ? wishes["gpus"].integer() : granted.value_or(0)),
                        wishes["idle"].boolean());
    mailbox_.post_for_node(Mailbox::kChecked, placement_.node,
                           Value::map({{"host", placement_.hosts.at(placement_.node)}, {"fault", fault}}));
    for (;; await_turn(-1)) {
      const std::vector<Value> checks = mailbox_.read_for_nodes(Mailbox::kChecked);
      if (std::ssize(checks) == job_.nodes)
        return std::ranges::all_of(checks, [](const Value& check) { return check["fault"].text().empty(); });
      if (wanted_stop()) return false;
    }
  }

  Job job_;
  Placement placement_;
  Mailbox mailbox_;
  SignalWatch signals_;
  std::optional<StopReason> passed_on_;
  bool noted_interruption_ = false;
  Value answered_look_;
};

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

void unpack(const fs::path& folder, int input, int output) {
  send_message(output, Value::map());
  while (const auto line = read_line(input)) {
    const Value message = parse_json(*line, "the payload");
    if (message.find("file") == nullptr) return send_message(output, message);
    if (!receive_file(message, input, folder)) break;
  }
  throw RunError("the stream ended before all files had come");
}

void run_slurm_task(const fs::path& folder, const std::string& job_id) {
  // A later attempt may have the folder by now.
  const Mailbox mailbox(folder, job_id);
  if (mailbox.is_gone()) throw RunError("the job " + job_id + " is no longer wanted");
  const Value restarts = environment_variable("SLURM_RESTART_COUNT").value_or("0");
  const Value earlier = mailbox.read(Mailbox::kStarted);
  if (!earlier.is_null() && earlier != restarts) throw RunError("Slurm requeued a job that had already run");
  if (earlier.is_null()) mailbox.post(Mailbox::kStarted, restarts);
  // Our own step's --mpi=none would otherwise pass to an srun that the job starts.
  if (environment_variable("SLURM_MPI_TYPE") == "none") unsetenv("SLURM_MPI_TYPE");
  Task(take_stored_job(folder), folder).run();
}

}  // namespace paceline::agent
