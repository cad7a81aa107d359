// How often a search ends within 2% of the true best with a tenth of the points, in seeded simulation.

#include <fmt/core.h>

#include <cstdio>
#include <ctime>

#include "base/text.h"
#include "search/spaces.h"

namespace paceline::testing {
namespace {

using Family = std::function<Landscape(std::uint64_t seed)>;

/// Returns the share of seeds that came within 2%.
double show(const char* label, const Family& family, const std::string& method, int parallel, int seeds) {
  const std::clock_t start = std::clock();
  SearchScore sum{.shortfall = 0};
  int near = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    const SearchScore score = score_search(family(seed), method, seed, parallel);
    near += score.shortfall <= 0.02 ? 1 : 0;
    sum = {score.points, sum.failing_share + score.failing_share, sum.trials + score.trials,
           sum.failed_trials + score.failed_trials, sum.shortfall + score.shortfall};
  }
  const auto trials = static_cast<double>(sum.trials);
  fmt::print("{:<18} {:>6} {:>7.0f}% {:<9} {:>7} {:>6.0f} {:>6.0f}% {:>9.1f}% {:>9.2f}% {:>8.1f}\n", label,
             sum.points, 100 * sum.failing_share / seeds, method, parallel, trials / seeds,
             100 * static_cast<double>(sum.failed_trials) / trials, 100.0 * near / seeds,
             100 * sum.shortfall / seeds,
             1000.0 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / trials);
  std::fflush(stdout);
  return static_cast<double>(near) / seeds;
}

bool measure(int seeds) {
  fmt::print("{:<18} {:>6} {:>8} {:<9} {:>7} {:>6} {:>7} {:>10} {:>10} {:>8}\n", count_of(seeds, "seed"),
             "points", "failing", "method", "at once", "trials", "failed", "within 2%", "shortfall",
             "ms/trial");
  const std::pair<const char*, Family> families[] = {
      {"parallel layout", [](std::uint64_t) { return parallel_layout(); }},
      {"collective tuning", [](std::uint64_t) { return collective_tuning(); }},
      {"ridge and hill", [](std::uint64_t) { return ridge_and_hill(); }},
      {"new for each seed", drawn_landscape}};
  bool meets_target = true;
  for (const auto& [label, family] : families) {
    meets_target &= show(label, family, "adaptive", 1, seeds) >= 0.9;
    show(label, family, "adaptive", 4, seeds);
    show(label, family, "random", 1, seeds);
  }
  return meets_target;
}

}  // namespace
}  // namespace paceline::testing

int main(int argc, char** argv) try {
  const auto seeds = argc > 1 ? paceline::parse_integer(argv[1]).value() : 200;
  return paceline::testing::measure(static_cast<int>(seeds)) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
