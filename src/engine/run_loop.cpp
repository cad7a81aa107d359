#include "engine/run_loop.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <deque>
#include <map>
#include <set>

#include "agent/masking.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/units.h"
#include "engine/batch_jobs.h"
#include "engine/hang_watch.h"
#include "engine/judge_trial.h"
#include "engine/planners/planner.h"
#include "engine/run_folder.h"
#include "launch/make_job.h"
#include "launch/placed.h"

namespace paceline::engine {
namespace {

constexpr double kTickSeconds = 0.1;
constexpr double kSyncSeconds = 1;
constexpr int kMostRetries = 2;

volatile std::sig_atomic_t interruption = 0;

void catch_signals() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    // Under nohup a hang-up must stay harmless.
    if (number == SIGHUP && action.sa_handler == SIG_IGN) continue;
    action.sa_handler = [](int received) { interruption = received; };
    // A second signal kills Paceline, and the agents then clean up by themselves.
    action.sa_flags = SA_RESTART | SA_RESETHAND;
    sigaction(number, &action, nullptr);
  }
  signal(SIGPIPE, SIG_IGN);
  signal(SIGCHLD, SIG_DFL);
}

/// An Active is a job that the backend holds.
struct Active {
  std::size_t trial = 0;
  Job job;
  fs::path folder;
  bool cancelled = false;
  /// Whether an earlier Paceline started the job.
  bool adopted = false;
  /// The outcome of the trial, if the planner has stopped the job.
  std::optional<Outcome> stopped_as;
  std::optional<HangWatch> watch;
};

/// The Loop starts the trials that the planner asks for, judges those that end, and journals both.
class Loop {
 public:
  Loop(Journal& journal, launch::Backend& backend, Observer& observer)
      : journal_(journal), state_(journal.state()), backend_(backend), observer_(observer) {
    for (const Case& each : state_.experiment().cases) {
      for (const auto& [kind, on] : each.depends) {
        if (kind == Dependency::Kind::kStartAfterStart) awaited_.insert(on);
      }
    }
  }

  void run() {
    backend_.begin({journal_.identity().id, journal_.folder(), journal_.identity().directory});
    take_over();
    for (double synced = monotonic_seconds();;) {
      if (interruption == 0) start_what_fits();
      if (active_.empty()) break;
      for (auto& [id, active] : active_) {
        if (interruption != 0) cancel(active, StopReason::kCancelled);
      }
      observer_.running(state_, mapped(active_, [](const auto& entry) { return entry.second.trial; }));
      const std::vector<launch::JobEnd> ends = backend_.wait(kTickSeconds);
      for (const std::string& news : backend_.take_news()) observer_.say(news);
      for (const launch::JobEnd& end : ends) finish(end);
      note_beginnings();
      watch_for_hangs();
      if (monotonic_seconds() - synced > kSyncSeconds && std::exchange(changed_, false)) {
        journal_.sync();
        synced = monotonic_seconds();
      }
    }
    journal_.sync();
  }

 private:
  const Case& case_of(std::size_t trial) const { return state_.case_at(state_.trials()[trial].case_index); }
  fs::path folder_of(std::size_t trial) const { return journal_.folder() / trial_folder(state_, trial); }

  std::string next_job_id(std::size_t trial) const {
    return fmt::format("{}-{}-{}", journal_.identity().id, trial, state_.trials()[trial].attempts + 1);
  }

  /// The stored job comes before the submission, so it also finds one that the journal did not get to note.
  void take_over() {
    for (std::size_t trial = 0; trial < state_.trials().size(); ++trial) {
      if (state_.trials()[trial].outcome) continue;
      const fs::path path = folder_of(trial) / kJobFile;
      if (fs::exists(path) && fs::file_size(path) > 0) {
        const Value document = parse_json(read_file(path), path);
        Active active{trial, read_job(Field(document, path)), path.parent_path()};
        // An attempt that was not noted has no handle, and the next attempt must not get its id.
        if (active.job.id == next_job_id(trial)) journal_.start(trial, "");
        // The job may have yet to reach its nodes, and then needs its secrets.
        active.job.secrets = launch::make_job(case_of(trial), state_.experiment()).secrets;
        if (backend_.adopt(active.job, active.folder, state_.trials()[trial].handle)) {
          active.adopted = true;
          active_.emplace(std::string(active.job.id), std::move(active));
          continue;
        }
        agent::mask_outputs(active.job, folder_of(trial));
      }
      waiting_.push_back(trial);
    }
  }

  void start_what_fits() {
    while (interruption == 0) {
      while (std::exchange(stops_are_due_, false)) apply_stops();
      if (active_.size() >= backend_.capacity()) return;
      if (waiting_.empty()) {
        const std::optional<Round> round = planner_is_idle_ ? std::nullopt : plan_round(state_);
        planner_is_idle_ = !round;
        if (!round) return;
        const std::size_t first = state_.trials().size();
        journal_.plan(*round);
        for (std::size_t trial = first; trial < state_.trials().size(); ++trial) waiting_.push_back(trial);
      }
      const std::size_t trial = waiting_.front();
      waiting_.pop_front();
      start(trial);
    }
  }

  void apply_stops() {
    for (const Stop& stop : plan_stops(state_)) {
      if (std::erase(waiting_, stop.trial) > 0) record(stop.trial, stop.outcome);
      for (auto& [id, active] : active_) {
        if (active.trial != stop.trial || active.cancelled) continue;
        active.stopped_as = stop.outcome;
        cancel(active, StopReason::kCancelled);
      }
    }
  }

  void note_beginnings() {
    for (const auto& [id, active] : active_) {
      if (!awaited_.contains(case_of(active.trial).name) || state_.trials()[active.trial].begun ||
          !backend_.has_begun(id))
        continue;
      journal_.begin(active.trial);
      planner_is_idle_ = false;
    }
  }

  void start(std::size_t trial) {
    const Trial& planned = state_.trials()[trial];
    Active active{.trial = trial, .folder = folder_of(trial)};
    try {
      if (const auto problem = launch::unknown_workload(case_of(trial).job)) throw InputError(*problem);
      // Not every point of a sweep was checked beforehand.
      if (state_.experiment().search()) launch::check_case(case_of(trial), state_.experiment());
      active.job =
          trial_job(state_.experiment(), case_of(trial), planned.number, journal_.identity().directory);
    } catch (const InputError& error) {
      record(trial, {.status = TrialStatus::kError, .cause = Cause::kUserError, .evidence = error.what()});
      return;
    }
    active.job.id = next_job_id(trial);
    for (const std::size_t host : planned.hosts)
      active.job.hosts.push_back(state_.experiment().fleet()->hosts[host].name);
    set_aside_earlier_attempt(active.folder);
    make_directories(active.folder);
    write_file_atomically(active.folder / kJobFile, to_pretty_json(to_value(active.job)));
    journal_.start(trial, backend_.submit(active.job, active.folder));
    active_.emplace(std::string(active.job.id), std::move(active));
    changed_ = true;
  }

  void finish(launch::JobEnd end) {
    const Active active = std::move(active_.extract(end.job_id).mapped());
    if (const std::string fault = find_storage_error(active.folder); !fault.empty()) {
      // The next trial would fare no better, unless the user has made room since.
      if (!active.adopted) {
        throw RunError(active.job.name + " is not counted, as its files may be cut: " + fault +
                       "\nMake room there; that trial's files can be deleted, and it will run again.");
      }
      run_again(active.trial);
      return;
    }
    if (active.stopped_as && !ran_to_its_end(active.job.nodes, active.folder)) {
      record(active.trial,
             judge_stopped_trial(case_of(active.trial).job, active.job, active.folder, *active.stopped_as));
      return;
    }
    if (interruption != 0 && !ran_to_its_end(active.job.nodes, active.folder)) return;
    // In a fleet a lost node is evidence, which another attempt would erase.
    const bool is_evidence = !active.job.hosts.empty() && !active.adopted && !end.error.empty();
    if (std::string error = find_transient_error(active.folder); !error.empty() && end.error.empty())
      end = {.job_id = end.job_id, .error = std::move(error), .worth_retrying = true};
    if (end.worth_retrying &&
        (end.retry_is_free || (!is_evidence && retries_[active.trial]++ < kMostRetries))) {
      observer_.say(active.job.name + ": " + end.error + "; trying again");
      run_again(active.trial);
      return;
    }
    JobSpec spec = case_of(active.trial).job;
    if (active.watch) spec.hang_timeout = active.watch->applied_timeout();
    Outcome outcome = judge_trial(spec, active.job, active.folder, end, state_.trials()[active.trial].handle);
    account_for_batch_jobs(spec, active.job, active.folder, journal_.identity().door.name != Door{}.name,
                           outcome);
    launch::use_target_names(active.job, active.folder, outcome);
    record(active.trial, std::move(outcome));
  }

  void run_again(std::size_t trial) {
    waiting_.push_front(trial);
    // The stop that was meant for the last attempt must keep the next from starting.
    stops_are_due_ = true;
  }

  void record(std::size_t trial, Outcome outcome) {
    const Retention level = state_.experiment().retain[static_cast<std::size_t>(outcome.status)];
    journal_.end(trial, std::move(outcome));
    changed_ = stops_are_due_ = true;
    planner_is_idle_ = false;
    observer_.ended(state_, trial);
    try {
      prune_trial(folder_of(trial), level);
    } catch (const InputError& error) {
      observer_.say(std::string(error.what()) + "; all of this trial's files are kept");
    }
  }

  void cancel(Active& active, StopReason reason) {
    if (!std::exchange(active.cancelled, true)) backend_.cancel(active.job.id, reason);
  }

  void watch_for_hangs() {
    for (auto& [id, active] : active_) {
      if (active.cancelled) continue;
      if (!active.watch) active.watch.emplace(case_of(active.trial).job, id, active.folder);
      const HangNews news = active.watch->poll(backend_, monotonic_seconds());
      if (news.moved_after)
        observer_.say(active.job.name + " moves again, after " + format_duration(*news.moved_after));
      if (news.stall) observer_.hung(state_, active.trial, *news.stall);
      if (news.must_stop) cancel(active, StopReason::kHang);
    }
  }

  Journal& journal_;
  const RunState& state_;
  launch::Backend& backend_;
  Observer& observer_;
  std::deque<std::size_t> waiting_;
  std::map<std::string, Active> active_;
  std::map<std::size_t, int> retries_;
  /// The cases whose start another waits for.
  std::set<std::string> awaited_;
  bool changed_ = false;
  bool stops_are_due_ = true;
  /// The planner has nothing to start until a trial begins or ends.
  bool planner_is_idle_ = false;
};

}  // namespace

int run_to_end(Journal& journal, launch::Backend& backend, Observer& observer) {
  catch_signals();
  Loop(journal, backend, observer).run();
  const int received = interruption;
  interruption = 0;
  return received;
}

}  // namespace paceline::engine
