#pragma once

#include "trace/table.h"

namespace paceline::trace::exporting {

/// Adds to each rank, as spans and counters, what the table holds in other forms: its operations where it has
/// no timeline, its running totals of bytes, its sampled stacks and how it ended.
void add_views(EventTable& table);

}  // namespace paceline::trace::exporting
