// How long an adaptive search takes to choose a point as its budget grows, and how good its answer is, beside
// the same planner with the large models of release 0.1.0.

#include <fmt/core.h>

#include <cmath>
#include <cstdio>
#include <ctime>
#include <limits>

#include "engine/search/spaces.h"
#include "stats/rates.h"
#include "stats/ratios.h"
#include "stats/search/proposal.h"
#include "support/benchmark.h"

namespace paceline::testing {
namespace {

constexpr int kFirstScalingSeed = 1000;
constexpr stats::Effort kLargeModels = {.modelled = 120,
                                        .fitted = 120,
                                        .classified = 120,
                                        .shortlisted = std::numeric_limits<std::size_t>::max()};

std::optional<engine::Round> plan_with_large_models(const engine::RunState& state) {
  engine::Round round = engine::next_round(state, *state.experiment().search(), kLargeModels);
  return round.cases.empty() ? std::nullopt : std::optional(std::move(round));
}

engine::RunState search_in(const Landscape& landscape, int budget, int seed, const Planner& planner) {
  return simulate(
      search_of(fmt::format("{}search: {{method: adaptive, budget: {}}}", landscape.sweep, budget)), seed,
      world_of(landscape), planner);
}

/// Adds the CPU time of a round that chooses a point to `times`, in milliseconds.
std::optional<engine::Round> timed(const Planner& planner, const engine::RunState& state,
                                   std::vector<double>& times) {
  const std::clock_t start = std::clock();
  auto round = planner(state);
  if (round && !round->points.empty())
    times.push_back(1000.0 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  return round;
}

/// Returns whether a point of the largest budget takes at most half as long again as one of the next.
bool show_times() {
  // The large models are timed on 40 of the same states, since a whole search with them takes minutes.
  constexpr int kSamples = 40;
  fmt::print("{:>6} {:>10} {:>16} {:>14}\n", "budget", "ms/point", "the last tenth", "large models");
  std::vector<double> means;
  for (const int budget : {40, 400, 4000}) {
    std::vector<double> own;
    std::vector<double> large;
    const auto stride = static_cast<std::size_t>(budget / kSamples);
    search_in(vast_landscape(kFirstScalingSeed, 0), budget, kFirstScalingSeed,
              [&](const engine::RunState& state) {
                if (state.rounds() % stride == stride / 2) timed(plan_with_large_models, state, large);
                return timed(engine::plan_round, state, own);
              });
    means.push_back(stats::moments(own).mean);
    fmt::print("{:>6} {:>10.1f} {:>16.1f} {:>14.1f}\n", budget, means.back(),
               stats::moments({own.end() - std::ssize(own) / 10, own.end()}).mean,
               stats::moments(large).mean);
    std::fflush(stdout);
  }
  return means[2] <= 1.5 * means[1];
}

/// Returns whether the bounded models are not shown to fall further short of the best than the large ones.
bool show_quality(const char* label, double hill, int seeds) {
  constexpr int kBudget = 160;
  std::vector<double> shortfalls[2];
  std::vector<double> losses;
  for (int seed = kFirstScalingSeed; seed < kFirstScalingSeed + seeds; ++seed) {
    const Landscape landscape = vast_landscape(seed, hill);
    for (const bool large : {false, true}) {
      const auto state =
          search_in(landscape, kBudget, seed, large ? plan_with_large_models : engine::plan_round);
      shortfalls[large ? 1 : 0].push_back(
          100 * shortfall_of(engine::make_result(state, "run"), landscape, kVastBest));
    }
    losses.push_back(shortfalls[0].back() - shortfalls[1].back());
  }
  const stats::Moments loss = stats::moments(losses);
  const double radius = stats::student_t_quantile(seeds - 1, 0.975) * std::sqrt(loss.variance / seeds);
  fmt::print("{:<28} {:>9.2f}% {:>13.2f}% {:>+8.2f} ({:+.2f} to {:+.2f})\n", label,
             stats::moments(shortfalls[0]).mean, stats::moments(shortfalls[1]).mean, loss.mean,
             loss.mean - radius, loss.mean + radius);
  std::fflush(stdout);
  return loss.mean <= radius;
}

bool measure_scaling() {
  bool meets_targets = show_times();
  fmt::print("\n{:<28} {:>10} {:>14} {}\n", "a budget of 160", "shortfall", "large models",
             "difference (95%)");
  meets_targets &= show_quality("a valley, 12 seeds", 0, 12);
  meets_targets &= show_quality("and a lower hill, 36 seeds", 0.92, 36);
  return meets_targets;
}

}  // namespace
}  // namespace paceline::testing

int main() { return paceline::testing::benchmark_status(paceline::testing::measure_scaling); }
