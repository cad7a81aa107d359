#include "report/bisect_views.h"

namespace paceline::report {

std::string bisect_text(const engine::Result& /*result*/) { return ""; }
std::string bisect_markdown(const engine::Result& /*result*/) { return ""; }
void add_bisect_sections(html::Page& /*page*/, const engine::Result& /*result*/) {}
std::vector<TestCase> bisect_tests(const engine::Result& /*result*/) { return {}; }

}  // namespace paceline::report
