#include "engine/diagnose_trial.h"

#include <algorithm>

#include "base/errors.h"
#include "launch/wrappers/tracer.h"
#include "trace/capture.h"
#include "trace/diagnose.h"
#include "trace/load.h"

namespace paceline::engine {

void diagnose_trial(const Observations& seen, bool went_wrong, Outcome& outcome) {
  const fs::path folder = seen.folder / launch::kTraceFolder;
  if (trace::probe_progress(folder).processes == 0) {
    std::string message = trace::nothing_recorded_message(launch::kTraceFolder);
    std::ranges::replace(message, '\n', ' ');
    outcome.notes.push_back(message);
    return;
  }
  if (!went_wrong) return;
  try {
    trace::EventTable table = trace::load(folder, {.timeline = false});
    const trace::Diagnosis diagnosis = trace::diagnose(table, trace::options_from(seen.nodes));
    // A workload that has named a culprit ends with a failing status on purpose, which is no crash.
    const bool explained = !outcome.findings.empty();
    for (const Finding& finding : diagnosis.findings) {
      if (!explained || finding.kind != FindingKind::kCrash) outcome.findings.push_back(finding);
    }
    if (outcome.findings.empty())
      outcome.notes.insert(outcome.notes.end(), diagnosis.notes.begin(), diagnosis.notes.end());
  } catch (const InputError& error) {
    outcome.notes.push_back(std::string("The trace could not be read: ") + error.what());
  }
}

}  // namespace paceline::engine
