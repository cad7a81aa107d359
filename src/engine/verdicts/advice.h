#pragma once

#include "engine/result.h"

namespace paceline::engine {

/// Puts the verdicts into words: fills in the result's `answer`, `next` and `commands`.
void advise(const RunState& state, const fs::path& folder, Result& result);

/// Gives a search's result its best point, verdicts, effects, answer and exit status. `result.cases` has the
/// counts and metrics already.
void conclude_search(const RunState& state, const Search& search, const fs::path& folder, Result& result);

/// "1.31x (1.22 to 1.4)"
std::string describe_ratio(const stats::Estimate& ratio);

/// "a, b, c, d and 3 more"
std::string some_names(std::vector<std::string> names, std::string_view separator = ", ");
/// `sample` shows which metrics there are.
void advise_on_missing_metric(const std::string& subject, const CaseResult& sample, Result& result);
void advise_to_finish(const fs::path& folder, Result& result);

}  // namespace paceline::engine
