#include "trace_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "recorder/layout.h"

namespace paceline::bench {
namespace {

using namespace recorder;

template <typename T>
void append(std::string& bytes, const T& item) {
  bytes.append(reinterpret_cast<const char*>(&item), sizeof(item));
}

void pad(std::string& bytes, std::size_t unit) { bytes.resize((bytes.size() + unit - 1) / unit * unit); }

std::string block(BlockKind kind, std::uint64_t first, const std::string& content) {
  const std::size_t size = (sizeof(BlockHeader) + content.size() + kBlockUnit - 1) / kBlockUnit * kBlockUnit;
  std::string bytes;
  append(bytes, BlockHeader{.kind = kind, .size = size, .first = first});
  bytes += content;
  pad(bytes, kBlockUnit);
  return bytes;
}

Anchor anchor_at(trace::Nanoseconds time) { return {static_cast<std::uint64_t>(time), time, time}; }

Function function_of(trace::OperationKind kind) {
  if (kind == trace::OperationKind::kSend) return Function::k_MPI_Send;
  return kind == trace::OperationKind::kReceive ? Function::k_MPI_Recv : Function::k_MPI_Allreduce;
}

std::string lane_state(const trace::EventTable& table, const trace::Rank& rank) {
  std::map<std::tuple<Function, std::uint32_t, std::uint64_t>, TotalRow> totals;
  for (const trace::Operation& operation : rank.operations) {
    const TotalKey key{
        .function = function_of(table.kind_of(operation)),
        .flags = kTotalUsed,
        .members = static_cast<std::uint32_t>(table.communicators[operation.communicator].members.size())};
    TotalRow& row =
        totals.try_emplace({key.function, key.members, operation.bytes}, TotalRow{key, operation.bytes})
            .first->second;
    ++row.calls;
    row.bytes += operation.bytes;
    row.ticks += static_cast<std::uint64_t>(operation.end - operation.begin);
  }
  std::string bytes;
  for (const auto& [key, row] : totals) append(bytes, row);
  bytes.resize(sizeof(LaneState));
  return bytes;
}

std::string file_of(const trace::EventTable& table, int number, const trace::Rank& rank) {
  std::map<trace::CommunicatorId, std::uint16_t> numbers;
  std::string communicators;
  std::string notes;
  std::string records;
  for (const trace::Operation& operation : rank.operations) {
    const auto [known, is_new] = numbers.try_emplace(operation.communicator, numbers.size() + 1);
    if (is_new) {
      const std::vector<int>& members = table.communicators[operation.communicator].members;
      const auto size = static_cast<std::int32_t>(members.size());
      append(communicators, CommunicatorEntry{.identity = std::uint64_t{operation.communicator + 1} << 40U,
                                              .rank = static_cast<std::int32_t>(
                                                  std::ranges::find(members, number) - members.begin()),
                                              .size = size,
                                              .device = -1});
      append(notes, Note{NoteKind::kMembers, sizeof(MemberRun), known->second});
      append(notes, MemberRun{members[0], members[1] - members[0], size});
      pad(notes, 8);
    }
    append(records, Record{.kind = RecordKind::kCall,
                           .function = function_of(table.kind_of(operation)),
                           .communicator = known->second,
                           .begin = static_cast<std::uint64_t>(operation.begin),
                           .end = static_cast<std::uint64_t>(operation.end),
                           .sequence = operation.sequence,
                           .bytes = operation.bytes,
                           .count = operation.bytes,
                           .peer = operation.peer});
  }
  const std::string blocks =
      block(BlockKind::kCommunicators, 1, communicators) + block(BlockKind::kNotes, 0, notes) +
      block(BlockKind::kLaneState, 0, lane_state(table, rank)) + block(BlockKind::kRecords, 0, records);

  const Anchor last = anchor_at(rank.ending.time);
  Header header{.version = kFormatVersion,
                .flags = kKeepsEverything,
                .pid = 1000 + number,
                .world_rank = number,
                .world_size = table.world_size,
                .first = anchor_at(rank.operations.front().begin),
                .heartbeat = {last, last},
                .heartbeat_thread = kHeartbeatThreadDied,
                .lanes = 1,
                .communicators = static_cast<std::uint32_t>(numbers.size()),
                .end = {last.ticks, 0, End::kExit},
                .size = kBlockUnit + blocks.size()};
  std::ranges::copy(kMagic, header.magic);
  rank.host.copy(header.host, sizeof(header.host) - 1);
  std::string bytes;
  append(bytes, header);
  append(bytes, LaneHeader{.position = rank.operations.size(), .thread = header.pid});
  pad(bytes, kBlockUnit);
  return bytes + blocks;
}

}  // namespace

void write_trace_files(const trace::EventTable& table, const fs::path& folder) {
  for (const auto& [number, rank] : table.ranks) {
    const fs::path path = folder / fmt::format("{}-{}-0{}", rank.host, 1000 + number, kFileExtension);
    write_all(open_to_write(path).get(), file_of(table, number, rank), path.string());
  }
}

}  // namespace paceline::bench
