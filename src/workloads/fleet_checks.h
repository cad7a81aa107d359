#pragma once

#include "base/value.h"

namespace paceline::workloads {

/// The checks that a fleet gets when it is given no workload, from data/fleet_checks.yaml: `cases` as in an
/// experiment, and `measures`, a list of goals.
const Value& fleet_checks();

}  // namespace paceline::workloads
