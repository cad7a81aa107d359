#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>

#include "base/lists.h"
#include "base/table.h"
#include "base/units.h"
#include "support/benchmark.h"
#include "support/places.h"
#include "support/programs.h"
#include "trace/live/live.h"
#include "trace/simulation/looked_job.h"

// This measures `paceline diagnose` on the looks at a very large job, from its files to its JSON.
namespace paceline::bench {
namespace {

constexpr int kRanks = 16'384;
constexpr int kCulprit = 613;
constexpr double kMostSeconds = 2;
constexpr double kMostBytes = 500e6;
constexpr int kRuns = 3;

testing::PlayedThread with_callers(testing::PlayedThread thread, int python, int native) {
  for (int depth = 0; depth < python; ++depth)
    thread.python[0].push_back(
        fmt::format("call_{0} /env/lib/python3.12/site-packages/trainer/layer_{0}.py 80", depth));
  thread.native.resize(1);
  for (int depth = 0; depth < native; ++depth)
    thread.native[0].push_back(fmt::format("torch::{}::step_{} libtorch_cpu.so", thread.name, depth));
  return thread;
}

/// A rank of a PyTorch job, with 20 threads and 4 workers. Its 16 pipeline stages wait at different lines.
testing::PlayedRank rank_of_job(int rank) {
  const bool is_culprit = rank == kCulprit;
  testing::PlayedRank played{{with_callers(
      is_culprit ? testing::awaiting_loader() : testing::in_collective("recv", 40 + rank / 1024), 30, 60)}};
  for (int thread = 1; thread < 20; ++thread) {
    testing::PlayedThread other =
        thread < 4 ? testing::asleep_in("monitor", thread) : testing::PlayedThread();
    other.name = fmt::format("thread_{}", thread % 8);
    played.threads.push_back(with_callers(other, 0, 12));
  }
  for (int worker = 0; worker < 4; ++worker)
    played.helpers.push_back(with_callers(testing::loader_worker(is_culprit && worker == 2), 30, 60));
  return played;
}

/// In a process of its own, since a child's peak memory starts from its parent's.
void write_looks(int ranks, const fs::path& folder) {
  const pid_t child = fork();
  if (child == 0) {
    testing::LookedJob job{.ranks_on_node = 8};
    for (int rank = 0; rank < ranks; ++rank) job.ranks.push_back(rank_of_job(rank));
    job.write(folder);
    _exit(0);
  }
  wait_for(child);
}

bool measure(int ranks, Table& table) {
  const testing::TempDir folder;
  const testing::TempDir results;
  write_looks(ranks, folder.path());
  double seconds = 1e9;
  double reading = 1e9;
  double bytes = 0;
  for (int run = 0; run < kRuns; ++run) {
    double start = monotonic_seconds();
    for (const fs::path& file : folder_entries(folder.path())) read_file(file);
    reading = std::min(reading, monotonic_seconds() - start);
    const Descriptor output = open_to_write(results / "diagnosis.json");
    start = monotonic_seconds();
    rusage usage{};
    wait4(spawn({.arguments = {testing::paceline_program(), "diagnose", "--json", folder.path()},
                 .output = output.get()}),
          nullptr, 0, &usage);
    seconds = std::min(seconds, monotonic_seconds() - start);
    bytes = std::max(bytes, static_cast<double>(usage.ru_maxrss) * 1024);
  }
  const Value diagnosis = testing::read_json(results / "diagnosis.json");
  const bool is_right = integers_of(diagnosis["findings"][0]["ranks"]) == std::vector{kCulprit};
  table.add_row({std::to_string(ranks),
                 format_number(static_cast<double>(trace::bytes_in(folder.path())) / 1e6),
                 format_number(seconds), format_number(bytes / 1e6), format_number(reading),
                 is_right ? "right" : "wrong"});
  return is_right && seconds <= kMostSeconds && bytes <= kMostBytes;
}

}  // namespace
}  // namespace paceline::bench

int main() {
  using namespace paceline;
  return testing::benchmark_status([] {
    Table table({">ranks", ">MB of looks", ">seconds", ">peak MB", ">only reading the files", "verdict"});
    const bool is_small_good = bench::measure(bench::kRanks / 8, table);
    const bool is_whole_good = bench::measure(bench::kRanks, table);
    fmt::print("Merging and judging stacks (target: {} s, {} MB)\n{}", bench::kMostSeconds,
               bench::kMostBytes / 1e6, table.to_text());
    return is_small_good && is_whole_good;
  });
}
