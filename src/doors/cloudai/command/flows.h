#pragma once

#include "doors/cloudai/command/log.h"

namespace paceline::cli {

int run_scenario(const Arguments& arguments, const CloudaiLog& log);
int dry_run_scenario(const Arguments& arguments, const CloudaiLog& log);
int report_on_scenario(const Arguments& arguments, const CloudaiLog& log);

}  // namespace paceline::cli
