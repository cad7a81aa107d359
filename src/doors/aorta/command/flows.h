#pragma once

#include "doors/aorta/command/flags.h"

// aorta's commands that run something. Each returns aorta's exit status.
namespace paceline::cli {

int run_matrix(const Arguments& arguments, Flow flow);
int run_single_cell(const Arguments& arguments);

}  // namespace paceline::cli
