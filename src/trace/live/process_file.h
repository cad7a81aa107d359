#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "recorder/layout.h"
#include "trace/nanoseconds.h"
#include "trace/table.h"

// This header reads one process's trace file, its clock and whether the process lives.
namespace paceline::trace::native {

/// LoadedModule is a program or library that a traced process had loaded.
struct LoadedModule {
  recorder::Module facts;
  std::string path;
  bool is_recorder = false;
};

/// ProcessFile is one process's file, but for its records. It may be cut, damaged or still being written.
class ProcessFile {
 public:
  enum class Depth {
    /// The header, the lanes' headers and the communicators.
    kFront,
    kTables,
  };

  /// Throws InputError when the file has no sound header.
  ProcessFile(const fs::path& path, Depth depth);

  const fs::path& path() const { return path_; }
  const recorder::Header& header() const { return header_; }
  bool has(recorder::HeaderFlag flag) const { return (header_.flags & flag) != 0; }
  const std::vector<recorder::LaneHeader>& lanes() const { return lanes_; }
  /// Communicator number n is at index n - 1.
  const std::vector<recorder::CommunicatorEntry>& communicators() const { return communicators_; }
  const std::vector<LoadedModule>& modules() const { return modules_; }

  /// Empty when there is no such note.
  std::string_view note(recorder::NoteKind kind, std::uint64_t subject) const;

  std::vector<recorder::TotalRow> totals(std::size_t lane);
  std::vector<recorder::Record> awaited(std::size_t lane);

  /// Visits the lane's records from the oldest that is left, and returns how many the ring has lost.
  std::uint64_t read_records(std::size_t lane, const std::function<void(const recorder::Record&)>& visit);

  /// Something that the header promises is not there.
  bool is_cut() const { return is_cut_; }
  void close() { file_.close(); }

 private:
  struct Block {
    std::uint64_t content = 0;
    std::uint64_t size = 0;
    std::uint64_t first = 0;
  };

  template <typename T>
  std::vector<T> read_array(std::uint64_t offset, std::uint64_t count);
  void read_blocks(Depth depth);
  void read_notes(const Block& block);
  std::uint64_t read_range(std::size_t lane, const Block& block, std::uint64_t end,
                           const std::function<void(const recorder::Record&)>& visit);

  fs::path path_;
  Descriptor file_;
  std::uint64_t file_size_ = 0;
  bool is_cut_ = false;
  recorder::Header header_{};
  std::vector<recorder::LaneHeader> lanes_;
  std::vector<recorder::CommunicatorEntry> communicators_;
  std::map<std::pair<recorder::NoteKind, std::uint64_t>, std::string> notes_;
  std::vector<LoadedModule> modules_;
  std::map<std::size_t, Block> states_;
  std::map<std::size_t, std::vector<Block>> record_blocks_;
};

template <std::size_t kSize>
std::string text_of(const char (&field)[kSize]) {
  const std::string_view text(field, kSize);
  return std::string(text.substr(0, text.find('\0')));
}

inline const recorder::Anchor& last_heartbeat(const recorder::Header& header) {
  return header.heartbeat[header.heartbeats % 2];
}

/// Unwritten is the empty file of a process that found no room.
struct Unwritten {
  std::optional<int> rank;
  int error = 0;
};
std::optional<Unwritten> as_unwritten(const fs::path& path);

/// Clock turns a process's ticks into time since 1970.
class Clock {
 public:
  /// The rate comes from the monotonic clock, so that setting the date during a job bends nothing.
  Clock(const recorder::Anchor& first, const recorder::Anchor& last, bool counter_ticks);

  /// kNoTime for ticks that make no sense.
  Nanoseconds time(std::uint64_t ticks) const;
  Nanoseconds duration(std::uint64_t ticks) const;
  double nanoseconds_per_tick() const { return rate_; }

 private:
  recorder::Anchor first_;
  double rate_ = 1;
};

/// Makes a clock for each file. Processes that read the same counter get the very same clock.
std::vector<Clock> make_clocks(std::span<const ProcessFile> files);

/// NVIDIA's GPUs count nanoseconds, and AMD's count at a rate of their own. Nothing when too little has been
/// seen to tell.
std::optional<double> nanoseconds_per_device_tick(const recorder::CommunicatorEntry& entry,
                                                  const Clock& clock);

/// DeviceSpan is a kernel's span on the GPU's clock, and when the host heard of its end.
struct DeviceSpan {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  Nanoseconds heard = 0;
  /// The result, on the host's clock.
  Nanoseconds host_start = kNoTime;
  Nanoseconds host_end = kNoTime;
};

/// Keeps the GPU's own durations, and puts each span as late as it can be: the host never hears of an end
/// before it has happened, and the two clocks drift only slowly.
void place_on_host_clock(std::span<DeviceSpan*> spans, double nanoseconds_per_tick);

/// Whether the process lives, as far as this machine can tell. A stopped process is alive.
bool is_alive(const recorder::Header& header);

/// `newest_heartbeat` is that of the whole job, on the realtime clock.
Ending ending_of(const recorder::Header& header, const Clock& clock, std::int64_t newest_heartbeat);

BesideWork beside_work(const recorder::Header& header);

/// The header alone, unchecked but for its magic number. Nothing while it has not been written.
std::optional<recorder::Header> peek_header(const fs::path& path);

/// A boot id tells machines apart, since containers have host names of their own. Empty when unknown.
const std::string& own_boot_id();

}  // namespace paceline::trace::native
