#include "engine/hang_report.h"

#include <algorithm>

#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "engine/judge_trial.h"
#include "engine/run_folder.h"
#include "inspect/look.h"
#include "job/fields.h"
#include "trace/analysis/diagnose.h"
#include "trace/live/live.h"
#include "trace/readers/load.h"

namespace paceline::engine {
namespace {

constexpr int kHangReportFormat = 1;

/// The looks stay out of the trial's folder, where they would be taken for the state at the trial's end.
trace::Diagnosis diagnose_beside_trace(const fs::path& trace_folder, const LookAnswers& looks) {
  const ScratchFolder evidence(fs::temp_directory_path() / "paceline-stall-");
  for (const auto& [node, look] : looks.by_node) {
    if (look.is_null()) continue;
    write_file_atomically(evidence.path() / inspect::look_file_name(inspect::Purpose::kMoment, node),
                          to_json(look));
  }
  if (trace::bytes_in(trace_folder) <= kLargestTraceToWaitFor) {
    for (const fs::path& file : trace::files_in(trace_folder)) {
      const fs::path link = evidence.path() / kTraceFolder / file.lexically_relative(trace_folder);
      make_directories(link.parent_path());
      fs::create_symlink(file, link);
    }
  }
  trace::EventTable table = trace::load(evidence.path(), {.timeline = false});
  // The user has said how long a wait is a hang, so the job is judged as if it were stopped for one.
  return trace::diagnose(table, {.stopped = StopReason::kHang});
}

}  // namespace

HangReport diagnose_stall(const fs::path& folder, const LookAnswers& looks, double seconds) {
  HangReport report{
      .finding = {.kind = FindingKind::kHang,
                  .evidence = "No rank has made progress for " + format_duration(seconds) + "."}};
  try {
    const trace::Diagnosis diagnosis = diagnose_beside_trace(folder / kTraceFolder, looks);
    report.stacks = list_value(diagnosis.stacks);
    const auto found = std::ranges::find_if(
        diagnosis.findings, [](const Finding& each) { return each.kind != FindingKind::kStraggler; });
    const auto doubt = std::ranges::find(diagnosis.unmeasured, FindingKind::kHang, &trace::Unmeasured::kind);
    if (found != diagnosis.findings.end()) {
      report.finding = *found;
    } else if (doubt != diagnosis.unmeasured.end()) {
      report.finding.evidence += " " + doubt->why;
    }
  } catch (const trace::NoTrace&) {
    report.finding.evidence += " No node has sent its ranks' stacks.";
  } catch (const std::runtime_error& error) {
    report.finding.evidence += std::string(" The evidence could not be read: ") + error.what();
  }
  return report;
}

void write_hang_report(const HangReport& report, const fs::path& folder) {
  write_file_atomically(folder / kHangFile,
                        to_pretty_json(Value::map({{"format", kHangReportFormat},
                                                   {"stalls", report.stalls},
                                                   {"since", report.since},
                                                   {"moved_again", report.moved_again},
                                                   {"progress", report.progress},
                                                   {"findings", Value::List{to_value(report.finding)}},
                                                   {"stacks", report.stacks}})));
}

std::optional<HangReport> find_hang_report(const fs::path& folder) {
  const fs::path path = folder / kHangFile;
  try {
    const Value document = parse_json(read_file(path), path);
    const Field root(document, path);
    root.check_format(kHangReportFormat);
    const std::vector<Finding> findings = read_findings(root.at("findings"));
    if (findings.empty()) return std::nullopt;
    HangReport report{.stalls = root.at("stalls").small_integer(1),
                      .since = root.at("since").number(),
                      .progress = static_cast<std::uint64_t>(document["progress"].integer()),
                      .finding = findings.front(),
                      .stacks = document["stacks"]};
    if (const auto moved = root.find("moved_again")) report.moved_again = moved->number();
    return report;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

std::string note_on_stalls(const fs::path& folder, const Outcome& outcome) {
  const std::optional<HangReport> report = find_hang_report(folder);
  if (!report) return "";
  const bool went_on = report->moved_again || outcome.status == TrialStatus::kPassed;
  if (!went_on && report->stalls == 1 && !outcome.findings.empty()) return "";
  return "A trial stood still " + (report->stalls == 1 ? "once" : count_of(report->stalls, "time")) +
         (went_on ? ", and went on" : " before it failed") + ". At the time: " + headline(report->finding) +
         ". " + report->finding.evidence;
}

}  // namespace paceline::engine
