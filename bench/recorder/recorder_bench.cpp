// What tracing adds to an MPI_Allreduce on one rank, beside two bare time-stamp reads and beside EZTrace.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/errors.h"
#include "base/text.h"
#include "support/places.h"
#include "support/programs.h"
#include "trace/capture.h"
#include "trace/readers/load.h"

namespace paceline {
namespace {

constexpr std::uint64_t kCalls = 2'000'000;
constexpr int kRounds = 9;
constexpr int kWarmMebibytes = 400;
constexpr double kMostTimesTwoReads = 2;
constexpr double kMostShareOfEztrace = 0.25;

enum Tracer { kNone, kRing, kFull, kEztrace, kTracers };
constexpr std::array<const char*, kTracers> kNames = {"untraced", "Paceline, ring", "Paceline, --full",
                                                      "EZTrace"};

struct Times {
  std::vector<double> cpu;
  std::vector<double> wall;
};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void check_trace(const fs::path& folder, Tracer tracer) {
  const trace::EventTable table = trace::load(folder, {.timeline = false});
  const trace::Rank& rank = table.ranks.at(0);
  std::uint64_t calls = 0;
  for (const trace::Total& total : rank.totals) calls += total.calls;
  // MPI_Init and MPI_Finalize are operations too.
  if (calls != kCalls || (tracer == kFull && rank.operations.size() != kCalls + 2))
    throw RunError("the trace lacks calls");
}

/// A virtual machine may hand free memory back to its host, and then pays ten times the usual for the first
/// touch of each page. That would drown what is measured here, so every run, of every tracer, starts with
/// memory in hand.
void warm_memory(const fs::path& scratch) {
  const std::string mebibyte(kMebibyte, '\0');
  {
    const Descriptor file = open_to_write(scratch);
    for (int written = 0; written < kWarmMebibytes; ++written) write_all(file.get(), mebibyte, scratch);
  }
  fs::remove(scratch);
}

void measure(Tracer tracer, Times& times, std::vector<double>& reads) {
  const testing::TempDir folder;
  warm_memory(folder / "scratch");
  Environment environment = testing::open_mpi_environment();
  std::vector<std::string> command = {"mpirun.openmpi", "-n", "1"};
  if (tracer == kEztrace) command.insert(command.end(), {"eztrace", "-t", "openmpi"});
  command.insert(command.end(), {LOOP_PROGRAM, std::to_string(kCalls)});
  if (tracer == kRing || tracer == kFull) {
    trace::CaptureVariables capture = trace::capture_variables({.full = tracer == kFull}, folder.path());
    environment.merge(capture.variables);
    environment["LD_PRELOAD"] = capture.preload;
  }
  const testing::Ran ran = testing::run(command, environment, folder.path());
  const std::size_t start = ran.out.find("timed ");
  if (ran.status != 0 || start == std::string::npos)
    throw RunError(std::string(kNames[tracer]) + " failed: " + ran.err);
  const std::vector<std::string_view> words =
      split(split(std::string_view(ran.out).substr(start), '\n')[0], ' ');
  times.cpu.push_back(parse_number(words.at(1)).value());
  times.wall.push_back(parse_number(words.at(2)).value());
  reads.push_back(parse_number(words.at(3)).value());
  if (tracer == kRing || tracer == kFull) check_trace(folder.path(), tracer);
}

int run() {
  std::array<Times, kTracers> times;
  std::vector<double> reads;
  for (int round = 0; round < kRounds; ++round) {
    for (const Tracer tracer : {kNone, kRing, kFull, kEztrace}) measure(tracer, times[tracer], reads);
  }
  const auto added = [&](Tracer tracer) { return median(times[tracer].cpu) - median(times[kNone].cpu); };
  fmt::print(
      "Nanoseconds for one 8-byte MPI_Allreduce on one rank: medians of {} interleaved runs of {} calls\n",
      kRounds, kCalls);
  fmt::print("{:18} {:>8} {:>8} {:>10}\n", "", "wall", "CPU", "CPU added");
  for (const Tracer tracer : {kNone, kRing, kFull, kEztrace})
    fmt::print("{:18} {:8.1f} {:8.1f} {:10.1f}\n", kNames[tracer], median(times[tracer].wall),
               median(times[tracer].cpu), added(tracer));
  const double times_reads = added(kRing) / median(reads);
  const double share = added(kFull) / added(kEztrace);
  fmt::print("The ring adds {:.2f} times two bare time-stamp reads ({:.1f} ns); the target is at most {}.\n",
             times_reads, median(reads), kMostTimesTwoReads);
  fmt::print("--full adds {:.2f} of what EZTrace adds; the target is at most {}.\n", share,
             kMostShareOfEztrace);
  return times_reads <= kMostTimesTwoReads && share <= kMostShareOfEztrace ? kExitGood : kExitBadNews;
}

}  // namespace
}  // namespace paceline

int main() {
  try {
    return paceline::run();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return paceline::kExitCouldNotRun;
  }
}
