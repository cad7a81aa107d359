#pragma once

#include "base/documents/csv.h"
#include "base/value.h"

namespace paceline::madengine {

/// Sets each successful record's `relative_change` against the last successful row of `earlier` that measured
/// the same thing: 0.05 means 5% higher. It stays empty when there is none.
void fill_relative_change(Value::List& records, const CsvTable& earlier);

}  // namespace paceline::madengine
