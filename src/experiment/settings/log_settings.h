#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/field.h"
#include "base/value.h"
#include "experiment/cause.h"
#include "experiment/settings/metric.h"

namespace paceline {

/// How the values of a metric that is printed many times become one.
enum class Reduction { kMedian, kMean, kMin, kMax, kSum, kLast, kFirst };
std::string_view name_of(Reduction reduction);
Reduction read_reduction(const Field& field);

/// A number that the user's program prints in a form of its own.
struct MetricPattern {
  std::string name;
  /// RE2. The number is in the group named `value`, or else in the only unnamed group.
  std::string pattern;
  double scale = 1;
  Reduction reduce = Reduction::kMedian;
  /// These two replace what the table of names says.
  std::optional<std::string> unit;
  std::optional<Direction> better;

  bool operator==(const MetricPattern&) const = default;
};

/// What a line proves, which settles which of several lines names the cause.
enum class SignatureRole {
  kCause,      ///< The fault itself, printed when it happens.
  kLate,       ///< The fault itself, reported afterwards by the scheduler or the kernel.
  kException,  ///< An error that a program may catch and survive.
  kTimeout,    ///< The end of a wait. Errors after it are its consequences.
  kSymptom,    ///< What a rank sees when another fails. Any cause beats it.
  kExit,       ///< Only that the job failed.
  kHarmless,   ///< Nothing: it keeps later signatures from matching the line.
};

struct Signature {
  Cause cause = Cause::kUnknown;
  /// RE2. Groups named `rank`, `task` and `host` say where it happened.
  std::string pattern;
  /// A line that also matches this does not count.
  std::string unless;
  SignatureRole role = SignatureRole::kCause;

  bool operator==(const Signature&) const = default;
};

/// The `logs:` key of experiment.yaml.
struct LogSettings {
  std::vector<MetricPattern> metrics;
  /// Tried before the built-in ones.
  std::vector<Signature> signatures;
  /// Logged steps to drop from the start of each run. Without it, warm-up is found from the data.
  std::optional<std::int64_t> warmup;

  bool operator==(const LogSettings&) const = default;
};

/// Also compiles each pattern, so that a bad one is refused before anything runs.
LogSettings read_log_settings(const Field& field);
/// Leaves out what has its default, so plain settings give an empty map.
Value to_value(const LogSettings& settings);

/// Reads those of the keys pattern, scale, reduce, unit and better that `map` has.
MetricPattern read_metric_keys(const std::string& name, const Field& map);

/// Reads a signature without compiling its patterns.
Signature read_signature(const Field& field);

/// What the user declared, or else the table of names.
Direction direction_of(std::string_view metric, const LogSettings& settings);
std::string unit_of(std::string_view metric, const LogSettings& settings);

}  // namespace paceline
