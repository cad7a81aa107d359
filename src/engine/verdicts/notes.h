#pragma once

#include <string>
#include <vector>

#include "engine/result.h"

// The notes tell a reader what no verdict does.
namespace paceline::engine {

/// Returns doubts about the verdicts, settings that did nothing, and blame that keeps falling in one place.
std::vector<std::string> notes_for(const RunState& state, const Result& result);

/// Whether the case runs the baseline's job on the baseline's target, with at most other variables.
bool differs_only_in_variables(const Case& each, const Experiment& experiment);

/// Why `changes` make no difference on nodes like those of `seen`, or nothing when they may.
std::optional<std::string> why_without_effect(const Variables& changes, const JobSpec& baseline,
                                              const Outcome& seen);

/// Whether some trials of the case were far slower than its typical one, by the experiment's goal.
bool has_slow_trials(const RunState& state, std::size_t case_index);

/// A Straggler is a slow rank in a case's trials. It fails no trial, so no verdict would mention it.
struct Straggler {
  const CaseResult* of;
  const RepeatedFinding* found;
};

/// Returns the stragglers that at least half of a case's trials show. Among many trials, one may show a
/// straggler by chance.
std::vector<Straggler> lasting_stragglers(const Result& result);

/// Puts a lasting straggler into the answer, and into the advice if there is no other. The rest become notes.
void tell_of_stragglers(const fs::path& folder, Result& result);

}  // namespace paceline::engine
