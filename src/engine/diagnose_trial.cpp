#include "engine/diagnose_trial.h"

#include <algorithm>

#include "base/errors.h"
#include "launch/wrappers/tracer.h"
#include "trace/analysis/diagnose.h"
#include "trace/capture.h"
#include "trace/readers/load.h"

namespace paceline::engine {
namespace {

/// The run waits while a trace is read, which a trial that passed is worth only up to this size.
constexpr std::uintmax_t kLargestPassingTrace = std::uintmax_t{512} * kMebibyte;

}  // namespace

void diagnose_trial(const Observations& seen, bool went_wrong, Outcome& outcome) {
  const fs::path folder = seen.folder / kTraceFolder;
  if (trace::probe_progress(folder).processes == 0) {
    std::string message = trace::nothing_recorded_message(kTraceFolder);
    std::ranges::replace(message, '\n', ' ');
    outcome.notes.push_back(message);
    return;
  }
  if (!went_wrong && trace::bytes_in(folder) > kLargestPassingTrace) {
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

}  // namespace paceline::engine
