// How often a search ends within 2% of the true best with a tenth of the points, and how often its
// verdicts on the other points are wrong, in seeded simulation.

#include <fmt/core.h>

#include <cstdio>
#include <ctime>

#include "base/text.h"
#include "engine/search/spaces.h"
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

/// Returns whether the error rates hold.
bool show_verdicts() {
  constexpr int kSearches = 1000;
  fmt::print("\n{:>6} {:<38} {:>12} {:>8} {:>9} {:>10}\n", "points", "1,000 searches", "false slower",
             "missed", "5% found", "10% found");
  const std::pair<int, const char*> searches[] = {{2, "search: grid"},
                                                  {4, "search: grid"},
                                                  {8, "search: grid"},
                                                  {8, "trials: 3"},
                                                  {30, "search: grid"},
                                                  {40, "search: {method: random, budget: 24}"},
                                                  {8, "search: {method: adaptive, budget: 30}"}};
  bool holds = true;
  for (const auto& [points, keys] : searches) {
    const PointVerdicts equal = score_verdicts(points, keys, 0.03, 0, kSearches);
    const auto found = [&](double lead) {
      return 100 * score_verdicts(points, keys, 0.01, lead, kSearches).found_slower;
    };
    fmt::print("{:>6} {:<38} {:>11.1f}% {:>7.1f}% {:>8.0f}% {:>9.0f}%\n", points, keys,
               100 * equal.false_slower, 100 * equal.missed, found(0.05), found(0.1));
    std::fflush(stdout);
    holds &= equal.false_slower <= 0.05;
  }
  return holds;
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
  return show_verdicts() && meets_target;
}

}  // namespace
}  // namespace paceline::testing

int main() { return paceline::testing::benchmark_status(paceline::testing::measure); }
