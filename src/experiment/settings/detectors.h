#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/field.h"
#include "experiment/expression.h"
#include "job/job.h"

// Holds the `detectors:` key, the built-in detectors, and the record of those that fired.
namespace paceline {

/// An OutputPattern is one of the user's own detectors: a line to look for in a trial's output.
struct OutputPattern {
  enum class Effect { kFail, kWarn, kInfo };

  std::string id;
  std::string regex;
  /// An `Expression` that must also hold; empty for none.
  std::string condition;
  Effect on_match = Effect::kFail;
  /// The trial fails unless the line appears.
  bool required = false;

  bool operator==(const OutputPattern&) const = default;
};

/// DetectorSettings are the `detectors:` key of a job.
struct DetectorSettings {
  /// Any built-in detector fails a trial, even after exit status 0, and a time-out without signs of a hang
  /// is an error. Otherwise those that read text only warn.
  bool strict = false;
  /// These are tiers ("tier3") and ids ("tier4:hip_error", "custom:mine").
  std::vector<std::string> disabled;
  std::vector<OutputPattern> patterns;
  IdleWatch idle;

  bool is_disabled(const std::string& id) const;
  bool operator==(const DetectorSettings&) const = default;
};

/// A BuiltInDetector is one of aorta's, under the id that aorta gives it.
struct BuiltInDetector {
  std::string id;
  /// Tier 3 matches this in the kernel's log and tier 4 in the trial's output. The others have none.
  std::string regex;
};
const std::vector<BuiltInDetector>& built_in_detectors();

/// Normalises a tier's or detector's name. Throws InputError, starting with `place`, for an unknown one.
std::string detector_name(const std::string& text, const std::string& place);

/// Checks a user's regular expression, and returns it in RE2's notation.
std::string read_regex(const Field& field);
Expression compile_condition(const std::string& text);
/// `matcher` holds the `regex` and `condition`, and `item` the rest.
OutputPattern read_output_pattern(const Field& item, const Field& matcher,
                                  const std::vector<OutputPattern>& earlier);

DetectorSettings read_detector_settings(const Field& field);
Value to_value(const DetectorSettings& settings);

/// FiredDetectors lists the detectors that fired in one trial, in tier order.
struct FiredDetectors {
  std::vector<std::string> failures;
  std::vector<std::string> errors;
  std::vector<std::string> warnings;
  /// The named groups of the patterns that matched.
  std::map<std::string, std::string> captured;

  bool operator==(const FiredDetectors&) const = default;
};

}  // namespace paceline
