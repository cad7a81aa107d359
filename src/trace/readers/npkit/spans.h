#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>

#include "trace/readers/npkit/dump.h"
#include "trace/readers/npkit/events.h"
#include "trace/table.h"

namespace paceline::trace::npkit {

/// What was wrong with the records, over a whole dump.
struct Faults {
  std::set<int> unknown_ids;
  std::int64_t unknown_records = 0;
  std::int64_t open_spans = 0;
  std::int64_t exits_without_entry = 0;
  std::int64_t impossible_times = 0;
  std::int64_t files_without_sync = 0;
  std::int64_t full_buffers = 0;
};

/// One block's part in a collective, whose span is on one of the rank's tracks.
struct CollectivePart {
  Track* track;
  std::size_t span;
  std::uint8_t event;
  std::uint32_t bytes;
};

/// Pairs the entries and exits of a dump's files into spans, on tracks that are numbered as NPKit's own
/// converter numbers its threads.
class SpanReader {
 public:
  /// GPU files that are not tied to the host's clock are placed at `start`.
  SpanReader(const Events& events, Nanoseconds start, EventTable& table);

  /// Returns the parts of collectives, in the order in which they ended.
  std::vector<CollectivePart> read_gpu_file(const fs::path& path, int buffer, const Clocks& clocks,
                                            Rank& rank);
  void read_cpu_file(const fs::path& path, int channel, const Clocks& clocks, Rank& rank);

  const Faults& faults() const { return faults_; }

 private:
  enum class Side : std::uint8_t { kGpu, kCpu };
  /// A span that has not ended has fewer arguments, and one whose size changed on the way has more.
  enum class Shape : std::uint8_t { kOpen, kClosed, kResized };

  SpanTypeId type_of(Side side, std::uint8_t id, Shape shape);
  /// Returns the span's place in the track.
  std::size_t open(Side side, const Record& record, Nanoseconds time, std::int64_t sequence, Track& track);
  /// False when the exit is dated before the entry, which leaves the span open.
  bool close(Side side, const Record& record, Nanoseconds time, Track& track, std::size_t place);
  void add_instant(Side side, const Record& record, Nanoseconds time, std::int64_t sequence, Track& track);

  const Events& events_;
  Nanoseconds start_;
  EventTable& table_;
  Faults faults_;
  /// By side, id and shape.
  std::array<std::array<std::array<std::optional<SpanTypeId>, 3>, kEventIds>, 2> types_;
};

}  // namespace paceline::trace::npkit
