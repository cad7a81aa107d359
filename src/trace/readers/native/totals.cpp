#include "trace/readers/native/totals.h"

#include <algorithm>
#include <bit>

namespace paceline::trace::native {

using namespace recorder;

namespace {

constexpr int kLargestSizeBits = 56;
/// First calls that took longer than this were connecting, which is no part of the cost of queueing.
constexpr Nanoseconds kLongestQueueing = 10 * kMillisecond;

/// Sums the lanes, since one may have taken back what another added.
std::vector<TotalRow> merged_rows(ProcessFile& file) {
  std::map<std::pair<std::uint64_t, std::uint64_t>, TotalRow> merged;
  for (std::size_t lane = 0; lane < file.lanes().size(); ++lane) {
    for (const TotalRow& row : file.totals(lane)) {
      const auto [found, is_new] = merged.try_emplace({std::bit_cast<std::uint64_t>(row.key), row.size}, row);
      if (is_new) continue;
      for (const auto sum : {&TotalRow::calls, &TotalRow::bytes, &TotalRow::sent, &TotalRow::received,
                             &TotalRow::ticks, &TotalRow::first_use_ticks})
        found->second.*sum += row.*sum;
    }
  }
  std::vector<TotalRow> rows;
  for (const auto& [key, row] : merged) {
    if (row.calls != 0 || row.bytes != 0) rows.push_back(row);
  }
  return rows;
}

void set_sizes(Total& total, const TotalRow& row) {
  if ((row.key.flags & kTotalRest) != 0) {
    total.least_bytes = total.most_bytes = kUnknownBytes;
  } else if ((row.key.flags & kTotalRange) != 0) {
    const int bits = static_cast<int>(std::min<std::uint64_t>(row.size, kLargestSizeBits));
    total.most_bytes = (std::uint64_t{1} << bits) - 1;
    total.least_bytes = (std::uint64_t{1} << bits) / 2;
  } else {
    total.least_bytes = total.most_bytes =
        std::bit_width(row.size) > kLargestSizeBits ? kUnknownBytes : row.size;
  }
}

Timing timing_of(const TotalKey& key) {
  const Library library = info_of(key.function).library;
  if (library == Library::kNcclDevice) return Timing::kDevice;
  if (library == Library::kNccl) return Timing::kEnqueue;
  const Role role = info_of(key.function).role;
  if (library == Library::kGloo && role != Role::kSend && role != Role::kReceive) return Timing::kEnqueue;
  return (key.flags & kRequest) != 0 ? Timing::kRequest : Timing::kBlocking;
}

/// Without the GPU's rate, its time is summed from the operations that are left.
Nanoseconds device_time(Process& process, const TotalRow& row, const Membership& member, const Total& total) {
  if (const auto rate = process.device_rate(row.key.communicator)) {
    return static_cast<Nanoseconds>(
        std::min(static_cast<double>(row.ticks) * *rate, static_cast<double>(kLatestTime)));
  }
  const NameId name = process.table.calls()[total.call].name;
  Nanoseconds time = 0;
  for (const Operation& operation : process.table.rank(member.rank).operations) {
    if (operation.communicator == member.id && process.table.call_of(operation).name == name &&
        operation.end != kNoTime && operation.bytes >= total.least_bytes &&
        operation.bytes <= total.most_bytes) {
      time = std::min(time + (operation.end - operation.begin), kLatestTime - 1);
    }
  }
  return time;
}

void add_row(Process& process, const TotalRow& row) {
  const std::optional<CallId> call = process.call_id(row.key.function, row.key.flags, 0, 0);
  if (!call) return;
  Total total = {.call = *call,
                 .timing = timing_of(row.key),
                 .members = static_cast<int>(std::min<std::uint32_t>(row.key.members, kMaxRanks)),
                 .calls = row.calls,
                 .bytes = row.bytes,
                 .sent = row.sent,
                 .received = row.received,
                 .time = process.clock.duration(row.ticks)};
  set_sizes(total, row);
  // PyTorch does not tell the tracer which rank is the root.
  if (info_of(row.key.function).library == Library::kGloo && has_root(process.table.calls()[*call].kind))
    total.sent = total.received = kUnknownBytes;
  const Nanoseconds connecting = process.clock.duration(row.first_use_ticks);
  if (connecting > kLongestQueueing) total.time = std::max<Nanoseconds>(total.time - connecting, 0);
  const Membership* member = process.membership(row.key.communicator);
  if (member != nullptr && member->has_false_times) return;
  if (member != nullptr && (row.key.flags & kTotalDeviceClock) != 0)
    total.time = device_time(process, row, *member, total);
  if (member != nullptr) {
    // Version 3 of the plugin does not know the size, which only all files together show.
    total.members = static_cast<int>(process.table.communicators[member->id].members.size());
    const Role role = info_of(row.key.function).role;
    if (member->entry->size == 0 && (role == Role::kAllGather || role == Role::kReduceScatter)) {
      const recorder::Traffic traffic =
          even_traffic(role, row.bytes, static_cast<std::uint64_t>(total.members), false);
      total.sent = traffic.sent;
      total.received = traffic.received;
    }
  }
  process.table.rank(member != nullptr ? member->rank : process.placement.rank).totals.push_back(total);
}

}  // namespace

void add_totals(Process& process) {
  for (const TotalRow& row : merged_rows(process.file)) add_row(process, row);
  for (const Membership& member : process.memberships()) {
    Rank& rank = process.table.rank(member.rank);
    if (member.is_shared && member.entry->collectives > 0)
      rank.progress.push_back({member.id, member.entry->collectives - 1});
    // The totals of a process with several ranks are all its first rank's, and the others must not count
    // again.
    if (rank.totals.empty() && !rank.operations.empty())
      rank.totals.push_back({.call = rank.operations.front().call});
  }
}

}  // namespace paceline::trace::native
