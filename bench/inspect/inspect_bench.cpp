// The time of one sample beside py-spy's, and what sampling costs a job beside the same job unsampled.

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <list>
#include <thread>

#include "base/errors.h"
#include "base/json.h"
#include "base/units.h"
#include "inspect/support/target.h"
#include "stats/ratios.h"
#include "support/benchmark.h"
#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {
namespace {

using namespace inspect;

constexpr const char* kWaitingRank = R"(
import sys, threading, time
def call(depth, wait):
    return call(depth - 1, wait) if depth else wait()
for _ in range(3):
    threading.Thread(target=call, args=(5, threading.Event().wait), daemon=True).start()
call(30, lambda: (print("ready", flush=True), time.sleep(3600)))
)";

/// For each byte of input it works for about a quarter of a second, 30 calls deep, and prints the seconds.
constexpr const char* kPythonJob = R"(
import sys, time
def add(total, number):
    return total + number % 7
def call(depth):
    if depth:
        return call(depth - 1)
    total = 0
    for number in range(3_000_000):
        total = add(total, number)
while sys.stdin.buffer.read(1):
    start = time.perf_counter()
    call(30)
    print(time.perf_counter() - start, flush=True)
)";

/// The same without Python, so that each sample holds the thread.
int native_job() {
  for (char byte = 0; read_some(0, &byte, 1, "the input") == 1;) {
    const double start = monotonic_seconds();
    volatile std::uint64_t state = 1;
    for (int count = 0; count < 200'000'000; ++count) state = state * 6364136223846793005 + 1;
    write_all(1, fmt::format("{}\n", monotonic_seconds() - start), "the output");
  }
  return 0;
}

/// What a new process does for one sample, down to the stored text.
int sample_once(const std::vector<std::string>& pids) {
  std::vector<Subject> subjects;
  subjects.reserve(pids.size());
  for (const std::string& pid : pids) subjects.push_back({std::stoi(pid), static_cast<int>(subjects.size())});
  const NodeLook look = look_at(subjects, 0);
  const auto is_whole = [&](const ProcessLook& process) {
    return process.threads.size() == 4 && usual_frames(look, process.threads[0].python).size() > 30 &&
           std::ranges::none_of(process.threads, [](const ThreadLook& thread) {
             return thread.python.seen.empty() || thread.native.seen.empty();
           });
  };
  write_all(1, to_json(to_value(look)), "the output");
  return look.processes.size() == pids.size() && std::ranges::all_of(look.processes, is_whole) ? 0 : 1;
}

double seconds_to_run(const std::vector<std::string>& arguments) {
  const Descriptor nowhere = open_to_write("/dev/null");
  const double start = monotonic_seconds();
  const ExitStatus status = wait_for(spawn({.arguments = arguments, .output = nowhere.get()}));
  if (!status.ok()) throw RunError(arguments.front() + " " + status.describe());
  return monotonic_seconds() - start;
}

bool measure_one_sample() {
  std::list<Target> ranks;
  std::vector<std::string> command = {"/proc/self/exe", "sample"};
  for (int rank = 0; rank < 64; ++rank) {
    Target& target = ranks.emplace_back(std::vector<std::string>{plain_python(), "-c", kWaitingRank});
    target.read_line();
    await_rest(target.pid());
    command.push_back(std::to_string(target.pid()));
  }
  std::vector<double> ours;
  std::vector<double> theirs;
  for (int round = 0; round < 5; ++round) {
    ours.push_back(seconds_to_run(command));
    theirs.push_back(0);
    for (const Target& rank : ranks)
      theirs.back() += seconds_to_run(
          {conda_prefix("py-spy") / "bin/py-spy", "dump", "--pid", std::to_string(rank.pid())});
  }
  const double our = stats::median_estimate(ours).value;
  const double their = stats::median_estimate(theirs).value;
  fmt::print(
      "One sample of 64 Python processes: {:.3f} s, py-spy {:.3f} s, ratio {:.3f} (target: at most 1/3)\n",
      our, their, our / their);
  return our / their <= 1.0 / 3;
}

bool measure_cost(const std::string& name, const std::vector<std::string>& command, Purpose purpose) {
  Target job(command);
  const std::vector<Subject> subjects = {{job.pid()}};
  // One sampler serves all rounds, as it does a whole look or trial. The time of one sample has its start.
  Sampler sampler(purpose);
  const std::chrono::milliseconds pause(purpose == Purpose::kMoment ? 25 : 100);
  const auto seconds_of_work = [&](bool is_sampled) {
    std::atomic<bool> is_done = !is_sampled;
    auto looker = std::async(std::launch::async, [&] {
      for (; !is_done; std::this_thread::sleep_for(pause)) sampler.sample(subjects);
    });
    const std::string answer = job.ask();
    is_done = true;
    looker.get();
    return std::stod(answer);
  };
  std::vector<double> costs;
  for (int round = 0; round < 101; ++round) {
    const bool is_sampled_first = round % 2 == 0;
    const double first = seconds_of_work(is_sampled_first);
    const double second = seconds_of_work(!is_sampled_first);
    costs.push_back(100 * ((is_sampled_first ? first / second : second / first) - 1));
  }
  const stats::Estimate cost = stats::median_estimate(costs);
  const stats::Interval interval = cost.interval.value_or(stats::Interval{});
  fmt::print("{:<22} {:+.2f}% ({:+.2f} to {:+.2f}; target: under 1%)\n", name, cost.value, interval.low,
             interval.high);
  return cost.value < 1;
}

bool measure() {
  bool met = measure_one_sample();
  const std::vector<std::string> python = {plain_python(), "-c", kPythonJob};
  const std::vector<std::string> native = {"/proc/self/exe", "job"};
  met &= measure_cost("A look at Python", python, Purpose::kMoment);
  met &= measure_cost("A profile of Python", python, Purpose::kProfile);
  met &= measure_cost("A look at C++", native, Purpose::kMoment);
  met &= measure_cost("A profile of C++", native, Purpose::kProfile);
  return met;
}

}  // namespace
}  // namespace paceline::testing

int main(int count, char** arguments) {
  using namespace paceline::testing;
  return benchmark_status([&] {
    if (count < 2) return measure();
    return (std::string(arguments[1]) == "job" ? native_job()
                                               : sample_once({arguments + 2, arguments + count})) == 0;
  });
}
