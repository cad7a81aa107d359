#pragma once

#include <string>

#include "engine/result.h"

// The advice puts a run's result into words, and says what to do next.
namespace paceline::engine {

/// Puts the verdicts into words: fills in the result's `answer`, `next` and `commands`.
void advise(const RunState& state, const fs::path& folder, Result& result);

/// Gives a search's result its best point, verdicts, effects, answer and exit status. `result.cases` has the
/// counts and metrics already.
void conclude_search(const RunState& state, const Search& search, const fs::path& folder, Result& result);

/// Returns a text such as "1.31x (1.22 to 1.4)".
std::string describe_ratio(const stats::Estimate& ratio);

/// Says that `subject` did not give the goal's metric, and offers the metrics of `sample` instead.
void advise_on_missing_metric(const std::string& subject, const CaseResult& sample, Result& result);
void advise_to_finish(const fs::path& folder, Result& result);

/// A Remedy says what to do about a failure, given its cause.
struct Remedy {
  enum class Kind {
    /// The fault lies where a mitigation may cure it: in the transport or the GPU's runtime.
    kSetting,
    /// Nothing says where the fault lies, so a mitigation is only worth trying if it comes and goes.
    kUnknown,
    /// A trace would tell where the fault lies.
    kTrace,
    /// The code, the job's size or a node must change, which no mitigation does.
    kMend,
  };

  Kind kind = Kind::kUnknown;
  std::string text;
};

/// Returns the remedy for a trial that failed.
Remedy remedy_for(const Outcome& outcome, bool is_traced);

/// Whether the job's own code explains the finding, so that the culprit's host is innocent.
bool is_fault_of_code(const Finding& finding, const Outcome& outcome);
/// Whether the finding would be hard to explain by what one rank's code or input does.
bool points_to_hardware(const Finding& finding, const Outcome& outcome);

}  // namespace paceline::engine
