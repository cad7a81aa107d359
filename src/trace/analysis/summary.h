#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/value.h"
#include "trace/analysis/matching.h"
#include "trace/table.h"

// This header sums a job's operations, with their bytes and bandwidths.
namespace paceline::trace {

/// SummaryRow is one operation at one size, summed over all ranks.
struct SummaryRow {
  std::string operation;
  Timing timing = Timing::kBlocking;
  /// The communicator's size.
  std::optional<int> members;
  /// The message size as nccl-tests defines it. They differ when the row stands for a range of sizes.
  std::optional<std::uint64_t> least_bytes;
  std::optional<std::uint64_t> most_bytes;
  std::uint64_t calls = 0;
  std::optional<std::uint64_t> sent;
  std::optional<std::uint64_t> received;
  /// The time within the calls, or on the device. With kEnqueue it is only the cost of queueing.
  std::optional<double> seconds;
  /// The parts of `seconds` spent before and after the last rank arrived.
  std::optional<double> waiting_seconds;
  std::optional<double> transfer_seconds;
  /// In GB/s, over the transfer time.
  std::optional<double> algorithm_bandwidth;
  std::optional<double> bus_bandwidth;
};

/// Takes counts from a rank's running totals where it has them.
/// Align the clocks first: where a root or a sender need not wait, only they tell who arrived last.
std::vector<SummaryRow> summarize(const EventTable& table);
std::vector<SummaryRow> summarize(const EventTable& table, const Matching& matching);

/// A table of the rows that took longest, for the terminal, or nothing when there are no rows.
std::string summary_text(const std::vector<SummaryRow>& rows);
Value to_value(const std::vector<SummaryRow>& rows);

/// Traffic holds the bytes of a rank's input and output buffers that an operation uses, where they follow
/// from it.
struct Traffic {
  std::optional<std::uint64_t> sent;
  std::optional<std::uint64_t> received;
};

Traffic traffic_of(const EventTable& table, int rank, const Operation& operation);

}  // namespace paceline::trace
