#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "experiment/experiment.h"

// How a parameter enters a text. make_job.h declares `with_params`, which does it.
namespace paceline::launch {

/// One warning for each parameter whose value a shell would not take as plain text where it is pasted.
std::vector<std::string> shell_syntax_warnings(const Experiment& experiment);

}  // namespace paceline::launch
