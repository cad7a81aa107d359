#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/field.h"
#include "base/value.h"

// This header describes the faults that are found in a job, and their stored form.
namespace paceline {

/// A FindingKind is the sort of fault that a finding reports.
enum class FindingKind { kCorruption, kHang, kMismatch, kCrash, kStraggler };

std::string_view name_of(FindingKind kind);

/// A Finding says what is wrong with a job, and who is to blame.
struct Finding {
  FindingKind kind = FindingKind::kCorruption;
  /// The culprits, not the victims, ascending. Empty when the evidence singles out no rank.
  std::vector<int> ranks;
  /// The culprits' hosts where they are known, each once.
  std::vector<std::string> hosts;
  /// For a person to read.
  std::string evidence;
  /// The user asked for this fault, to prove the detector.
  bool planted = false;
  /// Further facts for scripts: a map whose keys depend on the kind, or null.
  Value details;

  bool operator==(const Finding&) const = default;
};

Value to_value(const Finding& finding);
std::vector<Finding> read_findings(const Field& list);

/// "corruption by rank 2 (planted)", "hang, rank unknown"
std::string headline(const Finding& finding);

}  // namespace paceline
