#pragma once

#include <functional>
#include <string>

#include "base/files.h"
#include "engine/run_state.h"

// The journal, journal.jsonl, is the only truth about a run.
//
// It must survive `kill -9` at any moment, so it is only ever appended to, one JSON line for each event and
// one write for each line. A line without its end was never written, and the next writer cuts it off. A
// whole round is one event, so that no round is ever half planned.
//
//   {"event":"opened", "format":1, "id", "time", "directory", "door":{"name", "notes"}, "experiment"}
//   {"event":"planned", "cases":[INDEX...], "added":{"name", "parts":[INDEX...]}, "points":[[INDEX...]...],
//    "hosts":[[INDEX...]...], "groups":[{"name", "parts":[INDEX...]}...]}
//   {"event":"started", "trial":INDEX, "case":NAME, "number", "job":HANDLE, "time"}
//   {"event":"began", "trial":INDEX, "case":NAME, "number", "time"}
//   {"event":"ended", "trial":INDEX, "case":NAME, "number", "time", "outcome"}
//
// Trials are indexed in the order in which they were planned. One may start several times, and ends once.
// A point has an index into each dimension of the search's `Space`. Only a fleet's rounds have `hosts`,
// and only a screen's have `groups`.
namespace paceline::engine {

inline constexpr const char* kJournalFile = "journal.jsonl";

/// Door names the command line that started a run, so that `paceline resume` can write that door's files.
struct Door {
  /// Empty for a run of release 0.1.0, which recorded no door.
  std::string name = "paceline";
  /// What the door needs later and cannot read from the experiment. It holds no secret.
  Value notes;
};

/// RunIdentity holds what was fixed when a run began, besides its experiment.
struct RunIdentity {
  /// The id is random, and is part of every job's id.
  std::string id;
  double started = 0;
  /// Where Paceline was started, and so where the jobs run unless they say otherwise.
  fs::path directory;
  Door door;
};

/// A StoredRun is a run as its journal has it.
struct StoredRun {
  RunIdentity identity;
  RunState state;
};

/// A Journal holds a run's folder open for writing. No other process can write to it meanwhile.
class Journal {
 public:
  /// Also saves experiment.yaml. Throws InputError when the folder already holds a run.
  static Journal create(const fs::path& folder, Experiment experiment, Door door = {});
  /// `upgrade` amends the stored experiment, in memory, before the events are replayed.
  static Journal reopen(const fs::path& folder, const std::function<void(Experiment&)>& upgrade = {});

  /// Secrets are not stored. Those that `known` lacks are taken from this process's variables.
  void provide_secrets(const Environment& known = {}) { state_.provide_secrets(known); }

  const fs::path& folder() const { return folder_; }
  const RunIdentity& identity() const { return identity_; }
  const RunState& state() const { return state_; }

  /// Throws RunError when the journal has been deleted or moved, so that its folder cannot be resumed.
  void check_in_place() const;

  /// Each event is on disk before it is in `state`.
  void plan(const Round& round);
  void start(std::size_t trial, const std::string& handle);
  void begin(std::size_t trial);
  void end(std::size_t trial, Outcome outcome);

  /// Guards against losing power. It waits for the disk, so the run loop calls it now and then.
  void sync();

 private:
  Journal(const fs::path& folder, Descriptor file, StoredRun run);
  void append(const Value& event);
  Value trial_event(const char* kind, std::size_t trial) const;
  void save_experiment() const;

  fs::path folder_;
  Descriptor file_;
  RunIdentity identity_;
  RunState state_;
};

/// Writes and locks nothing, so it also reads a run that is going on. Throws InputError.
StoredRun read_run(const fs::path& folder);

bool holds_a_run(const fs::path& folder);
/// Whether some Paceline has the run open. Asking keeps no other from opening it.
bool is_being_written(const fs::path& folder);

}  // namespace paceline::engine
