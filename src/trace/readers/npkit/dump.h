#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "trace/operation.h"
#include "trace/table.h"

// This header has an NPKit dump's files, what the ids in their records mean, and the pairing of those into
// spans.
namespace paceline::trace::npkit {

/// Record is one event as NPKit writes it.
struct Record {
  /// From the lowest byte: the event's id, four bytes of size, and three that NPKit calls `rsvd`.
  std::uint64_t bits;
  std::uint64_t timestamp;

  std::uint8_t id() const { return static_cast<std::uint8_t>(bits); }
  std::uint32_t size() const { return static_cast<std::uint32_t>(bits >> 8); }
  /// In a CPU file, the slot that pairs an entry with its exit.
  std::uint32_t rsvd() const { return static_cast<std::uint32_t>(bits >> 40); }
};

/// NPKit stops recording, without a word, when a buffer holds this many.
inline constexpr std::size_t kGpuBufferRecords = 1 << 16;
inline constexpr std::size_t kCpuBufferRecords = 1 << 21;

/// Clocks holds the rates of one rank's CPU and GPU clocks.
struct Clocks {
  /// A CPU tick is `cpu_numerator / cpu_denominator` seconds.
  std::uint64_t cpu_numerator = 1;
  std::uint64_t cpu_denominator = kSecond;
  std::optional<double> gpu_kilohertz;
  /// Only RCCL writes the GPU's rate with decimals.
  bool gpu_rate_has_decimals = false;

  /// kNoTime beyond the table's range.
  Nanoseconds cpu_time(std::uint64_t ticks) const;
};

/// RankFiles is one rank's part of a dump.
struct RankFiles {
  /// By buffer or channel. A clock's one file is number 0.
  using Files = std::map<int, fs::path>;
  Files gpu;
  Files cpu;
  Files gpu_rate;
  Files cpu_numerator;
  Files cpu_denominator;
  Clocks clocks;
};

/// By rank.
using Dump = std::map<int, RankFiles>;

/// NPKit's files have no header, so their names are all that tells them apart.
bool has_dump_name(const fs::path& path);

/// Sorts the files by rank, reads the clocks, and warns of what is missing.
Dump open_dump(const std::vector<fs::path>& files, EventTable& table);

/// Hands over the file's whole records, a batch at a time. Warns when it is cut or cannot be read.
void read_records(const fs::path& path, EventTable& table,
                  const std::function<void(std::span<const Record>)>& take);

/// Role says what a record does to the timeline.
enum class Role : std::uint8_t { kUnknown, kEntry, kExit, kSyncCpu, kSyncGpu, kInstant };

/// Event is the meaning of one id.
struct Event {
  Role role = Role::kUnknown;
  /// The whole macro name, such as NPKIT_EVENT_SEND_ENTRY.
  std::string name;
  /// Of an exit: the id of its entry.
  std::uint8_t entry = 0;
  /// Recorded by the proxy thread, and so never found in a GPU file.
  bool on_cpu = false;
  /// Of an entry whose span covers a whole collective.
  std::optional<OperationKind> collective;
};

inline constexpr std::size_t kEventIds = 256;

/// What each id means in one build of NPKit.
using Events = std::array<Event, kEventIds>;

/// Flavour is one library's numbering of the events.
struct Flavour {
  /// "rccl"
  std::string name;
  /// "RCCL of late 2024"
  std::string library;
  Events events;
};

/// From data/npkit_events.yaml.
const std::vector<Flavour>& built_in_flavours();

/// From the text of an npkit_event.h, or of a table with a name and an id on each line. Throws InputError,
/// naming `file`, when it defines no event, gives one a value that is no id, or gives two the same.
Events parse_event_header(std::string_view text, const std::string& file);

/// Faults holds what was wrong with the records, over a whole dump.
struct Faults {
  std::set<int> unknown_ids;
  std::int64_t unknown_records = 0;
  std::int64_t open_spans = 0;
  std::int64_t exits_without_entry = 0;
  std::int64_t impossible_times = 0;
  std::int64_t files_without_sync = 0;
  std::int64_t full_buffers = 0;
};

/// CollectivePart is one block's part in a collective, whose span is on one of the rank's tracks.
struct CollectivePart {
  Track* track;
  std::size_t span;
  OperationKind kind;
  std::uint32_t bytes;
};

/// SpanReader pairs the entries and exits of a dump's files into spans, on tracks that are numbered as
/// NPKit's own converter numbers its threads.
class SpanReader {
 public:
  /// GPU files that are not tied to the host's clock are placed at `start`.
  SpanReader(const Events& events, Nanoseconds start, EventTable& table)
      : events_(events), start_(start), table_(table) {}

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
