#include <fmt/core.h>

#include <cmath>

#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "job/fields.h"
#include "report/status/status.h"
#include "trace/analysis/diagnosis/wording.h"

namespace paceline::report {
namespace {

std::string resume_command(const RunStatus& status) {
  return "paceline resume " + shell_quote(status.folder.string());
}

std::string counts_sentence(const RunStatus& status) {
  std::string text = fmt::format("{} done ({} passed, {} failed, {})",
                                 count_of(status.passed + status.failed + status.errors, "trial"),
                                 status.passed, status.failed, count_of(status.errors, "error"));
  if (status.liveness != Liveness::kFinished && status.left)
    text += fmt::format(", {}{} left", status.left_may_change ? "up to " : "", *status.left);
  return text + ".";
}

std::vector<std::string> standing_lines(const TrialStanding& trial, bool is_attended) {
  std::string head = fmt::format("{} #{}", trial.case_name, trial.number);
  if (!trial.job.empty()) head += " (job " + trial.job + ")";
  const std::string age = trial.seconds ? format_duration(std::floor(*trial.seconds)) : "an unknown time";
  // With no Paceline, nothing here says whether the job still runs.
  head += trial.state == "ended" ? " has ended, and is not yet judged"
          : is_attended          ? fmt::format(" has been {} for {}", trial.state, age)
                        : fmt::format(" was {} {} ago", trial.state == "queued" ? "queued" : "started", age);
  std::vector<std::string> pace;
  if (trial.step) pace.push_back(fmt::format("step {}", *trial.step));
  if (trial.step_time_ms) pace.push_back(format_duration(*trial.step_time_ms / 1000) + " a step");
  if (trial.seconds_since_output)
    pace.push_back("last output " + format_duration(std::floor(*trial.seconds_since_output)) + " ago");
  std::vector<std::string> lines = {head + (pace.empty() ? "." : ": " + join(pace, ", ") + ".")};
  if (trial.is_moving)
    lines.emplace_back(*trial.is_moving ? "Its ranks are communicating."
                                        : "No call began or ended in the last second.");
  for (const Waiting& each : trial.waiting.value_or(std::vector<Waiting>{})) {
    lines.push_back(trace::sentence(fmt::format("{} {} in {}", trace::ranks_text(each.ranks),
                                                each.ranks.size() == 1 ? "waits" : "wait",
                                                each.operation.empty() ? "a call" : each.operation)));
  }
  if (trial.waiting && trial.waiting->empty()) lines.emplace_back("The trace shows no rank waiting.");
  if (trial.stalled_seconds) {
    lines.push_back("The run has reported a hang, which began " +
                    format_duration(std::floor(*trial.stalled_seconds)) + " ago.");
  }
  for (const Finding& finding : trial.findings) lines.push_back(headline(finding) + ": " + finding.evidence);
  extend(lines, trial.notes);
  return lines;
}

Value standing_value(const TrialStanding& trial) {
  const auto waiting_value = [](const Waiting& each) {
    return Value::map({{"ranks", each.ranks}, {"operation", null_if_empty(each.operation)}});
  };
  return Value::map({{"case", trial.case_name},
                     {"number", trial.number},
                     {"state", trial.state},
                     {"folder", trial.folder.string()},
                     {"job", null_if_empty(trial.job)},
                     {"seconds", trial.seconds},
                     {"seconds_since_output", trial.seconds_since_output},
                     {"step", trial.step},
                     {"step_time_ms", trial.step_time_ms},
                     {"moving", trial.is_moving},
                     {"waiting", trial.waiting ? Value(mapped(*trial.waiting, waiting_value)) : Value()},
                     {"stalled_seconds", trial.stalled_seconds},
                     {"findings", list_value(trial.findings)},
                     {"notes", trial.notes}});
}

}  // namespace

std::string to_text(const RunStatus& status) {
  const bool is_stopped = status.liveness == Liveness::kStopped;
  std::string text = fmt::format(
      "{} {}. {}\n", printable(status.name),
      is_stopped ? "is unfinished, and no Paceline is running it" : "is " + kLivenessNames[status.liveness],
      counts_sentence(status));
  for (const TrialStanding& trial : status.trials)
    text += "\n" + join(mapped(standing_lines(trial, !is_stopped), printable), "\n  ") + "\n";
  if (!status.answer.empty()) text += printable(status.answer) + "\n";
  if (is_stopped)
    text +=
        "\nTo go on, and take over any job that still runs:\n  " + printable(resume_command(status)) + "\n";
  return text;
}

Value to_value(const RunStatus& status) {
  return Value::map(
      {{"format", 1},
       {"name", status.name},
       {"state", kLivenessNames[status.liveness]},
       {"done", status.passed + status.failed + status.errors},
       {"passed", status.passed},
       {"failed", status.failed},
       {"errors", status.errors},
       {"left", status.left},
       {"left_may_change", status.left_may_change},
       {"running", mapped(status.trials, standing_value)},
       {"answer", null_if_empty(status.answer)},
       {"resume", status.liveness == Liveness::kStopped ? Value(resume_command(status)) : Value()}});
}

}  // namespace paceline::report
