#pragma once

#include "base/files.h"
#include "trace/reader.h"
#include "trace/table.h"

namespace paceline::trace {

/// Reads one job's trace: a file, a folder of them, or a trial folder. Throws InputError when there is none,
/// or when the folder holds several jobs' traces. Clocks are left as recorded.
EventTable load(const fs::path& path, const ReadOptions& options = {});

}  // namespace paceline::trace
