#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <queue>

#include "trace/readers/npkit/dump.h"

namespace paceline::trace::npkit {
namespace {

/// Argument says where each argument lies among a span's values.
enum Argument : std::uint8_t { kSequence, kSize, kRsvd, kBandwidth, kArgumentCount };

constexpr std::size_t kLanesInChannel = 1000;

/// GpuClock ties a GPU's ticks to the host's clock, through the pair of records that each kernel writes
/// first.
class GpuClock {
 public:
  GpuClock(const Clocks& clocks, Nanoseconds start)
      : clocks_(clocks), tick_(1e6 / *clocks.gpu_kilohertz), host_time_(start) {}

  /// False when a time has been given out before any record of the host's clock.
  bool always_synchronised() const { return !guessed_; }
  bool synchronised() const { return synchronised_; }

  void set_host_time(const Record& record) {
    host_time_ = clocks_.cpu_time(record.timestamp);
    has_origin_ = false;
    synchronised_ = true;
  }

  void set_origin_once(const Record& record) {
    if (!has_origin_) origin_ = record.timestamp;
    has_origin_ = true;
  }

  Nanoseconds time_of(const Record& record) {
    set_origin_once(record);
    guessed_ |= !synchronised_;
    // Signed, because a kernel may date an entry before its own synchronisation.
    const double elapsed = static_cast<double>(static_cast<std::int64_t>(record.timestamp - origin_)) * tick_;
    if (host_time_ == kNoTime || std::abs(elapsed) > kLongestKernel) return kNoTime;
    const Nanoseconds time = host_time_ + static_cast<Nanoseconds>(elapsed + (elapsed < 0 ? -0.5 : 0.5));
    return time >= 0 && time <= kLatestTime ? time : kNoTime;
  }

 private:
  /// Eleven days: anything later is damage.
  static constexpr double kLongestKernel = 1e15;

  const Clocks& clocks_;
  double tick_;
  Nanoseconds host_time_;
  std::uint64_t origin_ = 0;
  bool has_origin_ = false;
  bool synchronised_ = false;
  bool guessed_ = false;
};

/// Lanes holds the tracks of one channel. A transfer takes the lowest lane that is free.
class Lanes {
 public:
  Lanes(int channel, Rank& rank) : channel_(channel), rank_(rank) {}

  std::size_t take() {
    if (!free_.empty()) {
      const std::size_t lane = free_.top();
      free_.pop();
      return lane;
    }
    if (tracks_.size() < kLanesInChannel) {
      const auto id = static_cast<std::int64_t>((channel_ + 1) * kLanesInChannel + tracks_.size());
      tracks_.push_back(&rank_.tracks.emplace_back(
          Track{.kind = TrackKind::kProxyLane,
                .id = id,
                .name = fmt::format("proxy channel {} lane {}", channel_, tracks_.size())}));
    }
    return tracks_.size() - 1;
  }

  /// The last lane is shared by all that find no other.
  void release(std::size_t lane) {
    if (lane + 1 < kLanesInChannel) free_.push(lane);
  }

  Track& operator[](std::size_t lane) { return *tracks_[lane]; }

 private:
  int channel_;
  Rank& rank_;
  std::vector<Track*> tracks_;
  std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> free_;
};

std::size_t records_in(const fs::path& path) { return size_or_zero(path) / sizeof(Record); }

}  // namespace

SpanTypeId SpanReader::type_of(Side side, std::uint8_t id, Shape shape) {
  std::optional<SpanTypeId>& known =
      types_[static_cast<std::size_t>(side)][id][static_cast<std::size_t>(shape)];
  if (known) return *known;
  Names& names = table_.names;
  const Event& event = events_[id];
  SpanType type{.name = names.intern(event.role == Role::kUnknown ? fmt::format("unknown event 0x{:02X}", id)
                                                                  : event.name),
                .category = names.intern(side == Side::kGpu ? "GPU" : "CPU"),
                .keys = {{names.intern("seq")},
                         {names.intern("size")},
                         {names.intern(side == Side::kGpu ? "rsvd" : "slot")}}};
  if (shape != Shape::kOpen) type.keys.push_back({names.intern("bw (GB/s)"), ArgumentType::kReal});
  if (shape == Shape::kResized) type.keys.push_back({names.intern("size_0")});
  return known.emplace(table_.span_type_id(type));
}

std::size_t SpanReader::open(Side side, const Record& record, Nanoseconds time, std::int64_t sequence,
                             Track& track) {
  // The last value is room for the bandwidth.
  track.add(type_of(side, record.id(), Shape::kOpen), time, kNoTime,
            {sequence, record.size(), record.rsvd(), 0});
  ++faults_.open_spans;
  return track.spans.size() - 1;
}

bool SpanReader::close(Side side, const Record& record, Nanoseconds time, Track& track, std::size_t place) {
  Span& span = track.spans[place];
  if (time < span.begin) {
    ++faults_.impossible_times;
    return false;
  }
  --faults_.open_spans;
  span.end = time;
  std::int64_t* values = &track.values[span.first_value];
  const std::int64_t size_at_entry = std::exchange(values[kSize], record.size());
  values[kRsvd] = record.rsvd();
  const Nanoseconds duration = std::max<Nanoseconds>(time - span.begin, 1);
  values[kBandwidth] = std::bit_cast<std::int64_t>(record.size() / static_cast<double>(duration));
  const bool resized = size_at_entry != record.size();
  span.type = type_of(side, events_[record.id()].entry, resized ? Shape::kResized : Shape::kClosed);
  if (!resized) return true;
  if (span.first_value + kArgumentCount != track.values.size()) {
    const std::array<std::int64_t, kArgumentCount> moved{values[0], values[1], values[2], values[3]};
    span.first_value = static_cast<std::uint32_t>(track.values.size());
    track.values.insert(track.values.end(), moved.begin(), moved.end());
  }
  track.values.push_back(size_at_entry);
  return true;
}

void SpanReader::add_instant(Side side, const Record& record, Nanoseconds time, std::int64_t sequence,
                             Track& track) {
  if (events_[record.id()].role == Role::kUnknown) {
    faults_.unknown_ids.insert(record.id());
    ++faults_.unknown_records;
  }
  // No build writes the id 0, and a file of zeros should not become a flood of instants.
  if (record.id() == 0) return;
  track.add(type_of(side, record.id(), Shape::kOpen), time, time, {sequence, record.size(), record.rsvd()});
}

std::vector<CollectivePart> SpanReader::read_gpu_file(const fs::path& path, int buffer, const Clocks& clocks,
                                                      Rank& rank) {
  std::vector<CollectivePart> parts;
  const std::size_t expected = records_in(path);
  if (expected == 0 || !clocks.gpu_kilohertz) return parts;
  Track& track = rank.tracks.emplace_back(
      Track{.kind = TrackKind::kChannel, .id = buffer + 1, .name = fmt::format("GPU buffer {}", buffer)});
  track.spans.reserve(std::min(expected, kGpuBufferRecords) / 2);
  track.values.reserve(track.spans.capacity() * kArgumentCount);

  GpuClock clock(clocks, start_);
  std::array<std::int64_t, kEventIds> sequences{};
  std::array<std::vector<std::size_t>, kEventIds> open_by_id;
  const auto take = [&](const Record& record) {
    const Event& event = events_[record.id()];
    if (event.role == Role::kSyncCpu) return clock.set_host_time(record);
    if (event.role == Role::kSyncGpu) return clock.set_origin_once(record);
    const Nanoseconds time = clock.time_of(record);
    if (time == kNoTime) {
      ++faults_.impossible_times;
    } else if (event.role == Role::kEntry) {
      open_by_id[record.id()].push_back(open(Side::kGpu, record, time, sequences[record.id()]++, track));
    } else if (event.role != Role::kExit) {
      add_instant(Side::kGpu, record, time, sequences[record.id()]++, track);
    } else if (std::vector<std::size_t>& entries = open_by_id[event.entry]; entries.empty()) {
      ++faults_.exits_without_entry;
    } else {
      const bool closed = close(Side::kGpu, record, time, track, entries.back());
      if (closed && events_[event.entry].collective && clock.synchronised()) {
        parts.push_back({&track, entries.back(), *events_[event.entry].collective, record.size()});
      }
      entries.pop_back();
    }
  };
  read_records(path, table_, [&](std::span<const Record> records) { std::ranges::for_each(records, take); });

  if (!clock.always_synchronised()) ++faults_.files_without_sync;
  if (expected == kGpuBufferRecords) {
    ++faults_.full_buffers;
    rank.cut_short = true;
  }
  return parts;
}

void SpanReader::read_cpu_file(const fs::path& path, int channel, const Clocks& clocks, Rank& rank) {
  struct OpenSpan {
    std::size_t lane;
    std::size_t place;
  };
  Lanes lanes(channel, rank);
  std::array<std::int64_t, kEventIds> sequences{};
  // By slot and id, since MSCCL++ puts everything in slot 0.
  std::multimap<std::pair<std::uint32_t, std::uint8_t>, OpenSpan> open_spans;
  const auto take = [&](const Record& record) {
    const Event& event = events_[record.id()];
    const Nanoseconds time = clocks.cpu_time(record.timestamp);
    if (time == kNoTime) {
      ++faults_.impossible_times;
    } else if (event.role == Role::kEntry) {
      const std::size_t lane = lanes.take();
      const std::size_t place = open(Side::kCpu, record, time, sequences[record.id()]++, lanes[lane]);
      open_spans.insert({{record.rsvd(), record.id()}, {lane, place}});
    } else if (event.role != Role::kExit) {
      const std::size_t lane = lanes.take();
      add_instant(Side::kCpu, record, time, sequences[record.id()]++, lanes[lane]);
      lanes.release(lane);
    } else {
      const std::pair key{record.rsvd(), event.entry};
      auto latest = open_spans.upper_bound(key);
      if (latest == open_spans.begin() || (--latest)->first != key) {
        ++faults_.exits_without_entry;
        return;
      }
      const auto [lane, place] = latest->second;
      if (close(Side::kCpu, record, time, lanes[lane], place)) lanes.release(lane);
      open_spans.erase(latest);
    }
  };
  read_records(path, table_, [&](std::span<const Record> records) { std::ranges::for_each(records, take); });
  if (records_in(path) == kCpuBufferRecords) ++faults_.full_buffers;
}

}  // namespace paceline::trace::npkit
