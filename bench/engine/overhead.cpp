// Paceline's own time, beside that of starting the same program directly.

#include <fmt/core.h>

#include <algorithm>

#include "base/errors.h"
#include "base/units.h"
#include "support/benchmark.h"
#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {
namespace {

double milliseconds_to_run(const std::vector<std::string>& arguments) {
  const Descriptor nowhere = open_to_write("/dev/null");
  const double start = monotonic_seconds();
  const ExitStatus status =
      wait_for(spawn({.arguments = arguments, .output = nowhere.get(), .errors = nowhere.get()}));
  if (!status.ok()) throw RunError(arguments.front() + " " + status.describe());
  return (monotonic_seconds() - start) * 1000;
}

double median_milliseconds(const std::vector<std::string>& arguments) {
  std::vector<double> times(101);
  for (double& time : times) time = milliseconds_to_run(arguments);
  std::ranges::sort(times);
  return times[times.size() / 2];
}

bool measure() {
  constexpr double kStartUpTarget = 20;
  constexpr double kTrialTarget = 10;
  const std::vector<std::string> workload = {"/bin/echo", "performance: 1 samples_per_second"};
  const double bare = median_milliseconds(workload);
  const double start_up = median_milliseconds({paceline_program(), "--help"});
  fmt::print("echo alone         {:6.2f} ms\npaceline --help    {:6.2f} ms (target: under {})\n", bare,
             start_up, kStartUpTarget);
  bool met = start_up < kStartUpTarget;
  for (const int trials : {100, 1000}) {
    const TempDir dir;
    const double total = milliseconds_to_run({paceline_program(), "run", "--trials", std::to_string(trials),
                                              "--out", dir / "run", "--", workload[0], workload[1]});
    const double own = total / trials - bare;
    fmt::print("{:4} trials of it  {:6.2f} ms of Paceline's own for each (target: under {})\n", trials, own,
               kTrialTarget);
    met = met && own < kTrialTarget;
  }
  return met;
}

}  // namespace
}  // namespace paceline::testing

int main() { return paceline::testing::benchmark_status(paceline::testing::measure); }
