#include "trace/support/npkit_dumps.h"

#include <fmt/core.h>

namespace paceline::testing {

NpkitRecords& NpkitRecords::add(int id, std::int64_t timestamp, std::uint32_t size, std::uint32_t rsvd) {
  const auto append = [&](std::uint64_t number, int width) {
    for (int place = 0; place < width; ++place) bytes += static_cast<char>(number >> (8 * place));
  };
  append(static_cast<std::uint64_t>(id), 1);
  append(size, 4);
  append(rsvd, 3);
  append(static_cast<std::uint64_t>(timestamp), 8);
  return *this;
}

NpkitRecords& NpkitRecords::span(int id, std::int64_t begin, std::int64_t end, std::uint32_t size,
                                 std::uint32_t rsvd) {
  return add(id, begin, size, rsvd).add(id + 1, end, size, rsvd);
}

NpkitRecords& NpkitRecords::sync(std::int64_t cpu, std::int64_t gpu) {
  return add(npkit_id::kSyncCpu, cpu).add(npkit_id::kSyncGpu, gpu);
}

void write_npkit_clocks(const fs::path& folder, int rank, const std::string& gpu_kilohertz) {
  write_file_atomically(folder / fmt::format("gpu_clock_rate_rank_{}", rank), gpu_kilohertz);
  write_file_atomically(folder / fmt::format("cpu_clock_period_num_rank_{}", rank), "1");
  write_file_atomically(folder / fmt::format("cpu_clock_period_den_rank_{}", rank), "1000000000");
}

void write_gpu_events(const fs::path& folder, int rank, int buffer, const NpkitRecords& records) {
  write_file_atomically(folder / fmt::format("gpu_events_rank_{}_buf_{}", rank, buffer), records.bytes);
}

void write_cpu_events(const fs::path& folder, int rank, int channel, const NpkitRecords& records) {
  write_file_atomically(folder / fmt::format("cpu_events_rank_{}_channel_{}", rank, channel), records.bytes);
}

}  // namespace paceline::testing
