#pragma once

#include "doors/cloudai/plan.h"

namespace paceline::cloudai {

/// ROOT.tgz. It replaces an earlier one of Paceline's, and any other is kept as ROOT.tgz.orig.
void write_archive(const Plan& plan);

}  // namespace paceline::cloudai
