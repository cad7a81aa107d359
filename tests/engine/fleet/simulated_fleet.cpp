#include "engine/fleet/simulated_fleet.h"

#include <algorithm>
#include <numeric>

#include "engine/planners/planner.h"

namespace paceline::testing {
namespace {

std::vector<std::size_t> some_hosts(std::size_t hosts, std::size_t count, stats::Random& random) {
  std::vector<std::size_t> all(hosts);
  std::iota(all.begin(), all.end(), 0);
  random.shuffle(all);
  all.resize(count);
  return all;
}

}  // namespace

Outcome SimulatedNodes::run(const std::vector<std::size_t>& group, stats::Random& random) const {
  bool fails = random.uniform() < background;
  double speed = speeds[group[0]];
  for (const std::size_t host : group) {
    speed = std::min(speed, speeds[host]);
    if (flaky.contains(host) && random.uniform() < flaky.at(host)) fails = true;
  }
  if (fails) return {.status = TrialStatus::kFailed, .cause = Cause::kUnknown, .evidence = "exit code 1"};
  if (slow_links.contains(group)) speed /= 2;
  if (random.uniform() < disturbed) speed *= 2.0 / 3;
  return {.metrics = {{kSpeed, speed * (1 + noise * random.normal())}}};
}

Experiment fleet_of(std::size_t hosts, int group_size, bool is_measured) {
  Fleet fleet;
  for (std::size_t host = 0; host < hosts; ++host) fleet.hosts.push_back({"n" + std::to_string(host)});
  if (is_measured) fleet.measures = {{{kSpeed, Direction::kHigherIsBetter, 0.05}}};
  return {.name = "simulated", .cases = {{.name = "job", .job = {.nodes = group_size}}}, .design = fleet};
}

engine::RunState simulate_fleet(Experiment experiment, std::uint64_t seed, const GroupRunner& run_group) {
  experiment.seed = seed;
  engine::RunState state(std::move(experiment));
  stats::Random random(stats::mix(seed, "trials"));
  while (const auto round = engine::plan_round(state)) {
    state.plan(*round);
    for (std::size_t trial = state.ended_count(); trial < state.trials().size(); ++trial)
      state.end(trial, run_group(state.trials()[trial], random));
  }
  return state;
}

void FleetScorecard::add(const SimulatedNodes& nodes, const std::set<std::vector<std::size_t>>& named,
                         std::size_t rounds, int runs) {
  std::set<std::vector<std::size_t>> bad = nodes.slow_links;
  for (std::size_t host = 0; host < nodes.speeds.size(); ++host) {
    if (nodes.speeds[host] < 95 || nodes.flaky.contains(host)) bad.insert({host});
  }
  all_found += std::ranges::includes(named, bad) ? 1.0 / runs : 0;
  false_name += std::ranges::includes(bad, named) ? 0 : 1.0 / runs;
  mean_rounds += static_cast<double>(rounds) / runs;
}

FleetScorecard score_fleet(const Experiment& experiment, const DrawNodes& draw, int runs) {
  FleetScorecard card;
  for (int run = 0; run < runs; ++run) {
    stats::Random random(stats::mix(run, "nodes"));
    const SimulatedNodes nodes = draw(random);
    const engine::RunState state = simulate_fleet(
        experiment, run,
        [&](const engine::Trial& trial, stats::Random& chance) { return nodes.run(trial.hosts, chance); });
    const engine::Result result = engine::make_result(state, "run");
    const engine::FleetResult& fleet = *result.fleet();
    std::set<std::vector<std::size_t>> named;
    for (std::size_t host = 0; host < fleet.hosts.size(); ++host) {
      if (is_proven_bad(fleet.hosts[host].verdict)) named.insert({host});
    }
    for (const engine::PairResult* link : fleet.bad_links()) {
      if (is_proven_bad(link->verdict)) named.insert({link->first, link->second});
    }
    card.add(nodes, named, fleet.rounds, runs);
  }
  return card;
}

SimulatedNodes with_slow_hosts(std::size_t hosts, std::size_t count, stats::Random& random) {
  SimulatedNodes nodes = SimulatedNodes::healthy(hosts);
  for (const std::size_t host : some_hosts(hosts, count, random)) nodes.speeds[host] = 90;
  return nodes;
}

SimulatedNodes with_flaky_hosts(std::size_t hosts, std::size_t count, stats::Random& random) {
  SimulatedNodes nodes = SimulatedNodes::healthy(hosts);
  nodes.background = 0.01;
  for (const std::size_t host : some_hosts(hosts, count, random)) nodes.flaky[host] = 0.35;
  return nodes;
}

}  // namespace paceline::testing
