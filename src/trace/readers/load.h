#pragma once

#include <string>
#include <vector>

#include "base/errors.h"
#include "base/files.h"
#include "trace/readers/reader.h"
#include "trace/table.h"

// This header finds the trace at a path, and has the right reader read it.
namespace paceline::trace {

/// NoTrace is thrown for a path that exists, and holds no trace of any known kind.
class NoTrace : public InputError {
 public:
  using InputError::InputError;
};

/// Reads one job's trace: a file, a folder of them, or a trial folder. Throws InputError when there is none,
/// or when the folder holds several jobs' traces. Clocks are left as recorded.
EventTable load(const fs::path& path, const ReadOptions& options = {});

/// TrialFolder is one trial of a run folder.
struct TrialFolder {
  /// "CASE/N"
  std::string name;
  fs::path path;
};

/// By case and number. Empty unless `path` is a run folder.
std::vector<TrialFolder> trials_in(const fs::path& path);

}  // namespace paceline::trace
