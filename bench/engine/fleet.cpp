// How often a fleet's planner finds the bad nodes, in how many rounds, and how often it names a good one, in
// seeded simulation. DLRover's and ClusterKit's rules judge the same made-up clusters.

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "engine/fleet/simulated_fleet.h"
#include "stats/summary.h"
#include "support/benchmark.h"

namespace paceline::testing {
namespace {

constexpr std::size_t kHosts = 1024;
constexpr std::size_t kMostSlow = kHosts / 20;

void show(const std::string& label, const FleetScorecard& card, bool has_fault = true) {
  fmt::print("  {:<62} {:>9} {:>10.1f}% {:>11.1f}\n", label,
             has_fault ? fmt::format("{:.1f}%", card.all_found * 100) : "", card.false_name * 100,
             card.mean_rounds);
  std::fflush(stdout);
}

/// A Report prints the rows of Paceline's own planner, and notes whether they meet their targets.
struct Report {
  bool meets_targets = true;

  void add(const std::string& label, const FleetScorecard& card, bool has_fault, double least_found = 0) {
    show(label, card, has_fault);
    meets_targets &= card.false_name <= stats::kAlpha && card.all_found >= least_found;
  }
};

void heading(const std::string& text) {
  fmt::print("{:<64} {:>9} {:>11} {:>11}\n", text, "all found", "false name", "mean rounds");
}

/// Runs neighbours in `order` as pairs, and raises each host's best speed.
void run_pairs(const SimulatedNodes& nodes, const std::vector<std::size_t>& order, std::vector<double>& bests,
               stats::Random& random) {
  for (std::size_t at = 0; at < order.size(); at += 2) {
    const double speed = *nodes.run({order[at], order[at + 1]}, random).metric(kSpeed);
    for (const std::size_t host : {order[at], order[at + 1]}) bests[host] = std::max(bests[host], speed);
  }
}

/// A peer's rule runs its rounds, fills in each host's best speed, and returns the speed below which it names
/// one.
using PeerRule = std::function<double(const SimulatedNodes& nodes, std::vector<std::size_t> order,
                                      std::vector<double>& bests, stats::Random& random)>;

/// Neighbours, then the fastest with the slowest. A straggler takes over twice the median time.
double dlrover(const SimulatedNodes& nodes, std::vector<std::size_t> order, std::vector<double>& bests,
               stats::Random& random) {
  run_pairs(nodes, order, bests, random);
  std::ranges::sort(order, {}, [&](std::size_t host) { return bests[host]; });
  std::vector<std::size_t> folded;
  for (std::size_t at = 0; at < order.size() / 2; ++at)
    folded.insert(folded.end(), {order[at], order[order.size() - 1 - at]});
  run_pairs(nodes, folded, bests, random);
  return stats::median(bests) / 2;
}

/// A pair is bad below 93% of the best pair. ClusterKit names pairs, so here a node is named when all its
/// pairs are bad.
PeerRule clusterkit(std::size_t rounds) {
  return [rounds](const SimulatedNodes& nodes, std::vector<std::size_t> order, std::vector<double>& bests,
                  stats::Random& random) {
    for (std::size_t round = 0; round < rounds; ++round) {
      random.shuffle(order);
      run_pairs(nodes, order, bests, random);
    }
    return 0.93 * std::ranges::max(bests);
  };
}

FleetScorecard score_peer(const PeerRule& rule, std::size_t rounds, const DrawNodes& draw, int runs) {
  FleetScorecard card;
  std::vector<std::size_t> order(kHosts);
  std::iota(order.begin(), order.end(), 0);
  for (int run = 0; run < runs; ++run) {
    stats::Random random(stats::mix(run, "nodes"));
    const SimulatedNodes nodes = draw(random);
    std::vector<double> bests(kHosts);
    const double least = rule(nodes, order, bests, random);
    std::set<std::vector<std::size_t>> named;
    for (const std::size_t host : order) {
      if (bests[host] < least) named.insert({host});
    }
    card.add(nodes, named, rounds, runs);
  }
  return card;
}

void measure_slow_hosts(Report& report) {
  constexpr int kRuns = 500;
  const auto slow = [](std::size_t count) {
    return [count](stats::Random& random) { return with_slow_hosts(kHosts, count, random); };
  };
  const Experiment free = fleet_of(kHosts, 2, true);
  Experiment capped = free;
  std::get<Fleet>(capped.design).max_rounds = 4;
  heading("500 runs: 1,024 nodes in pairs, 2% noise, some 10% slow");
  for (const std::size_t count : {kMostSlow, std::size_t{10}, std::size_t{1}, std::size_t{0}})
    report.add(fmt::format("{} slow, stopped after 4 rounds", count), score_fleet(capped, slow(count), kRuns),
               count > 0, 0.95);
  report.add("51 slow, run to its end", score_fleet(free, slow(kMostSlow), kRuns), true, 0.95);
  report.add("0 slow, run to its end", score_fleet(free, slow(0), kRuns), false);
  show("51 slow, DLRover's rule", score_peer(dlrover, 2, slow(kMostSlow), kRuns));
  show("51 slow, ClusterKit's rule on 4 rounds", score_peer(clusterkit(4), 4, slow(kMostSlow), kRuns));
  show("0 slow, ClusterKit's rule on 4 rounds", score_peer(clusterkit(4), 4, slow(0), kRuns), false);
  show("51 slow, ClusterKit's rule on its 1,023 rounds (50 runs)",
       score_peer(clusterkit(kHosts - 1), kHosts - 1, slow(kMostSlow), kRuns / 10));
  for (const std::size_t count : {kMostSlow, std::size_t{0}}) {
    const auto rough = [&](stats::Random& random) {
      SimulatedNodes nodes = with_slow_hosts(kHosts, count, random);
      nodes.disturbed = 0.05;
      for (double& speed : nodes.speeds) speed *= 1 + 0.02 * (random.uniform() - 0.5);
      return nodes;
    };
    report.add(fmt::format("{} slow, nodes differ by 2%, 5% of trials are disturbed", count),
               score_fleet(free, rough, kRuns), count > 0);
  }
}

void measure_flaky_hosts(Report& report) {
  constexpr int kRuns = 2000;
  const Experiment experiment = fleet_of(64, 8, false);
  heading("2,000 runs: 64 nodes in eights, 1% of jobs fail anyway");
  for (const std::size_t count : {1, 2, 0}) {
    const auto draw = [&](stats::Random& random) { return with_flaky_hosts(64, count, random); };
    const FleetScorecard card = score_fleet(experiment, draw, kRuns);
    report.add(fmt::format("{} that fail 35% of their jobs", count), card, count > 0, count == 1 ? 0.9 : 0);
    if (count == 1) report.meets_targets &= card.mean_rounds <= 15;
  }
  for (const int percent : {5, 35}) {
    SimulatedNodes nodes = SimulatedNodes::healthy(64);
    nodes.background = percent / 100.0;
    report.add(fmt::format("none, but {}% of all jobs fail (500 runs)", percent),
               score_fleet(experiment, [&](stats::Random&) { return nodes; }, kRuns / 4), false);
  }
}

void measure_small_fleets(Report& report) {
  constexpr int kRuns = 2000;
  Experiment experiment = fleet_of(8, 2, true);
  std::get<Fleet>(experiment.design).all_pairs = true;
  heading("2,000 runs: 8 nodes in pairs, 1% of jobs fail anyway");
  for (const std::size_t count : {1, 0}) {
    const auto draw = [&](stats::Random& random) { return with_flaky_hosts(8, count, random); };
    report.add(fmt::format("{} that fail 35% of their jobs", count),
               score_fleet(fleet_of(8, 2, false), draw, kRuns), count > 0, 0.9);
  }
  heading("2,000 runs: 8 nodes, all pairs, 10% of trials disturbed");
  for (const std::size_t faults : {1, 0}) {
    const auto draw = [&](stats::Random& random) {
      SimulatedNodes nodes = SimulatedNodes::healthy(8);
      nodes.disturbed = 0.1;
      if (faults > 0) {
        nodes.speeds[0] = 90;
        nodes.slow_links = {{1 + random.below(3), 4 + random.below(4)}};
      }
      return nodes;
    };
    report.add(faults > 0 ? "a slow node and a slow link" : "nothing wrong",
               score_fleet(experiment, draw, kRuns), faults > 0);
  }
}

bool measure() {
  Report report;
  measure_slow_hosts(report);
  measure_flaky_hosts(report);
  measure_small_fleets(report);
  return report.meets_targets;
}

}  // namespace
}  // namespace paceline::testing

int main() { return paceline::testing::benchmark_status(paceline::testing::measure); }
