#pragma once

#include <string>
#include <vector>

#include "engine/result.h"
#include "report/html/page.h"
#include "report/junit.h"

// These views of a fleet stand where other designs have their table of cases.
namespace paceline::report {

std::string fleet_text(const engine::Result& result, const fs::path& folder);
std::string fleet_markdown(const engine::Result& result);
void add_fleet_sections(html::Page& page, const engine::Result& result);
std::vector<TestCase> fleet_tests(const engine::Result& result);

}  // namespace paceline::report
