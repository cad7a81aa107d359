#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/files.h"
#include "base/units.h"

// A pod's log outlives its container, so the agents repeat the steps' masked output there. Each line names a
// file of the trial's folder and a byte in it, as `grep -b` does, so that the files can be restored from any
// part of the log:
//
//   rank-0.out:120: a whole line
//   rank-0.out:133+ a piece that no newline follows, and then a backslash
namespace paceline::agent {

/// Makes this process's output the log of the trial in `folder`, for all agents that run below it.
void offer_pod_log(const fs::path& folder);

/// A PodLog repeats one output file in the pod's log. Outside a pod it does nothing.
class PodLog {
 public:
  explicit PodLog(const fs::path& file);

  /// Takes the file's next bytes. A log that cannot keep up loses some, rather than slow the job down.
  void write(std::string_view text);

 private:
  void put(const std::string& lines);

  Descriptor log_;
  std::string name_;
  std::int64_t offset_ = 0;
  double opened_at_ = monotonic_seconds();
  double seconds_waited_ = 0;
};

/// Adds to the output files in `folder` what the log has beyond their ends, with a note where a part is in
/// neither.
void restore_output(std::string_view log, const fs::path& folder);

}  // namespace paceline::agent
