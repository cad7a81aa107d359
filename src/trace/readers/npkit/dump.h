#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/files.h"
#include "trace/table.h"

// The files of an NPKit dump, and the clocks and records in them.
namespace paceline::trace::npkit {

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

struct RankFiles {
  /// By buffer, and by channel.
  std::map<int, fs::path> gpu;
  std::map<int, fs::path> cpu;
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

}  // namespace paceline::trace::npkit
