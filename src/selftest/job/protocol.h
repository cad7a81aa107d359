#pragma once

#include <cstddef>
#include <string>

// What the self-test and its two jobs, the native one and PyTorch's, agree on. A job is started, once for
// each rank, as
//
//   JOB nccl|tcp|mpi CULPRIT STEP...
//
// It does the steps in order, and the rank numbered CULPRIT commits the faults among them. `JOB probe` prints
// what the job could run on, as JSON.
namespace paceline::selftest {

/// A rank makes this file in its working folder when it comes to a step that will not end.
inline std::string arrival_file(int rank) { return "rank-" + std::to_string(rank) + ".arrived"; }

/// A rank that ends well leaves this JSON file in its working folder:
///   digests  for each step, a text that sums up the results
///   calls    [{operation, bytes, calls}], named and sized as in the trace's summary
///   times    [{when, bytes, seconds: [one for each call]}], of all-reduces
inline std::string account_file(int rank) { return "rank-" + std::to_string(rank) + ".json"; }

/// What each rank takes of its device's memory in the step `hold-memory`.
inline constexpr std::size_t kHeldBytes = std::size_t{64} << 20;

}  // namespace paceline::selftest
