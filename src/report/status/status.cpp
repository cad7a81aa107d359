#include "report/status/status.h"

#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <map>
#include <set>
#include <thread>
#include <tuple>

#include "agent/slurm/mailbox.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/units.h"
#include "engine/hang_report.h"
#include "engine/journal.h"
#include "engine/planners/planner.h"
#include "engine/result.h"
#include "engine/run_folder.h"
#include "engine/verdicts/verdict.h"
#include "launch/backend.h"
#include "logs/log_reader.h"
#include "trace/analysis/diagnose.h"
#include "trace/analysis/diagnosis/final_state.h"
#include "trace/analysis/diagnosis/wording.h"
#include "trace/live/live.h"
#include "trace/live/process_file.h"
#include "trace/readers/load.h"

namespace paceline::report {
namespace {

/// A trace's files are mostly empty rings, so this much is read within a second or two.
constexpr std::uintmax_t kTraceBudget = 1024 * kMebibyte;

std::optional<double> seconds_since_change(const fs::path& file) {
  struct stat facts{};
  if (stat(file.c_str(), &facts) != 0) return std::nullopt;
  return std::max(0.0, unix_seconds() - static_cast<double>(facts.st_mtime));
}

/// Frameworks print their steps on one rank or on all, so the largest few files have them.
std::vector<fs::path> telling_outputs(const fs::path& folder, TrialStanding& trial) {
  constexpr std::size_t kMostFiles = 16;
  std::multimap<std::uintmax_t, fs::path, std::greater<>> by_size;
  for (const fs::path& file : folder_entries(folder)) {
    const std::string name = file.filename();
    const bool is_of_workload = name.starts_with("rank-") || name.starts_with(kMainStep + std::string(".")) ||
                                name.starts_with(kLauncherStep + std::string("."));
    if (!is_of_workload || (file.extension() != ".out" && file.extension() != ".err")) continue;
    const std::uintmax_t size = size_or_zero(file);
    const std::optional<double> age = size > 0 ? seconds_since_change(file) : std::nullopt;
    if (!age) continue;
    by_size.emplace(size, file);
    trial.seconds_since_output = std::min(*age, trial.seconds_since_output.value_or(*age));
  }
  std::vector<fs::path> files = mapped(by_size, [](const auto& each) { return each.second; });
  files.resize(std::min(files.size(), kMostFiles));
  std::ranges::sort(files);
  return files;
}

/// A line that is cut at either end could give a wrong number.
std::string whole_lines_at_end(const fs::path& file) {
  constexpr std::size_t kTail = kMebibyte / 4;
  std::string text = read_file_end(file, kTail);
  const bool is_cut = text.size() == kTail;
  text.erase(text.find_last_of("\r\n") + 1);
  return is_cut ? text.erase(0, text.find_first_of("\r\n")) : text;
}

void read_pace(const LogSettings& settings, TrialStanding& trial) {
  const std::vector<fs::path> paths = telling_outputs(trial.folder, trial);
  if (paths.empty()) {
    trial.notes.emplace_back(fs::exists(trial.folder / launch::kJobManifest)
                                 ? "No output has arrived yet, so its pods may still be waiting to start."
                                 : "No output has arrived yet.");
    return;
  }
  const std::vector<std::string> tails = mapped(paths, whole_lines_at_end);
  std::deque<ByteSource> sources;
  std::vector<logs::LogFile> files;
  for (const fs::path& path : paths) {
    sources.emplace_back(path.string(), tails[files.size()]);
    files.push_back({path, rank_in_name(path.filename().string()), &sources.back()});
  }
  logs::ReadOptions options{.settings = settings, .on_sample = [&](const logs::Sample& sample) {
                              if (sample.step) trial.step = sample.step;
                            }};
  // A count of warm-up steps is from the log's start, which the tail may not have.
  options.settings.warmup.reset();
  const logs::LogReport report = logs::read_logs(files, options);
  if (report.metrics.contains(kStepTimeMetric)) trial.step_time_ms = report.metrics.at(kStepTimeMetric);
  if (!trial.step && !trial.step_time_ms)
    trial.notes.emplace_back("The end of its output has no step in a format that Paceline knows.");
}

/// A Glance is what the heads of a trace's files show.
struct Glance {
  int processes = 0;
  std::uint64_t calls = 0;
  std::vector<int> in_a_call;
  /// The ranks of other machines that have not ended, each with its file and its count of heartbeats.
  std::set<std::tuple<int, fs::path, std::uint64_t>> far;
};

Glance glance_at(const fs::path& folder) {
  using trace::native::ProcessFile;
  Glance glance;
  for (const fs::path& path : trace::files_in(folder)) {
    if (path.extension() != recorder::kFileExtension) continue;
    try {
      const ProcessFile file(path, ProcessFile::Depth::kFront);
      const recorder::Header& header = file.header();
      ++glance.processes;
      bool is_in_a_call = false;
      for (const recorder::LaneHeader& lane : file.lanes()) {
        glance.calls += lane.progress;
        is_in_a_call |= lane.progress % 2 == 1;
      }
      const int rank = std::max(header.world_rank, 0);
      if (trace::native::text_of(header.boot_id) != trace::native::own_boot_id() &&
          header.end.kind == recorder::End::kNone)
        glance.far.emplace(rank, path, header.heartbeats);
      if (is_in_a_call && trace::native::is_alive(header)) glance.in_a_call.push_back(rank);
    } catch (const InputError&) {
      // Its header is just being written.
      continue;
    }
  }
  std::ranges::sort(glance.in_a_call);
  return glance;
}

void diagnose_standstill(const JobSpec& spec, TrialStanding& trial) {
  trace::EventTable table = trace::load(trial.folder / kTraceFolder, {.timeline = false});
  trace::DiagnoseOptions options;
  // The user's limit says which waits are usual for this job.
  if (const auto limit = spec.hang_warning ? spec.hang_warning : spec.hang_timeout)
    options.hang_after = static_cast<trace::Nanoseconds>(*limit * 1e9);
  trial.findings = trace::diagnose(table, options).findings;
  std::map<std::string, std::vector<int>> by_operation;
  std::vector<int> elsewhere;
  for (int rank = 0; const trace::FinalState& state : trace::final_states(table)) {
    if (table.record_of(rank).ending.fate == trace::Fate::kRunning) {
      (state.stuck_in.empty() ? elsewhere
                              : by_operation[trace::operation_text(table, *state.stuck_in.front())])
          .push_back(rank);
    }
    ++rank;
  }
  if (!by_operation.empty() && !elsewhere.empty() && trial.findings.empty()) {
    trial.notes.push_back(trace::sentence(trace::ranks_text(elsewhere) +
                                          (elsewhere.size() == 1 ? " is" : " are") +
                                          " in no operation that the trace shows"));
  }
  trial.waiting = mapped(by_operation, [](const auto& each) { return Waiting{each.second, each.first}; });
}

/// `earlier` was taken a moment ago. `budget` is shared by all trials.
void read_waits(const JobSpec& spec, const Glance& earlier, std::uintmax_t& budget, TrialStanding& trial) {
  const fs::path folder = trial.folder / kTraceFolder;
  const Glance now = glance_at(folder);
  if (now.processes == 0) {
    trial.notes.emplace_back(
        "Who waits is not known, since no trace is here yet. From ssh hosts and pods it comes when the trial "
        "ends.");
    return;
  }
  // A network file system shows another machine's mapped files late, which would look like a standstill.
  std::vector<int> stale;
  for (const auto& seen : now.far) {
    if (earlier.far.contains(seen)) stale.push_back(std::get<int>(seen));
  }
  const bool has_moved = now.calls != earlier.calls;
  if (has_moved || stale.empty()) trial.is_moving = has_moved;
  // In a job that moves, whoever waits now will not in a moment.
  if (has_moved) return;
  if (!stale.empty()) {
    trial.notes.push_back("Who waits is not known: the trace of " + trace::ranks_text(stale) +
                          " is not up to date here. Shared storage may show it late, or the process is "
                          "stopped or gone. `paceline attach` asks the nodes themselves.");
    return;
  }
  if (const std::uintmax_t bytes = trace::bytes_in(folder); bytes <= budget) {
    budget -= bytes;
    return diagnose_standstill(spec, trial);
  }
  if (!now.in_a_call.empty()) trial.waiting = {{Waiting{now.in_a_call, ""}}};
  trial.notes.emplace_back("The trace is too large for a quick look; `paceline diagnose` reads all of it.");
}

/// The run's own report has the ranks' stacks behind it, and so says more than the trace alone.
void read_reported_hang(TrialStanding& trial) {
  const auto report = engine::find_hang_report(trial.folder);
  if (!report) return;
  if (report->moved_again || trial.is_moving == true) {
    trial.notes.push_back("It stood still earlier, and has moved since: " + headline(report->finding) + ".");
    return;
  }
  trial.stalled_seconds = std::max(0.0, unix_seconds() - report->since);
  trial.findings = {report->finding};
}

/// Fills in the trial's state and age.
void read_stage(TrialStanding& trial) {
  const fs::path path = trial.folder / kJobFile;
  const Value job = parse_json(read_file(path), path);
  const agent::Mailbox mailbox(trial.folder, job["id"].text());
  const auto since_start = seconds_since_change(mailbox.folder() / agent::Mailbox::kStarted);
  const std::int64_t nodes =
      std::max(job["nodes"].integer(), mailbox.read(agent::Mailbox::kAllocation)["nodes"].integer());
  trial.seconds = since_start ? since_start : seconds_since_change(path);
  trial.state = std::ssize(readable_node_records(trial.folder)) >= nodes ? "ended"
                : !since_start && !mailbox.is_gone()                     ? "queued"
                                                                         : "running";
}

/// The run goes on meanwhile, and may move or replace any of a trial's files.
template <typename Read>
void read_if_possible(TrialStanding& trial, const Read& read) {
  try {
    read();
  } catch (const std::runtime_error& error) {
    trial.notes.push_back(std::string("Some of its files could not be read just now: ") + error.what());
  }
}

std::vector<TrialStanding> open_trials(const engine::RunState& state, const fs::path& folder) {
  std::vector<TrialStanding> trials;
  std::vector<const JobSpec*> specs;
  for (const engine::Trial& each : state.trials()) {
    if (each.outcome || each.attempts == 0) continue;
    const Case& of = state.case_at(each.case_index);
    specs.push_back(&of.job);
    trials.push_back({.state = "running",
                      .case_name = of.name,
                      .number = each.number,
                      .folder = folder / engine::trial_folder(of.name, each.number),
                      .job = each.handle});
  }
  const auto earlier =
      mapped(trials, [](const auto& trial) { return glance_at(trial.folder / kTraceFolder); });
  if (std::ranges::any_of(earlier, &Glance::processes)) std::this_thread::sleep_for(std::chrono::seconds(1));
  std::uintmax_t budget = kTraceBudget;
  for (std::size_t at = 0; at < trials.size(); ++at) {
    TrialStanding& trial = trials[at];
    read_if_possible(trial, [&] { read_stage(trial); });
    if (trial.state == "queued") continue;
    read_if_possible(trial, [&] { read_pace(specs[at]->logs, trial); });
    if (trial.state == "ended") continue;
    if (specs[at]->trace) {
      read_if_possible(trial, [&] { read_waits(*specs[at], earlier[at], budget, trial); });
      read_reported_hang(trial);
    } else {
      trial.notes.emplace_back("It is not traced, so who waits is not known; `paceline attach` can tell.");
    }
  }
  return trials;
}

}  // namespace

RunStatus status_of(const fs::path& folder) {
  // In this order, a run that ends or starts in between is not taken for one that has died.
  const bool was_held = engine::is_being_written(folder);
  const engine::StoredRun run = engine::read_run(folder);
  const engine::RunState& state = run.state;
  RunStatus status{.name = state.experiment().name, .folder = folder};
  for (const engine::Trial& trial : state.trials()) {
    if (!trial.outcome) continue;
    const TrialStatus how = trial.outcome->status;
    ++(how == TrialStatus::kPassed   ? status.passed
       : how == TrialStatus::kFailed ? status.failed
                                     : status.errors);
  }
  if (state.all_ended() && !engine::plan_round(state)) {
    status.liveness = Liveness::kFinished;
    status.left = 0;
    status.answer = engine::make_result(state, folder).answer;
    return status;
  }
  if (!was_held && !engine::is_being_written(folder)) status.liveness = Liveness::kStopped;
  const std::size_t most = std::max(engine::most_trials(state.experiment()), state.trials().size());
  if (most > state.ended_count()) status.left = most - state.ended_count();
  status.left_may_change = engine::stops_early(state.experiment());
  status.trials = open_trials(state, folder);
  return status;
}

}  // namespace paceline::report
