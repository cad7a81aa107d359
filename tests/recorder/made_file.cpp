#include "recorder/made_file.h"

#include <sys/mman.h>

#include <cstring>
#include <stdexcept>

#include "base/files.h"
#include "trace/readers/reader.h"

namespace paceline::testing {

using namespace recorder;

namespace {

template <typename T>
std::string raw(const T* items, std::size_t count = 1) {
  return count == 0 ? std::string() : std::string(reinterpret_cast<const char*>(items), count * sizeof(T));
}

std::string padded(std::string bytes, std::size_t unit) {
  bytes.resize((bytes.size() + unit - 1) / unit * unit);
  return bytes;
}

std::string block(BlockKind kind, std::uint64_t first, const std::string& content) {
  BlockHeader head = {.kind = kind, .first = first};
  head.size = padded(raw(&head) + content, kBlockUnit).size();
  return padded(raw(&head) + content, kBlockUnit);
}

void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

void check_span(trace::Nanoseconds begin, trace::Nanoseconds end) {
  require(begin >= 0 && begin <= trace::kLatestTime, "a begin is out of range");
  require(end == trace::kNoTime || (end >= begin && end <= trace::kLatestTime), "an end is out of range");
}

void check(const trace::EventTable& table) {
  for (const trace::Communicator& communicator : table.communicators) {
    for (const int member : communicator.members)
      require(member >= trace::kNoRank && member < table.world_size, "a member is no rank");
  }
  for (const auto& [number, rank] : table.ranks) {
    for (const trace::Operation& operation : rank.operations) {
      check_span(operation.begin, operation.end);
      require(operation.communicator < table.communicators.size() && operation.call < table.calls().size(),
              "an id is unknown");
    }
    for (const trace::Wait& wait : rank.waits) {
      check_span(wait.begin, wait.end);
      require(wait.operation < rank.operations.size(), "a wait has no operation");
    }
    for (const trace::Track& track : rank.tracks) {
      for (const trace::Span& span : track.spans) {
        check_span(span.begin, span.end);
        require(span.first_value + table.span_types().at(span.type).keys.size() <= track.values.size(),
                "a span lacks values");
        require(span.operation == trace::kNoOperation || span.operation < rank.operations.size(),
                "a span has no operation");
      }
    }
    for (const trace::StackSample& sample : rank.stack_samples) {
      check_span(sample.time, sample.time);
      require(sample.track < rank.tracks.size() && sample.frame < table.frames().size(),
              "a sample has no track or frame");
    }
  }
}

}  // namespace

MadeFile::MadeFile(int rank, int size) {
  header = {.version = kFormatVersion,
            .flags = kCounterTicks,
            .pid = 100 + rank,
            .world_rank = rank,
            .world_size = size,
            .host = "node",
            .boot_id = "elsewhere"};
  std::memcpy(header.magic, kMagic, sizeof(kMagic));
  header.first = {ticks_at(0), 5000, kStart};
  header.heartbeat[0] = {ticks_at(trace::kSecond), 5000 + trace::kSecond, kStart + trace::kSecond};
  header.heartbeat_thread = kHeartbeatThreadDied;
  header.end = {ticks_at(trace::kSecond), 0, End::kExit};
  lane = {.thread = 100 + rank, .thread_name = "main"};
  communicators.push_back({.identity = 1, .rank = rank, .size = size, .device = -1, .flags = kWholeJob});
}

std::string MadeFile::bytes() const {
  std::string note_bytes;
  for (auto [note, content] : notes) {
    note.size = static_cast<std::uint32_t>(content.size());
    note_bytes += raw(&note) + padded(content, 8);
  }
  std::string state = raw(totals.data(), totals.size());
  state.resize(offsetof(LaneState, awaited));
  state += raw(awaited.data(), awaited.size());
  state.resize(sizeof(LaneState));
  std::vector<Record> ring((kBlockUnit - sizeof(BlockHeader)) / sizeof(Record));
  for (std::size_t position = 0; position < records.size(); ++position)
    ring[position % ring.size()] = records[position];
  const std::string blocks =
      block(BlockKind::kCommunicators, 1, raw(communicators.data(), communicators.size())) +
      block(BlockKind::kNotes, 0, note_bytes) + block(BlockKind::kLaneState, 0, state) +
      block(BlockKind::kRecords, 0, raw(ring.data(), ring.size()));
  Header whole = header;
  whole.lanes = 1;
  whole.communicators = static_cast<std::uint32_t>(communicators.size());
  whole.size = kBlockUnit + blocks.size();
  LaneHeader only = lane;
  only.position = records.size();
  only.awaited = static_cast<std::uint32_t>(awaited.size());
  return padded(raw(&whole) + raw(&only), kBlockUnit) + blocks;
}

MadeFile varied_file(int rank) {
  using enum Function;
  using enum RecordKind;
  MadeFile file(rank, 2);
  file.communicators.push_back({.identity = 2, .rank = rank, .size = 2, .parent = 1, .collectives = 1});
  file.communicators.push_back(
      {.identity = 3, .rank = rank, .size = 2, .library = Library::kNccl, .collectives = 1});
  file.communicators.push_back({.identity = 4,
                                .rank = rank,
                                .library = Library::kNcclDevice,
                                .device_first = {10, MadeFile::ticks_at(0)},
                                .device_latest = {100'000'010, MadeFile::ticks_at(trace::kSecond)}});
  const MemberRun run = {0, 1, 2};
  const Module module = {.start = 0x1000, .end = 0x2000, .build_id_size = 1};
  file.notes = {{{NoteKind::kName, 0, 1}, "name"},
                {{NoteKind::kCommunicatorName, 0, 1}, "MPI_COMM_WORLD"},
                {{NoteKind::kMembers, 0, 2}, raw(&run)},
                {{NoteKind::kModule, 0, 0}, raw(&module) + "vdso"}};
  file.totals = {{{k_MPI_Allreduce, kTotalUsed, 0, 2}, 8, 1, 8, 8, 8, 20},
                 {{k_MPI_Irecv, kTotalUsed | kTotalRange | kRequest, 0, 2}, 4, 1, 8, 0, 8, 20},
                 {{k_AllGather, kTotalUsed | kTotalDeviceClock, 4, 0}, 8, 1, 8, 8, 0, 20}};
  std::int64_t now = 0;
  const auto add = [&](Record record, bool ends = true) {
    record.begin = MadeFile::ticks_at(now += 100);
    record.end = ends ? record.begin + 20 : 0;
    file.records.push_back(record);
    return record;
  };
  const int other = 1 - rank;
  add({.kind = kCall, .function = k_MPI_Comm_split, .communicator = 1, .count = 2});
  add({.kind = kCall,
       .function = k_MPI_Allreduce,
       .type = 15,
       .reduction = 3,
       .communicator = 2,
       .bytes = 8,
       .count = 1});
  add({.kind = kCall,
       .function = k_MPI_Alltoallv,
       .communicator = 1,
       .flags = kUneven,
       .sequence = 1,
       .bytes = 8,
       .count = 16});
  Record request = add({.kind = kCall,
                        .function = k_MPI_Irecv,
                        .communicator = 1,
                        .flags = kRequest | kReceives,
                        .bytes = 9,
                        .peer = other,
                        .link = 1});
  add({.kind = kPolls, .function = k_MPI_Test, .count = 5});
  request.end = add({.kind = kCall, .function = k_MPI_Wait, .count = 1}).end;
  request.kind = kRequestDone;
  file.records.push_back(request);
  add({.kind = kNewThread, .peer = file.lane.thread, .tag = 7});
  for (const RecordKind kind : {kRegionBegin, kCounter, kRegionEnd})
    add({.kind = kind, .sequence = 1, .bytes = 1});
  add({.kind = kSample, .count = 2, .peer = 7});
  file.records.push_back({.kind = kFrames, .begin = 0x1010, .end = 0x3000});
  add({.kind = kCall, .function = k_ncclGroupStart});
  add({.kind = kCall, .function = k_ncclAllGather, .type = 1, .communicator = 3, .bytes = 8, .count = 8});
  add({.kind = kCall, .function = k_ncclGroupEnd});
  for (const RecordKind kind : {kLaunch, kChannel, kProxyTransfer, kProxyStep}) {
    add({.kind = kind,
         .function = k_AllGather,
         .communicator = 4,
         .bytes = 8,
         .tag = 1,
         .send_buffer = 1,
         .receive_buffer = 3,
         .link = 1});
  }
  file.awaited = {add({.kind = kCall,
                       .function = k_MPI_Isend,
                       .communicator = 1,
                       .flags = kRequest,
                       .bytes = 9,
                       .peer = other,
                       .link = 2})};
  add({.kind = kCall, .function = k_MPI_Waitany, .count = 1}, false);
  return file;
}

std::string damaged(std::string bytes, std::span<const std::uint8_t> changes) {
  constexpr std::size_t kWord = 8;
  constexpr std::size_t kLine = 64;
  constexpr char kZeros[kLine] = {};
  std::vector<std::size_t> places;
  for (std::size_t line = 0; line + kLine <= bytes.size(); line += kLine) {
    if (std::memcmp(&bytes[line], kZeros, kLine) == 0) continue;
    for (std::size_t word = 0; word < kLine; word += kWord) places.push_back(line + word);
  }
  for (; changes.size() >= 2 + kWord; changes = changes.subspan(2 + kWord)) {
    const std::size_t place = places[(changes[0] | std::size_t{changes[1]} << 8) % places.size()];
    for (std::size_t byte = 0; byte < kWord; ++byte)
      bytes[place + byte] = static_cast<char>(bytes[place + byte] ^ changes[2 + byte]);
  }
  if (changes.size() >= 3)
    bytes.resize(places[(changes[0] | std::size_t{changes[1]} << 8) % places.size()] + changes[2] % kWord);
  return bytes;
}

trace::EventTable read_checked(const std::vector<std::string>& contents) {
  std::vector<Descriptor> files;
  std::vector<fs::path> paths;
  for (const std::string& content : contents) {
    const int fd = files.emplace_back(memfd_create("trace", MFD_CLOEXEC)).get();
    write_all(fd, content, "memory");
    paths.emplace_back("/proc/self/fd/" + std::to_string(fd));
  }
  trace::EventTable table;
  trace::kNativeReader.read(paths, {}, table);
  check(table);
  return table;
}

}  // namespace paceline::testing
