#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/errors.h"
#include "base/table.h"
#include "base/units.h"
#include "support/places.h"
#include "support/programs.h"
#include "trace/analysis/diagnose.h"
#include "trace/simulation/training.h"
#include "trace_files.h"

namespace paceline::bench {
namespace {

constexpr int kStepsForTenMillion = 752;
constexpr double kMostSeconds = 5;
constexpr double kMostBytes = 1e9;
/// Linear growth, with room for the caches that a tenth of the events still fit in.
constexpr double kMostGrowth = 13;
constexpr int kRuns = 3;
constexpr int kCases = 1000;

struct Cost {
  std::int64_t events = 0;
  double seconds = 1e9;
  double cpu_seconds = 1e9;
  double bytes = 0;
  double reading_seconds = 1e9;
  std::string error;
};

/// In a process of its own, since a child's peak memory starts from its parent's.
void write_job(const testing::Training& training, const fs::path& folder) {
  const pid_t child = fork();
  if (child == 0) {
    write_trace_files(testing::simulate(training), folder);
    _exit(0);
  }
  if (child < 0 || !wait_for(child).ok()) throw RunError("the trace could not be written");
}

double seconds_to_read(const fs::path& folder) {
  const double start = monotonic_seconds();
  std::string buffer(kMebibyte, '\0');
  for (const auto& entry : fs::directory_iterator(folder)) {
    const Descriptor file = open_to_read(entry.path());
    while (read_some(file.get(), buffer.data(), buffer.size(), entry.path()) > 0) {
    }
  }
  return monotonic_seconds() - start;
}

double seconds_of(const timeval& time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
}

/// The best of a few runs of the whole command, from files in the page cache.
Cost measure(int steps) {
  const testing::Training training{.steps = steps, .fault = FindingKind::kStraggler, .culprits = {613}};
  const testing::TempDir folder;
  const testing::TempDir results;
  write_job(training, folder.path());
  Cost cost;
  for (int run = 0; run < kRuns; ++run) {
    cost.reading_seconds = std::min(cost.reading_seconds, seconds_to_read(folder.path()));
    const Descriptor output = open_to_write(results / "diagnosis.json");
    const double start = monotonic_seconds();
    const pid_t child =
        spawn({.arguments = {testing::paceline_program(), "diagnose", "--json", folder.path()},
               .output = output.get()});
    rusage usage{};
    wait4(child, nullptr, 0, &usage);
    cost.seconds = std::min(cost.seconds, monotonic_seconds() - start);
    cost.cpu_seconds = std::min(cost.cpu_seconds, seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime));
    cost.bytes = std::max(cost.bytes, static_cast<double>(usage.ru_maxrss) * 1024);
  }
  const Value diagnosis = testing::read_json(results / "diagnosis.json");
  for (const Value& row : diagnosis["operations"].items()) cost.events += row["calls"].integer();
  cost.error = testing::error_in(read_findings(Field(diagnosis, "diagnosis").at("findings")), training);
  return cost;
}

bool is_fast_enough() {
  const Cost tenth = measure(kStepsForTenMillion / 10);
  const Cost whole = measure(kStepsForTenMillion);
  Table table({">events", ">seconds", ">CPU seconds", ">peak MB", ">only reading the files", "verdict"});
  for (const Cost& cost : {tenth, whole}) {
    table.add_row({std::to_string(cost.events), format_number(cost.seconds), format_number(cost.cpu_seconds),
                   format_number(cost.bytes / 1e6), format_number(cost.reading_seconds),
                   cost.error.empty() ? "right" : cost.error});
  }
  const double growth = std::max(whole.cpu_seconds / tenth.cpu_seconds, whole.bytes / tenth.bytes);
  fmt::print("paceline diagnose on 1,024 ranks with one straggler (target: {} s, {} MB)\n{}", kMostSeconds,
             kMostBytes / 1e6, table.to_text());
  fmt::print("Ten times the events cost {} times as much (target: {}).\n\n", format_number(growth),
             kMostGrowth);
  return whole.events >= 10'000'000 && whole.seconds <= kMostSeconds && whole.bytes <= kMostBytes &&
         growth <= kMostGrowth && whole.error.empty() && tenth.error.empty();
}

bool is_exact_enough() {
  std::map<std::string, std::pair<int, int>> exact_and_all;
  int exact = 0;
  // Other seeds than the tests', on which the rules were shaped.
  for (std::uint64_t seed = 1'000'000; seed < 1'000'000 + kCases; ++seed) {
    const testing::Training training = testing::random_training(seed);
    trace::EventTable table = testing::simulate(training);
    const std::string error = testing::error_in(trace::diagnose(table).findings, training);
    if (!error.empty()) fmt::print("{}\n", error);
    auto& counts = exact_and_all[std::string(training.fault ? name_of(*training.fault) : "healthy")];
    counts.first += error.empty() ? 1 : 0;
    exact += error.empty() ? 1 : 0;
    ++counts.second;
  }
  Table table({"planted", ">exact", ">cases"});
  for (const auto& [fault, counts] : exact_and_all)
    table.add_row({fault, std::to_string(counts.first), std::to_string(counts.second)});
  fmt::print("Simulated jobs of 1,024 ranks with skewed clocks (target: 99% exact)\n{}", table.to_text());
  return 100 * exact >= 99 * kCases;
}

}  // namespace
}  // namespace paceline::bench

int main() {
  try {
    const bool fast = paceline::bench::is_fast_enough();
    return paceline::bench::is_exact_enough() && fast ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
