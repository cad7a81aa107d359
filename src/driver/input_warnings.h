#pragma once

#include <string>
#include <vector>

#include "experiment/experiment.h"

namespace paceline::cli {

/// What the user should hear before a run or a dry run, once the experiment's secrets are hidden.
std::vector<std::string> input_warnings(const Experiment& experiment);

}  // namespace paceline::cli
