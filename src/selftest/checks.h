#pragma once

#include <string>
#include <vector>

// This header lists the self-test's checks.
namespace paceline::selftest {

/// Three are the fewest among which one can be outvoted.
inline constexpr int kRanks = 3;
/// It is not rank 0, which a careless diagnosis would name by luck.
inline constexpr int kCulprit = 1;

/// Platform says what a check's job runs on. These are bits, so that a check can list several.
enum Platform : unsigned {
  kMachine = 1U << 0U,
  kNccl = 1U << 1U,
  kPytorchNccl = 1U << 2U,
  kTcp = 1U << 3U,
  kMpi = 1U << 4U,
  kPytorchGloo = 1U << 5U,
};

/// "machine", "nccl", "pytorch-nccl"
std::string name_of(Platform platform);

/// Method says how a check gets its answer from Paceline.
enum class Method {
  kDoctor,
  /// The job runs under `paceline trace`, and is held against its untraced run.
  kTraceHealthy,
  kCompareTimes,
  kReadTelemetry,
  /// `paceline diagnose` looks at a job that still hangs.
  kDiagnoseLive,
  kDiagnoseEnded,
  /// `paceline diagnose` reads PyTorch's flight-recorder dumps of an untraced job.
  kDiagnoseDumps,
  /// `paceline run` must stop the job by itself, and give the finding.
  kHangTimeout,
  kRace,
  /// The workload that has the check's name must pass.
  kRunWorkload,
};

/// Check is one job with a known truth, and the way to ask Paceline about it.
struct Check {
  std::string name;
  Method method;
  unsigned platforms;
  /// What the job does.
  std::vector<std::string> steps;
  /// The kind of finding that must name the culprit. With none, there must be no finding.
  std::string finding;
  /// The platforms on which an explicit "cannot tell" is right too.
  unsigned may_not_tell = 0;
  /// More options for `paceline trace`.
  std::vector<std::string> trace_options;
};

/// PlannedCheck is a check on one platform.
struct PlannedCheck {
  Platform platform;
  const Check* check;

  /// "nccl/stuck-device"
  std::string name() const;
};

/// The checks whose names begin with one of `prefixes`, or all of them, with those on GPUs first. Throws
/// InputError for a prefix that fits none.
std::vector<PlannedCheck> plan_checks(const std::vector<std::string>& prefixes);

/// The steps of the healthy job, which first runs untraced to show that the platform works.
std::vector<std::string> healthy_steps(Platform platform);

}  // namespace paceline::selftest
