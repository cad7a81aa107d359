#pragma once

#include <cstddef>
#include <vector>

#include "report/html/pages.h"

// The parts of a run's page.
namespace paceline::report::html {

/// The cases that the page has room for. The best and the baseline come first.
std::vector<std::size_t> cases_to_show(const engine::Result& result);

void add_cases(Page& page, const engine::Result& result, const std::vector<std::size_t>& cases);
void add_metrics(Page& page, const engine::Result& result, const std::vector<std::size_t>& cases);
void add_search(Page& page, const engine::Result& result);
void add_evidence(Page& page, const RunSource& run, const std::vector<std::size_t>& cases);
/// Charts from the logs of a few trials.
void add_trial_logs(Page& page, const RunSource& run, const std::vector<std::size_t>& cases);
/// From the one trial whose trace says most.
void add_trial_trace(Page& page, const RunSource& run, const std::vector<std::size_t>& cases);

}  // namespace paceline::report::html
