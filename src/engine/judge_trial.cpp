#include "engine/judge_trial.h"

#include <algorithm>
#include <cmath>
#include <csignal>
#include <ranges>

#include "agent/masking.h"
#include "agent/node/watches.h"
#include "base/errors.h"
#include "base/files.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "engine/detect.h"
#include "engine/hang_report.h"
#include "engine/hardware/trial_hardware.h"
#include "engine/performance.h"
#include "inspect/look.h"
#include "job/workload_report.h"
#include "logs/failure/evidence.h"
#include "logs/failure/finding.h"
#include "stats/ratios.h"
#include "trace/analysis/diagnose.h"
#include "trace/capture.h"
#include "trace/readers/load.h"

namespace paceline::engine {
namespace {

constexpr std::size_t kLongestEvidence = 600;
constexpr std::size_t kMostNotes = 12;

bool has_step(const std::vector<Step>& steps, const std::string& name, bool only_optional) {
  return std::ranges::any_of(
      steps, [&](const Step& step) { return step.name == name && (step.optional || !only_optional); });
}

/// A step that only prepares prints nothing of the measurement, whereas a service in the background may.
bool only_prepares(const Job& job, const std::string& name) {
  const auto step = std::ranges::find(job.before, name, &Step::name);
  return step != job.before.end() && (!step->background || step->optional);
}

bool failed_by_itself(const ProcessRecord& process, const Job& job) {
  return !process.status.ok() && !process.stopped_by_agent && !has_step(job.before, process.step, true) &&
         !has_step(job.after, process.step, true);
}

std::string who(const ProcessRecord& process, int ranks) {
  if (process.step != kMainStep) return "the step " + process.step;
  return process.rank && ranks > 1 ? "rank " + std::to_string(*process.rank) : "the command";
}

/// Reads a log's last line, since programs print why they stop just before they do.
std::string last_line(const fs::path& path) {
  constexpr std::size_t kTail = 4096;
  const std::string tail = read_file_end(path, kTail);
  const std::string_view text = trim(tail);
  return printable(trim(text.substr(text.find_last_of("\r\n") + 1)));
}

/// Finds "train.py:12" in the Python traceback that ends in the failure's line: the innermost frame outside
/// installed packages. Empty when the end of the log has no such traceback.
std::string raising_line(const logs::Failure& failure) {
  constexpr std::size_t kTail = std::size_t{256} * 1024;
  constexpr std::string_view kFile = "File \"";
  constexpr std::string_view kLine = "\", line ";
  const std::string tail = read_file_end(failure.file, kTail);
  std::vector<std::string_view> lines = split(tail, '\n');
  const auto last =
      std::ranges::find(lines, failure.evidence, [](std::string_view line) { return printable(trim(line)); });
  if (last == lines.end()) return "";
  lines.erase(last, lines.end());
  for (const std::string_view line : std::views::reverse(lines)) {
    const std::size_t top = line.find("Traceback (most recent call last)");
    const std::size_t file = line.find(kFile);
    // Ranks that share a stream mix their tracebacks, and only their prefixes tell those apart.
    if (!failure.evidence.starts_with(trim(line.substr(0, std::min(top, file))))) continue;
    if (top != std::string_view::npos) break;
    const std::size_t number = file == std::string_view::npos ? file : line.find(kLine, file + kFile.size());
    if (number == std::string_view::npos) continue;
    const std::string_view path = line.substr(0, number).substr(file + kFile.size());
    const auto has = [&](std::string_view part) { return path.find(part) != std::string_view::npos; };
    if (has("-packages/") || has("/lib/python") || path.starts_with("<frozen")) continue;
    const std::string_view rest = line.substr(number + kLine.size());
    return printable(path) + ":" + std::string(rest.substr(0, rest.find_first_not_of("0123456789")));
  }
  return "";
}

bool has_looks(const Observations& seen) {
  return std::ranges::any_of(seen.nodes, [&](const NodeRecord& node) {
    return fs::exists(seen.folder / kTraceFolder /
                      inspect::look_file_name(inspect::Purpose::kMoment, node.node));
  });
}

/// Adds what a trial's recording and its agents' looks show to `outcome`. The only finding that a trial which
/// passed can get is a straggler.
void diagnose_trial(const Observations& seen, bool is_traced, bool went_wrong, Outcome& outcome) {
  const fs::path folder = seen.folder / kTraceFolder;
  const bool has_recording = is_traced && trace::probe_progress(folder).processes > 0;
  if (is_traced && !has_recording) {
    std::string message = trace::nothing_recorded_message(kTraceFolder);
    std::ranges::replace(message, '\n', ' ');
    outcome.notes.push_back(message);
  }
  if (!has_recording && !has_looks(seen)) return;
  if (!went_wrong && trace::bytes_in(folder) > kLargestTraceToWaitFor) {
    outcome.notes.emplace_back(
        "A passing trial's trace was too large to search for a straggler during the run; `paceline diagnose` "
        "does it.");
    return;
  }
  try {
    trace::EventTable table = trace::load(folder, {.timeline = false});
    const trace::Diagnosis diagnosis = trace::diagnose(table, trace::options_from(seen.nodes));
    // A workload that has named a culprit ends with a failing status on purpose, which is no crash.
    const bool explained = !outcome.findings.empty();
    for (const Finding& finding : diagnosis.findings) {
      if (!went_wrong && finding.kind != FindingKind::kStraggler) {
        outcome.notes.push_back("A trial passed although its trace shows: " + headline(finding) + ".");
      } else if (!explained || finding.kind != FindingKind::kCrash) {
        outcome.findings.push_back(finding);
      }
    }
    if (outcome.findings.empty())
      outcome.notes.insert(outcome.notes.end(), diagnosis.notes.begin(), diagnosis.notes.end());
  } catch (const InputError& error) {
    outcome.notes.push_back(std::string("The trace could not be read: ") + error.what());
  }
}

TrialOutput list_output(const fs::path& folder, const Job& job, const std::vector<NodeRecord>& nodes) {
  TrialOutput output{.folder = folder, .secrets = agent::secret_masks(job)};
  for (const NodeRecord& node : nodes) {
    for (const ProcessRecord& process : node.processes) {
      // A lone process may be a launcher, whose own prefixes then name the ranks.
      const std::optional<int> rank = nodes.front().world_size > 1 ? process.rank : std::nullopt;
      for (const std::string stream : {"out", "err"}) {
        output.files.push_back(
            {.log = {folder / (process.output + "." + stream), rank},
             .node = node.node,
             .stream = process.step == kMainStep ? "std" + stream : "",
             .only_prepares = only_prepares(job, process.step) && !failed_by_itself(process, job)});
      }
    }
  }
  return output;
}

/// A TrialJudge reads one trial's folder, and works out its Outcome.
class TrialJudge {
 public:
  TrialJudge(const JobSpec& spec, const Job& job, const fs::path& folder)
      : spec_(spec), job_(job), seen_{folder} {}

  Outcome run(const launch::JobEnd& end, const std::string& handle) {
    seen_.nodes = read_node_records(seen_.folder);
    seen_.timed_out = end.timed_out || stopped(StopReason::kTimeLimit);
    seen_.stopped_as_hung = stopped(StopReason::kHang);
    describe_nodes();
    if (end.out_of_memory) {
      outcome_.status = TrialStatus::kFailed;
      outcome_.cause = Cause::kOutOfMemory;
      outcome_.evidence = "the job passed the memory limit that its scheduler had set";
    } else if (!is_error(end)) {
      output_ = list_output(seen_.folder, job_, seen_.nodes);
      read_output();
      read_report();
      decide(handle);
      if (const std::string note = note_on_stalls(seen_.folder, outcome_); !note.empty())
        outcome_.notes.insert(outcome_.notes.begin(), note);
    }
    outcome_.evidence = shortened(valid_utf8(outcome_.evidence), kLongestEvidence);
    add_hardware(job_, seen_.folder, seen_.nodes, outcome_);
    if (outcome_.notes.size() > kMostNotes) outcome_.notes.resize(kMostNotes);
    return std::move(outcome_);
  }

 private:
  bool stopped(StopReason reason) const {
    return std::ranges::count(seen_.nodes, reason, &NodeRecord::stopped) > 0;
  }

  bool is_clean_up(const ProcessRecord& process) const { return has_step(job_.after, process.step, false); }
  /// What went wrong in the main step counts before anything that followed, on whichever node.
  std::pair<bool, double> precedence(const ProcessRecord& process) const {
    return {is_clean_up(process), process.ended};
  }

  void describe_nodes() {
    for (const NodeRecord& node : seen_.nodes) {
      if (std::ranges::count(outcome_.hosts, node.host) == 0) outcome_.hosts.push_back(node.host);
      if (&node == &seen_.nodes.front()) {
        outcome_.ranks = node.world_size;
        outcome_.gpu_vendor = node.environment["gpu_vendor"].text();
        outcome_.redundant_variables = node.redundant_variables;
      }
      std::erase_if(outcome_.redundant_variables, [&](const std::string& name) {
        return std::ranges::count(node.redundant_variables, name) == 0;
      });

      // The wall time is measured on each node alone, since their clocks need not agree.
      double first = HUGE_VAL;
      for (const ProcessRecord& process : node.processes) {
        if (process.step == kMainStep) first = std::min(first, process.started);
      }
      for (const ProcessRecord& process : node.processes) {
        if (process.step == kMainStep) seen_.seconds = std::max(seen_.seconds, process.ended - first);
        if (!failed_by_itself(process, job_)) continue;
        if (is_clean_up(process) && (seen_.timed_out || seen_.stopped_as_hung)) continue;
        own_failures_ += is_clean_up(process) ? 0 : 1;
        if (!seen_.first_failed || precedence(process) < precedence(*seen_.first_failed)) {
          seen_.first_failed = process;
          first_failed_host_ = node.host;
        }
      }
    }
    if (seen_.first_failed) outcome_.exit = seen_.first_failed->status;
  }

  bool set_error(Cause cause, std::string why) {
    outcome_.status = TrialStatus::kError;
    outcome_.cause = cause;
    outcome_.evidence = std::move(why);
    return true;
  }

  bool set_not_started(std::string why, Cause cause = Cause::kUserError) {
    outcome_.detectors.errors = {"tier1:exec_failed"};
    return set_error(cause, std::move(why));
  }

  bool is_error(const launch::JobEnd& end) {
    if (!end.error.empty())
      return set_error(end.worth_retrying ? Cause::kNodeFailure : Cause::kUnknown, end.error);
    for (const NodeRecord& node : seen_.nodes) {
      if (!node.error.empty()) return set_not_started(node.error);
    }
    if (end.timed_out) return false;
    if (std::ssize(seen_.nodes) < job_.nodes) {
      return set_error(Cause::kNodeFailure, "only " + std::to_string(seen_.nodes.size()) + " of " +
                                                count_of(job_.nodes, "node") + " reported back");
    }
    if (!seen_.first_failed) {
      if (seen_.timed_out || seen_.stopped_as_hung) return false;
      if (stopped(StopReason::kCancelled))
        return set_error(Cause::kCancelled, "the job was cancelled from outside");
      return stopped(StopReason::kProcessFailed) &&
             set_not_started("a step after the main one could not start; see agent.node-*.err");
    }
    // With these exit statuses a shell, the loader and race say that they could not start the work.
    const int code = seen_.first_failed->status.code;
    const bool not_found = (code == 126 || code == 127) && !spec_.detectors.strict;
    const bool not_set_up =
        spec_.workload == kRaceWorkload && (code == kExitBadInput || code == kExitCouldNotRun);
    // What the machine lacks, such as a GPU's driver, is not the user's mistake.
    const Cause cause = code == kExitCouldNotRun ? Cause::kUnknown : Cause::kUserError;
    return (not_found || not_set_up) && set_not_started(how_it_ended(), cause);
  }

  std::string how_it_ended() const {
    const ProcessRecord& process = *seen_.first_failed;
    const std::string said = last_line(seen_.folder / (process.output + ".err"));
    return who(process, outcome_.ranks) + " " + process.status.describe() + (said.empty() ? "" : ": " + said);
  }

  void read_output() {
    const std::vector<OutputFile> printed = files_of(output_, "");
    std::vector<logs::LogFile> files;
    const auto add = [&](const std::string& name) {
      if (!read_file_end(seen_.folder / name, 1).empty()) files.push_back({seen_.folder / name});
    };
    for (const NodeRecord& node : seen_.nodes) {
      for (const OutputFile& file : printed) {
        if (file.node == node.node) files.push_back(file.log);
      }
      add("agent.node-" + std::to_string(node.node) + ".err");
      // The kernel speaks of the whole machine, so it may explain a failure but cannot cause one.
      if (node.stopped && !logs_only_bystanders(seen_.folder, node)) add(agent::kernel_log_name(node.node));
    }
    seen_.output = logs::read_logs(
        files, {.settings = spec_.logs,
                .watches = watches_for(spec_.detectors, seen_),
                .first_dead_rank = seen_.first_failed ? seen_.first_failed->rank : std::nullopt});
    outcome_.metrics = seen_.output.metrics;
    for (const logs::Remark& remark : seen_.output.remarks) {
      if (remark.kind != "warmup") outcome_.notes.push_back(remark.text);
    }
  }

  void read_report() {
    if (auto report = find_workload_report(seen_.folder)) {
      for (const auto& [name, value] : report->metrics) outcome_.metrics[name] = value;
      if (!report->step_times_ms.empty())
        outcome_.metrics[kStepTimeMetric] = stats::median_estimate(report->step_times_ms).value;
      outcome_.findings = std::move(report->findings);
      outcome_.notes.insert(outcome_.notes.begin(), report->notes.begin(), report->notes.end());
    }
    outcome_.metrics.emplace(kWallTimeMetric, seen_.seconds);
  }

  void decide(const std::string& handle) {
    const Detection detection = detect(spec_.detectors, seen_);
    outcome_.detectors = detection.fired;
    const Cause logged = seen_.output.failure.cause;
    const bool is_wrong = logged == Cause::kNan || logged == Cause::kWrongResults;

    const bool failed = !detection.fired.failures.empty() || !outcome_.findings.empty() ||
                        (is_wrong && !spec_.detectors.strict);
    diagnose_trial(seen_, spec_.trace.has_value(), failed || !detection.fired.errors.empty(), outcome_);
    const bool ended_well = !failed && detection.fired.errors.empty();
    if (!ended_well) {
      outcome_.status = failed ? TrialStatus::kFailed : TrialStatus::kError;
      explain(detection);
      if (outcome_.findings.empty()) blame_first_to_die();
      if (outcome_.findings.empty()) blame_as_logs_do();
    }
    apply_workload(spec_, output_, outcome_);
    if (spec_.pass.performance && outcome_.status == TrialStatus::kPassed)
      check_performance(*spec_.pass.performance, output_, job_, handle, outcome_);
    if (!ended_well || logged == Cause::kNone || logged == Cause::kUnknown || logs::is_sent(logged)) return;
    const bool passed = outcome_.status == TrialStatus::kPassed;
    outcome_.notes.push_back((passed ? kPassedDespite : "A trial that broke its pass rule also shows: ") +
                             seen_.output.failure.evidence);
  }

  void explain(const Detection& detection) {
    const logs::Failure& logged = seen_.output.failure;
    const auto corruption = std::ranges::find(outcome_.findings, FindingKind::kCorruption, &Finding::kind);
    if (corruption != outcome_.findings.end()) {
      outcome_.cause = Cause::kWrongResults;
      outcome_.evidence = corruption->evidence;
    } else if (logged.cause != Cause::kNone && logged.cause != Cause::kUnknown && !is_echo(logged)) {
      const std::string origin = logs::describe(logged.origin);
      outcome_.cause = logged.cause;
      outcome_.evidence = (origin.empty() ? "" : origin + ": ") + logged.evidence;
      const std::string line = logged.cause == Cause::kUserError ? raising_line(logged) : "";
      if (!line.empty()) outcome_.evidence += " (raised at " + line + ")";
    } else if (seen_.stopped_as_hung) {
      outcome_.cause = Cause::kCollectiveTimeout;
      outcome_.evidence = "no rank made progress for " + format_duration(spec_.hang_timeout.value_or(0));
    } else if (seen_.timed_out && !seen_.first_failed) {
      outcome_.cause = Cause::kTimeLimit;
      outcome_.evidence =
          "stopped at the time limit" + (job_.timeout ? " of " + format_duration(*job_.timeout) : "");
    } else {
      const bool is_mismatch =
          !outcome_.findings.empty() && outcome_.findings.front().kind == FindingKind::kMismatch;
      outcome_.cause =
          is_mismatch ? Cause::kCollectiveMismatch
                      : logs::cause_of_signal(seen_.first_failed ? seen_.first_failed->status.signal : 0);
      outcome_.evidence = seen_.first_failed          ? how_it_ended()
                          : outcome_.findings.empty() ? detection.evidence
                                                      : outcome_.findings.front().evidence;
    }
  }

  /// What processes print when a peer has been killed, or when Paceline stops them, is no cause. Nor is a
  /// mistake in a step that ran after the one that failed.
  bool is_echo(const logs::Failure& logged) const {
    const bool ran_out_of_time = seen_.timed_out || seen_.stopped_as_hung;
    const std::string printer = fs::path(logged.file).stem().string();
    if (logged.cause == Cause::kUserError && printer.starts_with("after"))
      return ran_out_of_time || (seen_.first_failed && seen_.first_failed->output != printer);
    if (logged.cause != Cause::kCrash && !logs::is_sent(logged.cause))
      return logged.symptom && logged.cause != Cause::kCollectiveTimeout &&
             (ran_out_of_time || died_of_signal());
    // Of an ending, the logs know better only when the process that failed first is a launcher of the ranks.
    if (!seen_.first_failed) return ran_out_of_time;
    return died_of_signal() || (logs::is_sent(logged.cause) && printer != seen_.first_failed->output);
  }

  /// Libraries abort when they lose a peer, so SIGABRT marks a victim as often as a culprit.
  bool died_of_signal() const {
    return seen_.first_failed && seen_.first_failed->status.signal != 0 &&
           seen_.first_failed->status.signal != SIGABRT;
  }

  void blame_first_to_die() {
    if (!seen_.first_failed || !seen_.first_failed->rank || seen_.first_failed->step != kMainStep ||
        outcome_.ranks < 2)
      return;
    const ProcessRecord& first = *seen_.first_failed;
    int alike = 0;
    for (const NodeRecord& node : seen_.nodes) {
      alike += static_cast<int>(std::ranges::count_if(node.processes, [&](const ProcessRecord& process) {
        return failed_by_itself(process, job_) && process.status == first.status;
      }));
    }
    const logs::Failure& logged = seen_.output.failure;
    const bool only_waited =
        logged.symptom || logged.cause == Cause::kCollectiveTimeout || logged.cause == Cause::kNetwork;
    const bool log_agrees = !only_waited && logged.origin.rank.value_or(*first.rank) == *first.rank;
    if (!(died_of_signal() ? alike == 1 : own_failures_ == 1 && log_agrees)) return;
    outcome_.findings.push_back({.kind = FindingKind::kCrash,
                                 .ranks = {*first.rank},
                                 .hosts = {first_failed_host_},
                                 .evidence = shortened("First to end: " + how_it_ended(), kLongestEvidence)});
  }

  /// Where a launcher starts the ranks, only its output tells them apart.
  void blame_as_logs_do() {
    const logs::Failure& logged = seen_.output.failure;
    if (logged.cause != outcome_.cause || logged.culprits.ranks.empty() || outcome_.ranks < 2) return;
    Finding& finding = outcome_.findings.emplace_back(logs::finding_of(logged));
    finding.evidence = logged.culprits.reason;
  }

  const JobSpec& spec_;
  const Job& job_;
  Observations seen_;
  TrialOutput output_;
  Outcome outcome_;
  std::string first_failed_host_;
  int own_failures_ = 0;
};

}  // namespace

TrialOutput trial_output(const fs::path& folder, const Job& job) {
  return list_output(folder, job, read_node_records(folder));
}

Outcome judge_stopped_trial(const JobSpec& spec, const Job& job, const fs::path& folder, Outcome outcome) {
  try {
    if (!spec.metrics.empty()) derive_metrics(spec, trial_output(folder, job), outcome);
  } catch (const InputError& error) {
    outcome.notes.push_back(std::string("A stopped trial's files are unreadable: ") + error.what());
  }
  return outcome;
}

Outcome judge_trial(const JobSpec& spec, const Job& job, const fs::path& folder, const launch::JobEnd& end,
                    const std::string& handle) {
  try {
    return TrialJudge(spec, job, folder).run(end, handle);
  } catch (const InputError& error) {
    return {.status = TrialStatus::kError,
            .cause = Cause::kUnknown,
            .evidence = std::string("the trial's files are unreadable: ") + error.what()};
  }
}

}  // namespace paceline::engine
