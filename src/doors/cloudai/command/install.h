#pragma once

#include "doors/cloudai/command/log.h"
#include "doors/cloudai/plan.h"

namespace paceline::cli {

/// Throws RunError at the first thing that cannot be installed, and leaves no part of it behind.
void install_missing(const cloudai::Plan& plan, const CloudaiLog& log);
void uninstall(const cloudai::Plan& plan, const CloudaiLog& log);

}  // namespace paceline::cli
