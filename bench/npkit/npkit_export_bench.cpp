// Times `paceline export` on a dump of two million NPKit records, as a user would run it.
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>

#include "base/errors.h"
#include "stats/random.h"
#include "support/places.h"
#include "support/programs.h"
#include "trace/support/npkit_dumps.h"

namespace paceline::testing {
namespace {

constexpr double kLeastRecordsPerSecond = 4e6;
constexpr double kMostMegabytes = 150;
constexpr int kRuns = 7;

/// Eight ranks with twelve blocks and two network channels each, in 200 all-reduces. Returns the records.
std::size_t write_dump(const fs::path& folder) {
  using namespace npkit_id;
  constexpr int kRanks = 8, kBuffers = 12, kChannels = 2, kCollectives = 200, kSteps = 22;
  constexpr std::int64_t kPeriod = 1'000'000, kStep = 20'000;
  stats::Random random(1);
  const auto jitter = [&] { return static_cast<std::int64_t>(random.below(2000)); };
  std::size_t bytes = 0;
  for (int rank = 0; rank < kRanks; ++rank) {
    write_npkit_clocks(folder, rank, "1410000");
    const std::int64_t clock = kSomeTime + (rank < kRanks / 2 ? 0 : 5'000'000);
    for (int file = 0; file < kBuffers + kChannels; ++file) {
      NpkitRecords records;
      for (std::int64_t start = 0; start < kCollectives * kPeriod; start += kPeriod) {
        const bool on_gpu = file < kBuffers;
        if (on_gpu) records.sync(clock + start, start).add(kAllReduceRing, start + jitter(), 64 << 20);
        for (std::int64_t time = start + kStep; time <= start + kSteps * kStep; time += kStep) {
          const auto extra = static_cast<std::uint32_t>(random.below(1 << 24));
          if (on_gpu) {
            records.add(kSend, time, 1 << 19).span(kWaitPeer, time + 100, time + 5000 + jitter(), 1 << 19);
            records.add(kSend + 1, time + 15'000 + jitter(), 1 << 19, extra % 8192);
          } else {
            records.span(kNetSend, clock + time, clock + time + 5000 + jitter(), 1 << 19, extra);
            records.span(kNetSend + 2, clock + time + 8000, clock + time + 15'000 + jitter(), 1 << 19, extra);
          }
        }
        if (on_gpu) records.add(kAllReduceRing + 1, start + (kSteps + 1) * kStep + jitter(), 64 << 20);
      }
      bytes += records.bytes.size();
      if (file < kBuffers)
        write_gpu_events(folder, rank, file, records);
      else
        write_cpu_events(folder, rank, file - kBuffers, records);
    }
  }
  return bytes / 16;
}

struct Cost {
  /// User and system.
  double cpu_seconds;
  double megabytes;
};

/// The median time and the highest memory use.
Cost measure(const std::vector<std::string>& command, const fs::path& output) {
  const Descriptor nowhere = open_to_write("/dev/null");
  const auto seconds = [](timeval time) {
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
  };
  std::vector<double> times;
  double megabytes = 0;
  for (int round = 0; round < kRuns; ++round) {
    fs::remove(output);
    int status = 0;
    rusage usage{};
    wait4(spawn({.arguments = command, .output = nowhere.get(), .errors = nowhere.get()}), &status, 0,
          &usage);
    if (status != 0) throw RunError(command.front() + " failed");
    times.push_back(seconds(usage.ru_utime) + seconds(usage.ru_stime));
    megabytes = std::max(megabytes, static_cast<double>(usage.ru_maxrss) * 1024 / 1e6);
  }
  std::ranges::sort(times);
  return {times[kRuns / 2], megabytes};
}

bool meets_targets() {
  const TempDir dump;
  const TempDir out;
  const auto records = static_cast<double>(write_dump(dump.path()));
  const auto report = [&](const char* what, const fs::path& output, const std::vector<std::string>& command) {
    const Cost cost = measure(command, output);
    fmt::print(
        "{:<42}{:6.3f} CPU s {:6.1f} million records a CPU second {:5.0f} MB of memory {:5.0f} MB written\n",
        what, cost.cpu_seconds, records / cost.cpu_seconds / 1e6, cost.megabytes,
        static_cast<double>(fs::file_size(output)) / 1e6);
    return cost;
  };
  fmt::print("{:.0f} records, the median of {} runs\n", records, kRuns);
  const Cost perfetto = report("to Perfetto", out / "a.pftrace",
                               {paceline_program(), "export", dump.path(), "-o", out / "a.pftrace"});
  report("to Chrome JSON", out / "a.json", {paceline_program(), "export", dump.path(), "-o", out / "a.json"});
  report("baseline: only copying the Perfetto file", out / "copy",
         {"dd", "bs=256K", "if=" + (out / "a.pftrace").string(), "of=" + (out / "copy").string()});
  const bool met =
      records / perfetto.cpu_seconds >= kLeastRecordsPerSecond && perfetto.megabytes < kMostMegabytes;
  fmt::print("target for Perfetto, {:.0f} million a CPU second in under {:.0f} MB: {}\n",
             kLeastRecordsPerSecond / 1e6, kMostMegabytes, met ? "met" : "MISSED");
  return met;
}

}  // namespace
}  // namespace paceline::testing

int main() {
  try {
    return paceline::testing::meets_targets() ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
