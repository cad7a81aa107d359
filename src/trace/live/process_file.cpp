#include "trace/live/process_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <tuple>

#include "base/errors.h"
#include "base/process_table.h"
#include "base/text.h"
#include "base/units.h"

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

/// A network file system may hold back a heartbeat for half a minute.
constexpr double kLongestSilence = 60e9;
/// How long a handler may take to end the process, and a dead process to be gone.
constexpr Nanoseconds kLastGasp = 2 * kSecond;

/// Nothing when it ran on another host, or in a container with process ids of its own.
std::optional<bool> is_running_here(const recorder::Header& header) {
  const std::string& boot_id = own_boot_id();
  std::error_code error;
  if (boot_id.empty() || text_of(header.boot_id) != boot_id ||
      fs::read_symlink("/proc/self/ns/pid", error) != "pid:[" + std::to_string(header.pid_namespace) + "]") {
    return std::nullopt;
  }
  const std::optional<ProcessUsage> usage = usage_of(header.pid);
  return usage && usage->start_time == header.start_time;
}

/// By the kernel, or by another process.
bool was_seen_to_die(const recorder::Header& header) {
  return (header.heartbeat_thread & recorder::kHeartbeatThreadDied) != 0 || header.witnessed_end != 0;
}

double silence(const recorder::Header& header, double until) {
  return until - static_cast<double>(last_heartbeat(header).realtime);
}

Nanoseconds witnessed_end(const recorder::Header& header, Nanoseconds last_beat) {
  if (header.witnessed_end <= 0 || last_beat == kNoTime || last_heartbeat(header).realtime < 0)
    return kNoTime;
  const Nanoseconds later = header.witnessed_end - last_heartbeat(header).realtime;
  // A large process takes long to be gone, and its heartbeat then says more.
  return later >= 0 && later < kLastGasp / 2 ? std::min(last_beat + later, kLatestTime) : kNoTime;
}

constexpr double kLongest = 1e18;

double difference(std::uint64_t later, std::uint64_t earlier) {
  return static_cast<double>(static_cast<std::int64_t>(later - earlier));
}

Nanoseconds shifted(Nanoseconds time, double by) {
  if (time < 0 || time > kLatestTime || !(std::abs(by) < kLongest)) return kNoTime;
  const Nanoseconds sum = time + std::llround(by);
  return sum < 0 || sum > kLatestTime ? kNoTime : sum;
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

BesideWork beside_work(const recorder::Header& header) {
  if (header.is_in_no_wait == 0) return BesideWork::kWaits;
  // One look in the last eight may have caught a waiting thread as it woke.
  return std::popcount(header.away_looks & 0xff) > 1 ? BesideWork::kGoesOn : BesideWork::kMayWait;
}

bool is_alive(const recorder::Header& header) {
  if (was_seen_to_die(header) || header.end.kind == End::kExec) return false;
  return is_running_here(header).value_or(header.end.kind == End::kNone &&
                                          silence(header, unix_seconds() * 1e9) < kLongestSilence);
}

Ending ending_of(const recorder::Header& header, const Clock& clock, std::int64_t newest_heartbeat) {
  Ending ending = {.last_alive = clock.time(last_heartbeat(header).ticks),
                   .heartbeat = recorder::kHeartbeatNanoseconds,
                   .on_a_message = (header.flags & recorder::kRefusedMessage) != 0};
  const recorder::Event& end = header.end;
  const Nanoseconds caught = header.caught.kind == End::kSignal ? clock.time(header.caught.ticks) : kNoTime;
  const bool was_just_caught = caught != kNoTime && caught + kLastGasp > ending.last_alive;
  const auto ended = [&](Fate fate, int code, Nanoseconds time) {
    ending.fate = fate;
    ending.code = code;
    ending.time = time;
    ending.last_alive = std::max(ending.last_alive, time);
    return ending;
  };

  if (end.kind == End::kAbort) return ended(Fate::kAborted, end.code, clock.time(end.ticks));
  if (is_alive(header)) return ended(Fate::kRunning, 0, kNoTime);
  if (end.kind == End::kExit) return ended(Fate::kExited, end.code, clock.time(end.ticks));
  if (end.kind == End::kSignal) {
    // A handler may print a stack trace first, and let other ranks end meanwhile.
    const bool is_repeat = was_just_caught && header.caught.code == end.code;
    return ended(Fate::kSignalled, end.code, is_repeat ? caught : clock.time(end.ticks));
  }
  if (end.kind == End::kExec) return ending;

  const bool is_gone = was_seen_to_die(header) ||
                       silence(header, static_cast<double>(newest_heartbeat)) > kLongestSilence ||
                       (header.heartbeat_thread == 0 && is_running_here(header).has_value());
  // What is left is a copy that was made while the process lived.
  if (!is_gone) return ending;
  if (was_just_caught) return ended(Fate::kSignalled, header.caught.code, caught);
  return ended(Fate::kVanished, 0, witnessed_end(header, ending.last_alive));
}

Clock::Clock(const Anchor& first, const Anchor& last, bool counter_ticks) : first_(first) {
  const double rate = difference(last.monotonic, first.monotonic) / difference(last.ticks, first.ticks);
  if (counter_ticks && rate > 1e-3 && rate < 1e4) rate_ = rate;
}

Nanoseconds Clock::time(std::uint64_t ticks) const {
  return ticks == 0 ? kNoTime : shifted(first_.realtime, difference(ticks, first_.ticks) * rate_);
}

Nanoseconds Clock::duration(std::uint64_t ticks) const {
  return std::max<Nanoseconds>(0, shifted(0, difference(ticks, 0) * rate_));
}

std::vector<Clock> make_clocks(std::span<const ProcessFile> files) {
  const auto machine = [](const ProcessFile& file) {
    return std::tuple(text_of(file.header().host), text_of(file.header().boot_id), file.has(kCounterTicks));
  };
  std::map<std::tuple<std::string, std::string, bool>, std::pair<Anchor, Anchor>> spans;
  for (const ProcessFile& file : files) {
    const Header& header = file.header();
    auto& [first, last] = spans.try_emplace(machine(file), header.first, header.first).first->second;
    if (header.first.ticks < first.ticks) first = header.first;
    if (last_heartbeat(header).ticks > last.ticks) last = last_heartbeat(header);
  }
  std::vector<Clock> clocks;
  for (const ProcessFile& file : files) {
    const Header& header = file.header();
    const auto& [first, last] = spans.at(machine(file));
    const Clock shared(first, last, file.has(kCounterTicks));
    // Copies of one virtual machine can share a name without sharing a counter.
    const auto fits = [&](const Anchor& anchor) {
      const double error = difference(anchor.ticks, first.ticks) * shared.nanoseconds_per_tick() -
                           difference(anchor.monotonic, first.monotonic);
      return std::abs(error) < kSecond && shared.time(anchor.ticks) != kNoTime;
    };
    const bool is_shared = fits(header.first) && fits(last_heartbeat(header));
    clocks.push_back(is_shared ? shared
                               : Clock(header.first, last_heartbeat(header), file.has(kCounterTicks)));
  }
  return clocks;
}

std::optional<double> nanoseconds_per_device_tick(const recorder::CommunicatorEntry& entry,
                                                  const Clock& clock) {
  // Only a count of nanoseconds since 1970 is this large.
  if (entry.device_first.device > 1'000'000'000'000'000'000U) return 1;
  const double host =
      difference(entry.device_latest.ticks, entry.device_first.ticks) * clock.nanoseconds_per_tick();
  const double measured = host / difference(entry.device_latest.device, entry.device_first.device);
  if (host < 10 * kMillisecond || measured < 0.01 || measured > 1e4) return std::nullopt;
  // The host hears of each end a little late, so a known rate is better than the one that was measured.
  for (const double known : {1.0, 10.0, 40.0}) {
    if (std::abs(measured / known - 1) < (host < kSecond ? 0.4 : 0.1)) return known;
  }
  return host < kSecond ? std::nullopt : std::optional(measured);
}

void place_on_host_clock(std::span<DeviceSpan*> spans, double nanoseconds_per_tick) {
  constexpr double kGreatestDrift = 1e-4;
  std::ranges::sort(spans, {}, &DeviceSpan::end);
  // How much earlier than it was heard of each span must have ended, going by its neighbours.
  std::vector<double> delays(spans.size());
  const auto tighten = [&](std::size_t at, std::size_t neighbour) {
    const double apart = difference(spans[at]->end, spans[neighbour]->end) * nanoseconds_per_tick;
    const double heard_apart = static_cast<double>(spans[at]->heard - spans[neighbour]->heard);
    delays[at] =
        std::max(delays[at], delays[neighbour] + heard_apart - apart - kGreatestDrift * std::abs(apart));
  };
  for (std::size_t at = 1; at < spans.size(); ++at) tighten(at, at - 1);
  for (std::size_t at = spans.size(); at-- > 1;) tighten(at - 1, at);
  for (std::size_t at = 0; at < spans.size(); ++at) {
    DeviceSpan& span = *spans[at];
    span.host_end = shifted(span.heard, -delays[at]);
    span.host_start = shifted(span.host_end, -difference(span.end, span.start) * nanoseconds_per_tick);
  }
}

const std::string& own_boot_id() {
  static const std::string boot_id(trim(read_system_file("/proc/sys/kernel/random/boot_id")));
  return boot_id;
}

std::optional<Header> peek_header(const fs::path& path) {
  Header header{};
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const bool is_whole = read(file.get(), &header, sizeof header) == sizeof header;
  return is_whole && std::memcmp(header.magic, kMagic, sizeof kMagic) == 0 ? std::optional(header)
                                                                           : std::nullopt;
}

}  // namespace paceline::trace::native
