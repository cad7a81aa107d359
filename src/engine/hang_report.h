#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/files.h"
#include "experiment/outcome.h"
#include "job/finding.h"
#include "job/look_request.h"

// This header describes what `hang_warning` leaves in the folder of a trial that goes on.
namespace paceline::engine {

/// A HangReport tells of a trial's latest stall. It is stored as `kHangFile`.
struct HangReport {
  /// How many stalls the trial has had, this one included.
  int stalls = 1;
  /// When the job was last seen to move before it, and when it next was, in Unix seconds.
  double since = 0;
  std::optional<double> moved_again;
  /// The tracer's count of progress during the stall, by which a resumed run knows it again.
  std::uint64_t progress = 0;
  Finding finding;
  /// The merged stacks, as `paceline diagnose --json` gives them. May be null.
  Value stacks;
};

/// Judges a running job that has stood still for `seconds`, by the nodes' looks and whatever of its trace is
/// in `folder`. Gives the `finding` and the `stacks`; the finding has no rank when the evidence names none.
HangReport diagnose_stall(const fs::path& folder, const LookAnswers& looks, double seconds);

/// Throws RunError.
void write_hang_report(const HangReport& report, const fs::path& folder);
/// Nothing when the trial has none that can be read.
std::optional<HangReport> find_hang_report(const fs::path& folder);

/// Tells of the stalls that were reported in a trial which has ended. Empty when there were none, or when the
/// trial's own finding tells of the only one.
std::string note_on_stalls(const fs::path& folder, const Outcome& outcome);

}  // namespace paceline::engine
