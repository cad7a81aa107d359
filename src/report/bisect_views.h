#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "engine/result.h"
#include "report/html/page.h"
#include "report/junit.h"

// These views of a bisection stand where other designs have their table of cases.
namespace paceline::report {

std::string bisect_text(const engine::Result& result);
std::string bisect_markdown(const engine::Result& result);
void add_bisect_sections(html::Page& page, const engine::Result& result);
/// Each case that was tried is a test, which fails when the case is bad.
std::vector<TestCase> bisect_tests(const engine::Result& result);

/// Returns the few cases whose logs and metrics are worth showing: the first bad one, the last good one, the
/// ends, and some that went wrong.
std::vector<std::size_t> telling_bisect_cases(const engine::Result& result);

}  // namespace paceline::report
