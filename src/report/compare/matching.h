#pragma once

#include <string>
#include <utility>
#include <vector>

#include "report/compare/side.h"

// Which cases and figures of two sides measure the same thing.
namespace paceline::report {

using CasePair = std::pair<const CaseSample*, const CaseSample*>;

/// With null for a side that lacks the case. Cases whose names differ only in a final number go by their
/// parameters, and the rest by name. Logs stand for the other side's baseline. Throws InputError for no pair.
std::vector<CasePair> pair_cases(const Side& before, const Side& after);

/// "a=1, b=2"
std::string params_text(const CaseSample& sample);

/// Whether the two's tables differ in message sizes that bear on this metric.
bool differs_by_sizes(const std::string& metric, const CaseSample& a, const CaseSample& b);
/// "11 sizes from 1024 to 1048576 bytes"
std::string sizes_text(const CaseSample& sample);

}  // namespace paceline::report
