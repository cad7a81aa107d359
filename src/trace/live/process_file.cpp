#include "trace/live/process_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/errors.h"
#include "base/text.h"
#include "trace/table.h"

namespace paceline::trace::native {

using namespace recorder;

namespace {

constexpr std::uint64_t kRecordsAtOnce = 16384;
constexpr std::uint64_t kMostNoteBytes = 64 * kMebibyte;
/// No lane gets this far, and sums of positions below it cannot overflow.
constexpr std::uint64_t kLastPosition = std::uint64_t{1} << 56;

bool is_sound(const CommunicatorEntry& entry) {
  return entry.library <= Library::kGloo && entry.size >= 0 && entry.size <= kMaxRanks && entry.rank >= -1 &&
         entry.rank < (entry.size > 0 ? entry.size : kMaxRanks);
}

}  // namespace

/// Reads rather than maps, so that a file that shrinks gives less instead of SIGBUS.
template <typename T>
std::vector<T> ProcessFile::read_array(std::uint64_t offset, std::uint64_t count) {
  std::vector<T> items(offset >= file_size_ ? 0 : std::min(count, (file_size_ - offset) / sizeof(T)));
  std::size_t done = 0;
  while (done < items.size() * sizeof(T)) {
    const ssize_t more = pread(file_.get(), reinterpret_cast<char*>(items.data()) + done,
                               items.size() * sizeof(T) - done, static_cast<off_t>(offset + done));
    if (more < 0 && errno == EINTR) continue;
    if (more <= 0) break;
    done += static_cast<std::size_t>(more);
  }
  items.resize(done / sizeof(T));
  is_cut_ = is_cut_ || items.size() < count;
  return items;
}

ProcessFile::ProcessFile(const fs::path& path, Depth depth) : path_(path), file_(open_to_read(path)) {
  // The header comes before the size, which in a running job only grows.
  file_size_ = sizeof(FileStart);
  const std::vector<Header> headers = read_array<Header>(0, 1);
  if (headers.empty()) throw InputError(path.string() + ": the file is cut short within its header");
  header_ = headers.front();
  if (std::memcmp(header_.magic, kMagic, sizeof(kMagic)) != 0)
    throw InputError(path.string() + ": this is not a Paceline trace");
  if (header_.version != kFormatVersion) {
    throw InputError(path.string() + ": this trace has format " + std::to_string(header_.version) +
                     ", and this Paceline reads format " + std::to_string(kFormatVersion));
  }
  if (header_.world_size < 0 || header_.world_size > kMaxRanks || header_.world_rank >= kMaxRanks) {
    header_.world_size = 0;
    header_.world_rank = -1;
  }
  lanes_ =
      read_array<LaneHeader>(offsetof(FileStart, lanes), std::min<std::size_t>(header_.lanes, kMaxLanes));
  // What the lanes' records refer to was written before them, so these counts are taken afterwards.
  if (const std::vector<Header> later = read_array<Header>(0, 1); !later.empty()) {
    header_.size = later.front().size;
    header_.communicators = later.front().communicators;
  }
  struct stat status = {};
  if (fstat(file_.get(), &status) != 0) throw InputError(with_errno(path.string()));
  file_size_ = static_cast<std::uint64_t>(status.st_size);
  read_blocks(depth);
}

void ProcessFile::read_blocks(Depth depth) {
  const std::size_t wanted = std::min<std::size_t>(header_.communicators, kMaxCommunicators);
  std::uint64_t note_bytes = 0;
  for (std::uint64_t offset = kBlockUnit; offset < header_.size;) {
    if (depth == Depth::kFront && communicators_.size() == wanted) return;
    const std::vector<BlockHeader> found = read_array<BlockHeader>(offset, 1);
    if (found.empty() || found[0].size == 0 || found[0].size % kBlockUnit != 0 ||
        found[0].size > header_.size - offset) {
      is_cut_ = true;
      break;
    }
    const BlockHeader& head = found.front();
    const Block block = {offset + sizeof(head), head.size - sizeof(head), head.first};
    offset += head.size;
    is_cut_ = is_cut_ || offset > file_size_;
    if (head.kind == BlockKind::kCommunicators && head.first == communicators_.size() + 1) {
      const std::uint64_t count =
          std::min(block.size / sizeof(CommunicatorEntry), wanted - communicators_.size());
      for (const CommunicatorEntry& entry : read_array<CommunicatorEntry>(block.content, count))
        communicators_.push_back(is_sound(entry) ? entry
                                                 : CommunicatorEntry{.rank = -1, .flags = kAnonymous});
    } else if (head.kind == BlockKind::kNotes && depth == Depth::kTables &&
               block.size < kMostNoteBytes - note_bytes) {
      note_bytes += block.size;
      read_notes(block);
    } else if (head.kind == BlockKind::kLaneState && block.size >= sizeof(LaneState)) {
      states_[head.lane] = block;
    } else if (head.kind == BlockKind::kRecords && head.first < kLastPosition) {
      record_blocks_[head.lane].push_back(block);
    }
  }
  is_cut_ = is_cut_ || communicators_.size() < wanted;
}

void ProcessFile::read_notes(const Block& block) {
  const std::vector<char> bytes = read_array<char>(block.content, block.size);
  for (std::size_t offset = 0; offset + sizeof(Note) <= bytes.size();) {
    Note head;
    std::memcpy(&head, &bytes[offset], sizeof(head));
    offset += sizeof(head);
    if (head.kind == NoteKind::kNone || head.size > bytes.size() - offset) return;
    const std::string_view content(bytes.data() + offset, head.size);
    offset += (std::size_t{head.size} + 7) / 8 * 8;
    if (head.kind != NoteKind::kModule) {
      notes_[{head.kind, head.subject}] = content;
    } else if (content.size() >= sizeof(Module)) {
      LoadedModule& module = modules_.emplace_back();
      std::memcpy(&module.facts, content.data(), sizeof(Module));
      module.path = content.substr(sizeof(Module));
      module.is_recorder = head.subject == 1;
    }
  }
}

std::string_view ProcessFile::note(NoteKind kind, std::uint64_t subject) const {
  const auto found = notes_.find({kind, subject});
  return found == notes_.end() ? std::string_view() : found->second;
}

std::vector<TotalRow> ProcessFile::totals(std::size_t lane) {
  if (!states_.contains(lane)) return {};
  std::vector<TotalRow> rows = read_array<TotalRow>(states_[lane].content, kHashedTotals + kRestTotals);
  std::erase_if(rows, [](const TotalRow& row) {
    return (row.key.flags & kTotalUsed) == 0 || static_cast<std::size_t>(row.key.function) >= kFunctionCount;
  });
  return rows;
}

std::vector<Record> ProcessFile::awaited(std::size_t lane) {
  if (!states_.contains(lane)) return {};
  return read_array<Record>(states_[lane].content + offsetof(LaneState, awaited),
                            std::min<std::size_t>(lanes_[lane].awaited, kMaxAwaited));
}

std::uint64_t ProcessFile::read_records(std::size_t lane, const std::function<void(const Record&)>& visit) {
  const std::uint64_t position = std::min(lanes_[lane].position, kLastPosition);
  std::vector<Block>& blocks = record_blocks_[lane];
  std::erase_if(blocks, [&](const Block& block) { return block.first >= position; });
  std::ranges::sort(blocks, {}, &Block::first);
  if (blocks.empty()) {
    is_cut_ = is_cut_ || position > 0;
    return position;
  }
  std::uint64_t lost = blocks.front().first;
  for (std::size_t index = 0; index < blocks.size(); ++index)
    lost += read_range(lane, blocks[index], index + 1 < blocks.size() ? blocks[index + 1].first : position,
                       visit);
  return lost;
}

std::uint64_t ProcessFile::read_range(std::size_t lane, const Block& block, std::uint64_t end,
                                      const std::function<void(const Record&)>& visit) {
  const std::uint64_t capacity = block.size / sizeof(Record);
  const bool is_ring = !has(kKeepsEverything) || has(kOutOfRoom);
  if (!is_ring && end - block.first > capacity) {
    // The block that came next is missing.
    is_cut_ = true;
    end = block.first + capacity;
  }
  // The slot after a ring's newest record may be half overwritten.
  const bool may_wrap = is_ring && (!has(kKeepsEverything) || end - block.first > capacity);
  const auto oldest_intact = [&](std::uint64_t newest) {
    return may_wrap && newest >= block.first + capacity ? newest - capacity + 1 : block.first;
  };
  std::uint64_t visited = 0;
  for (std::uint64_t next = oldest_intact(end); next < end;) {
    const std::uint64_t slot = (next - block.first) % capacity;
    const std::uint64_t count = std::min({kRecordsAtOnce, capacity - slot, end - next});
    const std::vector<Record> records = read_array<Record>(block.content + slot * sizeof(Record), count);
    // A running process may have come round again meanwhile.
    const auto now = read_array<std::uint64_t>(offsetof(FileStart, lanes) + lane * sizeof(LaneHeader), 1);
    const std::uint64_t intact = oldest_intact(now.empty() ? end : std::min(now.front(), kLastPosition));
    for (std::uint64_t index = intact > next ? intact - next : 0; index < records.size(); ++index, ++visited)
      visit(records[index]);
    // Past the end of a cut file, only the start of the ring can still hold anything.
    next += records.size() < count ? capacity - slot : count;
  }
  return end - block.first - visited;
}

std::optional<Unwritten> as_unwritten(const fs::path& path) {
  if (path.extension() != kUnwrittenExtension) return std::nullopt;
  const std::string name = path.stem().string();
  const std::vector<std::string_view> parts = split(name, '.');
  if (parts.size() < 3) return std::nullopt;
  const auto error = parse_integer(parts.back());
  if (!error || *error < 0 || *error > 4095) return std::nullopt;
  return Unwritten{as_rank(parse_integer(parts[parts.size() - 2])), static_cast<int>(*error)};
}

}  // namespace paceline::trace::native
