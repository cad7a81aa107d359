#include "agent/slurm/slurm_task.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "agent/node/hardware.h"
#include "agent/processes.h"
#include "agent/slurm/mailbox.h"
#include "agent/worker.h"
#include "base/errors.h"
#include "base/host_ranges.h"
#include "base/text.h"
#include "base/units.h"
#include "recorder/layout.h"
#include "trace/live/live.h"

namespace paceline::agent {
namespace {

Placement placement_in_step(const Job& job, const fs::path& folder) {
  Placement placement{.folder = folder, .in_container = uses_pyxis(job)};
  placement.hosts = expand_hosts(environment_variable("SLURM_STEP_NODELIST").value_or(""));
  if (std::ssize(placement.hosts) != job.nodes) {
    throw RunError("the job needs " + count_of(job.nodes, "node") + ", but its step has " +
                   std::to_string(placement.hosts.size()));
  }
  placement.node =
      static_cast<int>(parse_integer(environment_variable("SLURM_NODEID").value_or("0")).value());
  if (!job.hosts.empty()) {
    // Slurm numbers a step's nodes in its own order, whatever --nodelist says.
    const std::string own = placement.hosts.at(placement.node);
    const auto place = std::ranges::find(job.hosts, own);
    if (place == job.hosts.end())
      throw RunError("the job is for " + some_names(job.hosts) + ", not for " + own);
    placement.node = static_cast<int>(place - job.hosts.begin());
    placement.hosts = job.hosts;
  }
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
  Task(Job job, Placement placement)
      : job_(std::move(job)), placement_(std::move(placement)), mailbox_(placement_.folder, job_.id) {}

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
      pass_on_look_request(worker);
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
      mailbox_.post_once(Mailbox::kInterrupted, true);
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

  void pass_on_look_request(Worker& worker) {
    const auto request = look_request_in(mailbox_.read(Mailbox::kStacks).text());
    if (!request || request->number == std::exchange(passed_on_look_, request->number)) return;
    worker.ask(*request);
    // The engine reads the trace beside the answers.
    flush_traces(placement_.folder);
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
  std::int64_t passed_on_look_ = 0;
};

}  // namespace

void note_start(const fs::path& folder, const std::string& job_id) {
  // A later attempt may have the folder by now.
  const Mailbox mailbox(folder, job_id);
  if (mailbox.is_gone()) throw RunError("the job " + job_id + " is no longer wanted");
  const Value restarts = environment_variable("SLURM_RESTART_COUNT").value_or("0");
  const Value earlier = mailbox.read(Mailbox::kStarted);
  if (!earlier.is_null() && earlier != restarts) throw RunError("Slurm requeued a job that had already run");
  if (earlier.is_null()) mailbox.post_once(Mailbox::kStarted, restarts);
}

void run_slurm_node(Job job, Placement placement) { Task(std::move(job), std::move(placement)).run(); }

void run_slurm_task(const fs::path& folder, const std::string& job_id) {
  note_start(folder, job_id);
  // Our own step's --mpi=none would otherwise pass to an srun that the job starts.
  if (environment_variable("SLURM_MPI_TYPE") == "none") unsetenv("SLURM_MPI_TYPE");
  const Job job = take_stored_job(folder);
  run_slurm_node(job, placement_in_step(job, folder));
}

}  // namespace paceline::agent
