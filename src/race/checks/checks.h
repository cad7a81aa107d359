#pragma once

#include "race/session.h"
#include "race/settings/checks.h"

// This header has the workloads that measure a node and a link. Each runs one process's whole life, has the
// report published, and returns the exit status.
namespace paceline::race {

int check_node(const CheckConfig& config, const Environment& environment, const Outlets& outlets);
/// When the run breaks down, the process exits.
int check_link(const CheckConfig& config, const Environment& environment, const Outlets& outlets);

}  // namespace paceline::race
