#pragma once

#include <cstdint>
#include <string>

#include "base/files.h"

namespace paceline::testing {

/// Ids of NPKit's patch for NCCL.
namespace npkit_id {
inline constexpr int kAllReduceRing = 0x01;
inline constexpr int kSend = 0x1F;
inline constexpr int kWaitPeer = 0x23;
inline constexpr int kNetSend = 0x2F;
inline constexpr int kSyncGpu = 0x33;
inline constexpr int kSyncCpu = 0x34;
}  // namespace npkit_id

inline constexpr std::int64_t kSomeTime = 1'700'000'000'000'000'000;

/// The bytes of one event file.
struct NpkitRecords {
  std::string bytes;

  NpkitRecords& add(int id, std::int64_t timestamp, std::uint32_t size = 0, std::uint32_t rsvd = 0);
  /// An entry, and an exit with the next id.
  NpkitRecords& span(int id, std::int64_t begin, std::int64_t end, std::uint32_t size = 0,
                     std::uint32_t rsvd = 0);
  NpkitRecords& sync(std::int64_t cpu, std::int64_t gpu);
};

/// By default both clocks tick once a nanosecond.
void write_npkit_clocks(const fs::path& folder, int rank, const std::string& gpu_kilohertz = "1000000");
void write_gpu_events(const fs::path& folder, int rank, int buffer, const NpkitRecords& records);
void write_cpu_events(const fs::path& folder, int rank, int channel, const NpkitRecords& records);

}  // namespace paceline::testing
