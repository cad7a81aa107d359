// What watching the hardware adds to a trial that does nothing, beside a node without devices. The nodes are
// made of plain files, and NVML is a stand-in, so the time that real drivers take is bounded only by the last
// row.

#include <algorithm>
#include <cstdio>

#include "base/errors.h"
#include "base/units.h"
#include "inspect/hardware/made_node.h"
#include "support/benchmark.h"

namespace paceline::testing {
namespace {

constexpr int kTrials = 30;
constexpr int kRepeats = 5;

double milliseconds_a_trial(const MadeNode& node, const Environment& variables) {
  const TempDir folder;
  folder.write("e.yaml", "ranks: 1\ntrials: " + std::to_string(kTrials) + "\ncommand: [/bin/true]\n");
  const double start = monotonic_seconds();
  const Ran ran =
      node.run_as_node({paceline_program(), "run", "e.yaml", "--out", "out"}, variables, folder.path());
  if (ran.status != 0) throw RunError(ran.out + ran.err);
  return (monotonic_seconds() - start) * 1000 / kTrials;
}

bool measure() {
  if (!MadeNode::can_be_mounted()) return std::puts("Skipped: cannot make a mount namespace.") >= 0;
  const MadeNode bare;
  const MadeNode full;
  for (int index = 0; index < 8; ++index) {
    full.add_nvidia_gpu(index);
    full.add_port("mlx5_" + std::to_string(index));
  }
  std::vector<double> without;
  std::vector<double> healthy;
  std::vector<double> wedged;
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    without.push_back(milliseconds_a_trial(bare, {}));
    healthy.push_back(milliseconds_a_trial(full, {}));
    wedged.push_back(milliseconds_a_trial(full, {{"STAND_IN_HANGS", "1"}}));
  }
  std::printf("Milliseconds a trial, the best of %d runs of %d trials\n", kRepeats, kTrials);
  std::printf("  no devices                %6.1f\n", std::ranges::min(without));
  std::printf("  8 GPUs and 8 ports        %6.1f\n", std::ranges::min(healthy));
  std::printf("  and NVML never answers    %6.1f\n", std::ranges::min(wedged));
  constexpr double kMostAddedMilliseconds = 60;
  return std::ranges::min(wedged) - std::ranges::min(without) < kMostAddedMilliseconds;
}

}  // namespace
}  // namespace paceline::testing

int main() { return paceline::testing::benchmark_status(paceline::testing::measure); }
