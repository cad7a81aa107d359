#pragma once

#include <functional>
#include <memory>
#include <string>

#include "engine/journal.h"
#include "engine/observer.h"
#include "engine/result.h"

namespace paceline::launch {
class Backend;
struct OuterLaunch;
}  // namespace paceline::launch

// The driver takes one run from a checked experiment to its reports and its place in the history. The native
// commands and every door run and resume through it.
namespace paceline::driver {

/// OuterRanks stands for the ranks of a launcher, such as torchrun or srun, that has started Paceline once
/// for each of them. Rank 0 leads the run, and the others only start its trials' processes.
class OuterRanks {
 public:
  /// Finds none, unless a launcher started several ranks. Rank variables alone count only with
  /// `trust_variables`.
  static OuterRanks find(bool trust_variables);

  explicit operator bool() const { return launch_ != nullptr; }
  bool is_follower() const;
  /// Gives every case the launcher's ranks. Throws InputError for a case that cannot run so.
  void fit(Experiment& experiment) const;
  /// Waits until the followers have joined, and returns them for `Options::ranks`. Null without a launcher.
  std::shared_ptr<launch::Backend> lead() const;
  /// Runs the leader's trials until it has finished, and returns an exit status.
  static int follow();

 private:
  std::shared_ptr<const launch::OuterLaunch> launch_;
};

/// Throws InputError for a case that is wrong, or that its target could never run. Starts and writes nothing.
void check(const Experiment& experiment);

/// Asks a fleet's target for its nodes, and drops the checks that need more than it has. Any other experiment
/// is left alone. Throws RunError when the target does not answer.
void find_fleet_hosts(Experiment& experiment);

/// Checks the experiment, moves secrets out of its text and builds its Dockerfiles. Throws InputError, or
/// RunError when this machine lacks something.
void prepare(Experiment& experiment, const OuterRanks& outer = {});

/// Warns of text in the experiment that may not do what the user expects. Its secrets must be hidden already.
void warn_about_input(const Experiment& experiment);

/// Describes what a run of the experiment would do, for --dry-run.
std::string describe_plan(const Experiment& experiment);
/// Returns what a case's first trial would hand to a cluster, as trial number `trial` of a run in `folder`.
std::string describe_first_job(const Experiment& experiment, const Case& of, const fs::path& folder,
                               int trial = 0);

/// Options says how a run is shown and what it is given. None of it is stored.
struct Options {
  enum class Display {
    /// Progress on standard error, and the table of results on standard output.
    kTable,
    kProgress,
    /// Only the backend's news, such as why a job is waiting.
    kNews,
  };

  Display display = Display::kTable;
  /// Prints the jobs' output as it comes.
  bool live_output = false;
  /// The secrets of a reopened run. Those that are missing are taken from this process's variables.
  Environment secrets;
  /// A door's observer, which is told of each trial before the display is.
  engine::Observer* observer = nullptr;
  /// The command that messages and reports give for going on, if it is not `paceline resume`.
  std::string resume_command;
  /// From `OuterRanks::lead`. They run the trials in place of the experiment's target.
  std::shared_ptr<launch::Backend> ranks;
};

/// Finished holds the result of a run that has ended or was interrupted.
struct Finished {
  engine::Result result;
  /// The signal that interrupted the run, or 0.
  int signal = 0;

  int exit_status() const { return signal != 0 ? 128 + signal : result.exit_status; }
};

/// Run holds a run's folder, locked. Only the engine writes to its journal, so no door can change an outcome.
class Run {
 public:
  /// The experiment has been through `prepare`. Throws InputError when the folder already holds a run.
  static Run create(const fs::path& folder, Experiment experiment, engine::Door door = {});
  /// `upgrade` adds to the stored experiment, in memory, what an earlier release did not store.
  static Run reopen(const fs::path& folder, const std::function<void(Experiment&)>& upgrade = {});

  /// The folder's absolute path.
  const fs::path& folder() const { return journal_.folder(); }
  const engine::RunIdentity& identity() const { return journal_.identity(); }
  const engine::RunState& state() const { return journal_.state(); }

  /// Runs the trials that are left, writes the reports and adds the run to the history. It returns once
  /// the user's hooks have ended.
  Finished finish(const Options& options = {});

 private:
  Run(engine::Journal journal, fs::path shown) : journal_(std::move(journal)), shown_(std::move(shown)) {}
  Finished run_and_report(const Options& options, engine::Observer& observer);

  engine::Journal journal_;
  /// The folder as the user named it.
  fs::path shown_;
};

}  // namespace paceline::driver
