#pragma once

#include "trace/readers/native/process.h"

namespace paceline::trace::native {

/// Adds the process's running totals, and how far it got on each communicator, to its ranks.
void add_totals(Process& process);

}  // namespace paceline::trace::native
