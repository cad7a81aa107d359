#pragma once

#include <string>

#include "base/files.h"

namespace paceline::launch {

/// Notices when the disk of a trial's folder fills up, since the workload's own files there may then be cut.
/// Meanwhile it keeps back enough room for the node's record to say so.
class DiskWatch {
 public:
  explicit DiskWatch(fs::path folder);

  void look();
  /// Looks a last time, and gives the room back.
  void finish();

  /// Empty unless the disk has been full.
  const std::string& fault() const { return fault_; }

 private:
  fs::path folder_;
  Descriptor room_;
  std::string fault_;
};

}  // namespace paceline::launch
