#pragma once

#include "base/value.h"

namespace paceline::workloads {

/// Returns the content of data/fleet_checks.yaml: `cases` as in an experiment, and `measures`, which has a
/// list of goals for each workload.
const Value& fleet_checks();

/// Completes the document of an experiment that has `fleet`. With nothing to run it gets the built-in checks,
/// and with no goal the measures of its workloads. Any other document is returned as it is.
Value with_fleet_checks(Value document, bool has_command);

}  // namespace paceline::workloads
