#pragma once

#include <vector>

#include "trace/readers/reader.h"

namespace paceline::testing {

/// Reads the files, and does with the table all that the commands do. Only an InputError is forgiven.
void read_and_use(const trace::Reader& reader, const std::vector<fs::path>& files,
                  const trace::ReadOptions& options = {}, trace::EventTable table = {});

}  // namespace paceline::testing
