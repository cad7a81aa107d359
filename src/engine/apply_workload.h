#pragma once

#include <string>
#include <vector>

#include "base/secrets.h"
#include "experiment/job_spec.h"
#include "experiment/outcome.h"
#include "logs/log_reader.h"

// Applies a workload's `metrics:` and `pass:` to what one trial printed and wrote.
namespace paceline::engine {

/// This starts the note on a fault that a trial's output shows, and that did not fail it.
inline constexpr const char* kPassedDespite = "A trial passed although its output shows: ";

/// A trial that ended well but broke its pass rule has this as its failure detector.
inline constexpr const char* kPassRuleDetector = "meta:pass_rule";

/// An OutputFile holds one stream of one process of a trial.
struct OutputFile {
  logs::LogFile log;
  int node = 0;
  /// "stdout" or "stderr" for the main step, and empty for the others.
  std::string stream;
  /// The file is of a step that only prepared the measurement, so it is read only when asked for.
  bool only_prepares = false;
};

/// A TrialOutput is all that a workload's rules can look at. It may also describe another tool's logs.
struct TrialOutput {
  /// The rules' globs are relative to this folder.
  fs::path folder;
  std::vector<OutputFile> files;
  /// A rule may quote or copy a file that the job wrote itself, which no agent has masked.
  Masks secrets;
};

/// The files that a rule's `file` stands for, less those that are missing.
std::vector<OutputFile> files_of(const TrialOutput& output, const std::string& file);

/// Makes one number of several, and nothing of none.
std::optional<double> reduced(const std::vector<double>& values, Reduction how);

/// Reads the samples that a metric with `of` or `pattern` is reduced from. They are not yet scaled.
std::vector<double> samples_of(const DerivedMetric& metric, const std::vector<OutputFile>& files);

/// Fails a trial that ended well. Every rule fails one through this, since `why` may quote a secret.
void fail_by_pass_rule(const std::string& why, const TrialOutput& output, Outcome& outcome);

/// Adds the workload's metrics to `outcome`, unless the trial was cut short too early to give any.
void derive_metrics(const JobSpec& spec, const TrialOutput& output, Outcome& outcome);

/// Derives the metrics too, and then lets the pass rule overturn `outcome`, which says how the trial ended.
void apply_workload(const JobSpec& spec, const TrialOutput& output, Outcome& outcome);

}  // namespace paceline::engine
