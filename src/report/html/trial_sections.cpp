#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "base/units.h"
#include "engine/hardware/trial_hardware.h"
#include "engine/run_folder.h"
#include "job/job.h"
#include "job/node_record.h"
#include "job/workload_report.h"
#include "report/environment.h"
#include "report/html/chart.h"
#include "report/html/sections.h"
#include "report/views.h"
#include "trace/live/live.h"
#include "trace/readers/load.h"

// The parts of a run's page that are read from its trials' folders, where files may be huge, damaged or gone.
namespace paceline::report::html {
namespace {

using engine::Trial;

constexpr std::size_t kMostProofs = 1000;
constexpr std::size_t kMostProofBytes = kMebibyte;
constexpr std::size_t kMostExcerpts = 12;
constexpr std::size_t kMostTrialsCharted = 6;

/// A ChosenTrial is a trial that the page draws, with the name that it goes by there.
struct ChosenTrial {
  std::string name;
  fs::path folder;
};

ChosenTrial chosen(const RunSource& run, const Trial& trial) {
  const std::string& name = run.state.case_at(trial.case_index).name;
  return {fmt::format("{}, trial {}", name, trial.number),
          run.folder / engine::trial_folder(name, trial.number)};
}

template <typename Test>
const Trial* first_trial(const engine::RunState& state, std::size_t case_index, Test test) {
  for (const std::size_t index : state.trials_of(case_index)) {
    const Trial& trial = state.trials()[index];
    if (trial.outcome && test(*trial.outcome)) return &trial;
  }
  return nullptr;
}

std::string too_large(const ChosenTrial& trial, const char* what, std::uintmax_t bytes) {
  return fmt::format(
      "The {} of {} ({}) would be slow to draw at the end of a run; `paceline report` does it.", what,
      trial.name, format_bytes(static_cast<double>(bytes)));
}

/// The culprit's output, or else that of the first process to fail by itself.
std::optional<fs::path> telling_log(const fs::path& folder, const std::vector<int>& culprits) {
  std::optional<std::tuple<bool, bool, bool, double>> least;
  std::string output;
  for (const NodeRecord& node : readable_node_records(folder)) {
    for (const ProcessRecord& process : node.processes) {
      const std::tuple order(!process.rank || !std::ranges::binary_search(culprits, *process.rank),
                             process.status.ok() || process.stopped_by_agent, process.step != kMainStep,
                             process.ended);
      if (least && *least <= order) continue;
      least = order;
      output = process.output;
    }
  }
  for (const char* ending : {".err", ".out"}) {
    if (least && size_or_zero(folder / (output + ending)) > 0) return folder / (output + ending);
  }
  return std::nullopt;
}

/// A passing trial of each leading case, and one that failed, of those that measured anything.
std::vector<const Trial*> trials_to_chart(const engine::RunState& state,
                                          const std::vector<std::size_t>& cases) {
  std::vector<const Trial*> trials;
  bool has_failure = false;
  for (const std::size_t index : cases) {
    for (const TrialStatus status : {TrialStatus::kPassed, TrialStatus::kFailed}) {
      if (trials.size() == kMostTrialsCharted) return trials;
      if (status == TrialStatus::kFailed && has_failure) continue;
      const Trial* trial = first_trial(state, index, [&](const Outcome& outcome) {
        return outcome.status == status && outcome.metrics.size() > outcome.metrics.count(kWallTimeMetric);
      });
      if (trial == nullptr) continue;
      trials.push_back(trial);
      has_failure |= status == TrialStatus::kFailed;
    }
  }
  return trials;
}

/// A failure says more than a pass, and either says more with a culprit.
const Trial* trial_to_trace(const RunSource& run, const std::vector<std::size_t>& cases) {
  const std::array<bool (*)(const Outcome&), 4> tests = {
      [](const Outcome& outcome) {
        return outcome.status != TrialStatus::kPassed && !outcome.findings.empty();
      },
      [](const Outcome& outcome) { return outcome.status == TrialStatus::kFailed; },
      [](const Outcome& outcome) { return !outcome.findings.empty(); },
      [](const Outcome& outcome) { return outcome.status == TrialStatus::kPassed; }};
  for (const auto test : tests) {
    for (const std::size_t index : cases) {
      // A profiler's output is compressed, so its size does not say what it costs to load.
      const JobSpec& job = run.state.case_at(index).job;
      if (!job.trace && (job.tools.empty() || run.budget != kReadEverything)) continue;
      if (const Trial* trial = first_trial(run.state, index, test)) return trial;
    }
  }
  return nullptr;
}

}  // namespace

void add_evidence(Page& page, const RunSource& run, const std::vector<std::size_t>& cases) {
  const fs::path way = link_path(run.file, run.folder);
  Value::List proofs;
  std::size_t bytes = 0;
  std::int64_t left_out = 0;
  fs::path last_shown;
  for (const std::size_t index : cases) {
    for (Evidence& evidence : evidence_of(run.result.cases[index])) {
      if (proofs.size() == kMostProofs || bytes > kMostProofBytes) {
        ++left_out;
        continue;
      }
      Proof shown{std::move(evidence.heading),
                  std::move(evidence.text),
                  evidence.is_error ? Tone::kDoubt : Tone::kBad,
                  {{"Trial folder", (way / evidence.folder).lexically_normal() / ""}}};
      shown.stacks = std::move(evidence.stacks);
      for (const ShownStack& stack : shown.stacks) bytes += join(stack.lines, "").size();
      const auto log = proofs.size() < kMostExcerpts
                           ? telling_log(run.folder / evidence.folder, evidence.culprits)
                           : std::nullopt;
      if (log) {
        shown.links.push_back({log->filename(), link_path(run.file, *log)});
        if (*log != last_shown) shown.excerpt = last_lines(*log);
        last_shown = *log;
      }
      proofs.push_back(proof(shown));
      bytes += shown.heading.size() + proofs.back()["text"].text().size() + shown.links.front().path.size();
    }
  }
  if (left_out > 0) proofs.push_back(caption(fmt::format("`result.json` has {} more.", left_out)));
  page.add("Evidence", std::move(proofs));
}

void add_trial_logs(Page& page, const RunSource& run, const std::vector<std::size_t>& cases) {
  SeriesCharts charts(run.result.logs);
  std::uintmax_t budget = run.budget;
  for (const Trial* each : trials_to_chart(run.state, cases)) {
    const ChosenTrial trial = chosen(run, *each);
    const std::string name =
        run.result.trials == 1
            ? ""
            : trial.name + (each->outcome->status == TrialStatus::kFailed ? " (failed)" : "");
    try {
      if (const auto report = find_workload_report(trial.folder); report && !report->step_times_ms.empty()) {
        charts.add_step_times(name, report->step_times_ms);
        continue;
      }
      const std::vector<logs::LogFile> files = main_logs(trial.folder);
      std::uintmax_t bytes = 0;
      for (const logs::LogFile& file : files) bytes += size_or_zero(file.path);
      if (bytes > budget) {
        page.notes.push_back(too_large(trial, "logs", bytes));
        break;
      }
      budget -= bytes;
      charts.read(name, files, run.state.case_at(each->case_index).job.logs);
    } catch (const std::runtime_error& error) {
      page.notes.push_back(fmt::format("The logs of {} could not be read: {}", trial.name, error.what()));
    }
  }
  charts.add_sections(page);
}

void add_trial_trace(Page& page, const RunSource& run, const std::vector<std::size_t>& cases) {
  const Trial* telling = trial_to_trace(run, cases);
  if (telling == nullptr) return;
  const ChosenTrial trial = chosen(run, *telling);
  const bool is_recorded = run.state.case_at(telling->case_index).job.trace.has_value();
  const fs::path folder = is_recorded ? trial.folder / kTraceFolder : trial.folder;
  try {
    if (!fs::exists(folder)) return;
    const std::uintmax_t bytes = trace::bytes_in(folder);
    // Most of a small trace is empty rings. A failed trial's trace is worth a longer wait.
    if (bytes / (telling->outcome->status == TrialStatus::kPassed ? 2 : 16) > run.budget) {
      page.notes.push_back(too_large(trial, "trace", bytes));
      return;
    }
    trace::EventTable table = trace::load(folder, {.timeline = false});
    trace::Diagnosis diagnosis = trace::diagnose(table, trace::options_in(trial.folder, table));
    engine::add_hardware(trial.folder, diagnosis.findings);
    // The journal lacks the findings in a profiler's trace, and in passing trials that version 0.1.0 ran.
    for (const Finding& finding : diagnosis.findings) {
      if (telling->outcome->status != TrialStatus::kPassed || !telling->outcome->findings.empty()) break;
      page.opening.push_back(proof({sentence_for(finding),
                                    "In " + trial.name + ": " + finding.evidence,
                                    Tone::kDoubt,
                                    {},
                                    {},
                                    culprit_stacks(finding)}));
      page.tone = std::max(page.tone, Tone::kDoubt);
    }
    add_trace_sections(page, table, diagnosis, run.result.trials == 1 ? "" : " in " + trial.name);
  } catch (const trace::NoTrace&) {
    return;
  } catch (const std::runtime_error& error) {
    page.notes.push_back(fmt::format("The trace of {} could not be read: {}", trial.name, error.what()));
  }
}

}  // namespace paceline::report::html
