#pragma once

#include <string>

#include "report/html/page.h"
#include "trace/analysis/diagnose.h"

namespace paceline::report::html {

/// "Rank 2 on node7 hung." or "No finding in 8 ranks."
std::string answer_for(const trace::Diagnosis& diagnosis);
std::string sentence_for(const Finding& finding);

/// Waiting, operations and GPU time, and the diagnosis's notes. `table` is the one that was diagnosed.
/// `suffix` follows each heading, to tell one of several traces from the rest.
void add_trace_sections(Page& page, const trace::EventTable& table, const trace::Diagnosis& diagnosis,
                        const std::string& suffix, std::size_t most_ranks = 1024);

}  // namespace paceline::report::html
