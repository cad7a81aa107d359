#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/field.h"
#include "experiment/expression.h"
#include "experiment/settings/log_settings.h"

// A workload is a job's steps and parameters, with the two keys of this file: when a trial has passed, and
// which numbers count. Both are stored with the run, so it is judged the same whoever runs it again.
//
// A `file` in them is empty for the output that the engine reads anyway, "stdout" or "stderr" for the main
// step's, "every-step" for all output, or else a glob below the trial's folder.
namespace paceline {

/// A Sign is one thing to look for in a trial: a line, a file, a metric, or a condition on its metrics.
struct Sign {
  /// The sign is a line of `file` that matches the regular expression `line`, and not `unless`. Nor does
  /// a line count if a group named `unless` takes part in the first match.
  std::string line;
  std::string unless;
  /// Without a `line`, the sign is that this file exists.
  std::string file;
  std::string metric;
  std::string condition;

  bool operator==(const Sign&) const = default;
};

/// A Check asks whether a trial shows any of some signs.
struct Check {
  std::vector<Sign> any;
  /// The evidence of a trial that fails the check. `{line}` in it stands for the line that was found.
  std::string message;

  bool operator==(const Check&) const = default;
};

/// A PerformanceRule asks a trial to report how it performed, in a `performance:` line or in a table of rows.
struct PerformanceRule {
  /// The nodes' lines may each give the whole job's figure, or their own node's.
  enum class Nodes { kAuto, kGlobal, kPerNode };

  Nodes nodes = Nodes::kAuto;
  /// A line will do where there is no table.
  bool line = true;
  bool optional = false;
  /// A trial that has this file in its folder did no work, and owes no figure.
  std::string skipped;
  /// Each node's table is at this path below the trial's folder, in which `{node}` is the node's number.
  std::string table;
  /// Messages call the table by this name.
  std::string name;
  /// The first of these files that is written during the trial beats `table`. They start at the job's
  /// directory, their names may be globs, and `{job}` is the scheduler's name for the job.
  std::vector<std::string> files;
  /// Other jobs add to this one of `files` too, which had `shared_rows` before the run. Only later rows whose
  /// `machine_name` is the job count.
  std::string shared;
  int shared_rows = 0;

  bool operator==(const PerformanceRule&) const = default;
};

/// A PassRule is the `pass:` key: what a workload asks of a trial, beyond ending well.
struct PassRule {
  std::vector<Check> forbid;
  std::vector<Check> require;
  /// These causes fail no trial. Each is a time limit, a NaN loss or wrong results.
  std::vector<Cause> tolerate;
  /// A trial that was cut short needs this many samples in its first metric that has `last`.
  int min_steps = 0;
  std::optional<PerformanceRule> performance;

  bool operator==(const PassRule&) const = default;
};

/// A DerivedMetric is one way to compute an entry of `metrics:`. It has one of `of`, `pattern` and `formula`.
struct DerivedMetric {
  /// Of several with one name, the first that gives a value counts. A leading `_` keeps it out of results.
  std::string name;
  /// A metric of the log readers: their own figure for it, or its samples if they are to be reduced.
  std::string of;
  std::string pattern;
  std::string formula;
  std::string file;
  /// Only this many samples count, from the end.
  std::optional<int> last;
  std::optional<Reduction> reduce;
  /// When set, each node gets a value of its own, and those are reduced to one.
  std::optional<Reduction> across_nodes;
  double scale = 1;
  std::optional<std::string> unit;
  std::optional<Direction> better;

  bool operator==(const DerivedMetric&) const = default;
};

PassRule read_pass_rule(const Field& field);
std::vector<DerivedMetric> read_derived_metrics(const Field& field);
/// Both leave out what has its default, and give null when that is everything.
Value to_value(const PassRule& rule);
Value to_value(const std::vector<DerivedMetric>& metrics);

/// Whether a `file` stands for the output of steps, and so is no glob.
bool names_output(const std::string& file);
/// Compiles a formula or a condition, whose names are metrics or `params.NAME`. Throws InputError.
Expression over_metrics(const std::string& text);

}  // namespace paceline
