#include "report/fleet_views.h"

namespace paceline::report {

std::string fleet_text(const engine::Result& /*result*/) { return ""; }
std::string fleet_markdown(const engine::Result& /*result*/) { return ""; }
void add_fleet_sections(html::Page& /*page*/, const engine::Result& /*result*/) {}
std::vector<TestCase> fleet_tests(const engine::Result& /*result*/) { return {}; }

}  // namespace paceline::report
