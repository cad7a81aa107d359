#pragma once

#include <csignal>
#include <string>

#include "trace/analysis/diagnose.h"
#include "trace/simulation/simulated_job.h"

// Small simulated jobs, and what the diagnosis makes of them.
namespace paceline::trace {

using testing::SimulatedJob;

inline constexpr CommunicatorId kWorld = SimulatedJob::kWorld;
inline constexpr Nanoseconds kMinute = 60 * kSecond;

inline void run_steps(SimulatedJob& job, int steps, Nanoseconds work = kMillisecond) {
  for (int step = 0; step < steps; ++step) {
    job.compute_all(work);
    job.collective();
  }
}

/// Four ranks that have run a few steps.
inline SimulatedJob warm_job(const SimulatedJob::Shape& shape = {}) {
  SimulatedJob job(shape);
  run_steps(job, 5);
  return job;
}

inline Diagnosis of(EventTable table, const DiagnoseOptions& options = {}) {
  return diagnose(table, options);
}
inline EventTable terminated(SimulatedJob& job, Nanoseconds delay = kMinute) {
  return job.finish(Fate::kSignalled, SIGTERM, delay);
}

/// "hang by rank 2; crash by rank 1"
inline std::string verdict(const Diagnosis& diagnosis) {
  std::string text;
  for (const Finding& finding : diagnosis.findings) text += (text.empty() ? "" : "; ") + headline(finding);
  return text;
}
inline std::string verdict(EventTable table, const DiagnoseOptions& options = {}) {
  return verdict(diagnose(table, options));
}

}  // namespace paceline::trace
