// How often a search ends within 2% of the true best with a tenth of the points, in seeded simulation.

#include <fmt/core.h>

#include <cstdio>
#include <ctime>

#include "base/text.h"
#include "search/spaces.h"
#include "support/benchmark.h"

namespace paceline::testing {
namespace {

constexpr int kSeeds = 100;
/// The models' constants were chosen on lower seeds.
constexpr int kFirstSeed = 1000;

using Family = std::function<Landscape(std::uint64_t seed)>;

/// Returns the share of seeds that came within 2%.
double show(const char* label, const Family& family, const std::string& method, int parallel) {
  const std::clock_t start = std::clock();
  SearchScore sum{.shortfall = 0};
  int near = 0;
  for (int seed = 0; seed < kSeeds; ++seed) {
    const SearchScore score = score_search(family(kFirstSeed + seed), method, kFirstSeed + seed, parallel);
    near += score.shortfall <= 0.02 ? 1 : 0;
    sum = {score.points, sum.failing_share + score.failing_share, sum.trials + score.trials,
           sum.failed_trials + score.failed_trials, sum.shortfall + score.shortfall};
  }
  const auto trials = static_cast<double>(sum.trials);
  fmt::print("{:<18} {:>6} {:>7.0f}% {:<9} {:>7} {:>6.0f} {:>6.0f}% {:>9.1f}% {:>9.2f}% {:>8.1f}\n", label,
             sum.points, 100 * sum.failing_share / kSeeds, method, parallel, trials / kSeeds,
             100 * static_cast<double>(sum.failed_trials) / trials, 100.0 * near / kSeeds,
             100 * sum.shortfall / kSeeds,
             1000.0 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / trials);
  std::fflush(stdout);
  return static_cast<double>(near) / kSeeds;
}

bool measure() {
  fmt::print("{:<18} {:>6} {:>8} {:<9} {:>7} {:>6} {:>7} {:>10} {:>10} {:>8}\n", count_of(kSeeds, "seed"),
             "points", "failing", "method", "at once", "trials", "failed", "within 2%", "shortfall",
             "ms/trial");
  const std::pair<const char*, Family> families[] = {
      {"parallel layout", [](std::uint64_t) { return parallel_layout(); }},
      {"collective tuning", [](std::uint64_t) { return collective_tuning(); }},
      {"ridge and hill", [](std::uint64_t) { return ridge_and_hill(); }},
      {"new for each seed", drawn_landscape}};
  bool meets_target = true;
  for (const auto& [label, family] : families) {
    meets_target &= show(label, family, "adaptive", 1) >= 0.9;
    show(label, family, "adaptive", 4);
    show(label, family, "random", 1);
  }
  return meets_target;
}

}  // namespace
}  // namespace paceline::testing

int main() { return paceline::testing::benchmark_status(paceline::testing::measure); }
