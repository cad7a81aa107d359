#pragma once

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
std::vector<TestCase> bisect_tests(const engine::Result& result);

}  // namespace paceline::report
