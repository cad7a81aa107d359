#pragma once

#include "trace/analysis/diagnose.h"

namespace paceline::trace {

/// Completes the list of what the table could not have shown, once the findings and the searches' own reasons
/// are in. Without a finding, the reasons become notes.
void add_unmeasured(const EventTable& table, Diagnosis& diagnosis);

}  // namespace paceline::trace
