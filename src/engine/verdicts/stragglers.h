#pragma once

#include <string>
#include <vector>

#include "engine/result.h"

// A straggler fails no trial, so no verdict would mention it.
namespace paceline::engine {

struct Straggler {
  const CaseResult* of;
  const RepeatedFinding* found;
};

/// Those that at least half of a case's trials show. Among many trials, one may show a straggler by chance.
std::vector<Straggler> lasting_stragglers(const Result& result);

/// Puts a lasting straggler into the answer, and into the advice if there is no other. The rest become notes.
void tell_of_stragglers(const fs::path& folder, Result& result);

}  // namespace paceline::engine
