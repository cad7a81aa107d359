#pragma once

#include <string>
#include <vector>

#include "base/value.h"

// Holds what Paceline said against what is known to be true. `accounts` are the ranks' own, as
// job/protocol.h describes them, and `diagnosis` is the output of `paceline diagnose --json`.
namespace paceline::selftest {

/// Grade says how a check went, from best to worst.
enum class Grade { kPassed, kCannotTell, kSkipped, kNotRun, kWrong };

/// Answer is the outcome of one check.
struct Answer {
  Grade grade;
  /// What came. A wrong answer also says what was expected.
  std::string text;
  /// The check used a GPU although its platform needs none.
  bool used_gpu = false;
};

Answer wrong(const std::string& expected, const std::string& came);

/// "hang by rank 1", or "no finding" for no kind.
std::string right_answer(const std::string& kind);

/// The one finding must be of this kind and name the culprit alone. With `may_not_tell` it may name nobody,
/// or be missing when the diagnosis lists its kind as unmeasured.
Answer judge_findings(const Value& diagnosis, const std::string& kind, bool may_not_tell);

/// Each step that ran traced must have had the results that it had untraced.
Answer judge_results(const std::vector<Value>& untraced, const std::vector<Value>& traced);

Answer judge_counts(const Value& diagnosis, const std::vector<Value>& accounts);

/// Times and bandwidths must be close to those of the job's own clock. On a GPU they may also be withheld.
Answer judge_times(const Value& diagnosis, const std::vector<Value>& accounts, bool on_gpu);

/// `samples` are the lines of a telemetry file, taken while each rank held `kHeldBytes`. `vendor_rows` are
/// the lines "INDEX, MEMORY IN MIB, TEMPERATURE" of nvidia-smi, if there is one.
Answer judge_telemetry(const std::vector<Value>& samples, bool on_gpu, const std::string& vendor_rows);

/// `probe` is what the job's own runtime found.
Answer judge_doctor(const Value& report, const Value& probe);

}  // namespace paceline::selftest
