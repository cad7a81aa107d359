#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/documents/yaml.h"
#include "base/errors.h"
#include "engine/fleet/simulated_fleet.h"
#include "engine/planners/planner.h"
#include "experiment/experiment_file.h"
#include "launch/placed.h"
#include "workloads/catalogue.h"

namespace paceline::testing {
namespace {

using engine::HostVerdict;
using ::testing::HasSubstr;
using Names = std::map<std::string, std::string>;

Fleet& design_of(Experiment& experiment) { return std::get<Fleet>(experiment.design); }

engine::Result result_of(const Experiment& experiment, const GroupRunner& run_group, int seed = 1) {
  return engine::make_result(simulate_fleet(experiment, seed, run_group), "run");
}

engine::Result result_of(const Experiment& experiment, const SimulatedNodes& nodes, int seed = 1) {
  return result_of(
      experiment,
      [&](const engine::Trial& trial, stats::Random& random) { return nodes.run(trial.hosts, random); },
      seed);
}

/// The hosts and links that are not healthy.
Names named_in(const engine::Result& result) {
  Names names;
  for (const engine::HostResult& host : result.fleet()->hosts) {
    if (host.verdict != HostVerdict::kHealthy) names[host.name] = engine::kHostVerdicts[host.verdict];
  }
  for (const engine::PairResult* link : result.fleet()->bad_links())
    names[result.fleet()->ends_of(*link)] = engine::kHostVerdicts[link->verdict];
  return names;
}

bool has_host(const engine::Trial& trial, std::size_t host) {
  return std::ranges::count(trial.hosts, host) > 0;
}

TEST(FleetRates, SlowNodesAreAllFoundInFourRounds) {
  Experiment experiment = fleet_of(256, 2, true);
  design_of(experiment).max_rounds = 4;
  const FleetScorecard card =
      score_fleet(experiment, [](stats::Random& random) { return with_slow_hosts(256, 12, random); }, 100);
  EXPECT_GE(card.all_found, 0.95);
  EXPECT_LE(card.false_name, 0.05);
}

TEST(FleetRates, AFlakyNodeIsNamedAndAFlakyJobBlamesNobody) {
  const Experiment experiment = fleet_of(64, 8, false);
  const FleetScorecard card =
      score_fleet(experiment, [](stats::Random& random) { return with_flaky_hosts(64, 1, random); }, 300);
  EXPECT_GE(card.all_found, 0.9);
  EXPECT_LE(card.false_name, 0.05);
  EXPECT_LE(card.mean_rounds, 15);
  const auto one_of_eight = [](stats::Random& random) { return with_flaky_hosts(8, 1, random); };
  const FleetScorecard small = score_fleet(fleet_of(8, 2, false), one_of_eight, 300);
  EXPECT_GE(small.all_found, 0.9);
  EXPECT_LE(small.false_name, 0.02);
  for (const double rate : {0.01, 0.2, 0.6}) {
    SimulatedNodes nodes = SimulatedNodes::healthy(16);
    nodes.background = rate;
    EXPECT_LE(score_fleet(
                  fleet_of(16, 2, false), [&](stats::Random&) { return nodes; }, 60)
                  .false_name,
              0.05)
        << rate;
  }
}

TEST(FleetPlanner, GroupsAreDisjointAndWholeAndNoHostIsLeftOut) {
  for (const auto& [hosts, size] : {std::pair{7, 2}, {3, 2}, {10, 4}, {5, 1}, {9, 8}}) {
    const SimulatedNodes nodes = SimulatedNodes::healthy(hosts);
    std::map<std::size_t, std::set<std::size_t>> busy;
    const engine::Result result = result_of(
        fleet_of(hosts, size, false), [&, size = size](const engine::Trial& trial, stats::Random& random) {
          EXPECT_EQ(std::ssize(trial.hosts), size);
          for (const std::size_t host : trial.hosts) EXPECT_TRUE(busy[trial.round].insert(host).second);
          return nodes.run(trial.hosts, random);
        });
    for (const engine::HostResult& host : result.fleet()->hosts) EXPECT_GE(host.passed, 8) << hosts;
    EXPECT_EQ(named_in(result), Names{});
    EXPECT_EQ(result.exit_status, kExitGood);
  }
}

TEST(FleetPlanner, AllPairsMeetInTheFewestRounds) {
  for (const std::size_t hosts : {2U, 5U, 8U, 13U}) {
    Experiment experiment = fleet_of(hosts, 2, false);
    design_of(experiment).all_pairs = true;
    design_of(experiment).min_rounds = 1;
    const engine::Result result = result_of(experiment, SimulatedNodes::healthy(hosts));
    EXPECT_EQ(result.fleet()->pairs.size(), hosts * (hosts - 1) / 2);
    EXPECT_EQ(result.trials, result.fleet()->pairs.size());
    EXPECT_EQ(result.fleet()->rounds, hosts - 1 + hosts % 2);
  }
}

TEST(FleetVerdicts, ASlowNodeIsNamedAndNotItsPartnersInAFleetOfAnySize) {
  for (const auto& [hosts, size] : {std::pair{2, 1}, {3, 2}, {4, 2}, {5, 2}, {8, 4}, {33, 8}}) {
    SimulatedNodes nodes = SimulatedNodes::healthy(hosts);
    nodes.noise = 0.005;
    nodes.speeds[1] = 70;
    for (int seed = 0; seed < 5; ++seed)
      EXPECT_EQ(named_in(result_of(fleet_of(hosts, size, true), nodes, seed)), (Names{{"n1", "slow"}}))
          << hosts << " by " << size;
  }
}

TEST(FleetVerdicts, AFastMinorityDoesNotMakeTheRestSlow) {
  SimulatedNodes nodes = SimulatedNodes::healthy(16);
  nodes.noise = 0.005;
  std::fill_n(nodes.speeds.begin(), 4, 150);
  const engine::Result result = result_of(fleet_of(16, 1, true), nodes);
  EXPECT_EQ(named_in(result), Names{});
  EXPECT_THAT(result.notes, ::testing::Contains(HasSubstr("n0, n1, n2, n3 did far better")));
}

TEST(FleetVerdicts, ALinkIsBlamedOnlyWhenBothEndsAreGoodWithOthers) {
  Experiment experiment = fleet_of(8, 2, true);
  design_of(experiment).all_pairs = true;
  SimulatedNodes nodes = SimulatedNodes::healthy(8);
  nodes.noise = 0.005;
  nodes.speeds[0] = 50;
  nodes.slow_links = {{2, 6}, {2, 7}};
  for (int seed = 0; seed < 10; ++seed) {
    const engine::Result result = result_of(experiment, nodes, seed);
    EXPECT_EQ(named_in(result), (Names{{"n0", "slow"}, {"n2 and n6", "slow"}, {"n2 and n7", "slow"}}));
    EXPECT_EQ(result.fleet()->exclude, "n0");
  }
}

TEST(FleetVerdicts, APairThatAlwaysFailsIsAFailingLink) {
  Experiment experiment = fleet_of(8, 2, false);
  design_of(experiment).all_pairs = true;
  const auto run_group = [](const engine::Trial& trial, stats::Random&) {
    return has_host(trial, 1) && has_host(trial, 4) ? Outcome{TrialStatus::kFailed, Cause::kNetwork}
                                                    : Outcome{};
  };
  for (int seed = 0; seed < 10; ++seed)
    EXPECT_EQ(named_in(result_of(experiment, run_group, seed)), (Names{{"n1 and n4", "failing"}})) << seed;
}

TEST(FleetVerdicts, TwoNodesThatCannotBeToldApartAreOnlySuspect) {
  SimulatedNodes nodes = SimulatedNodes::healthy(2);
  nodes.flaky[0] = 0.5;
  const engine::Result result = result_of(fleet_of(2, 2, false), nodes);
  EXPECT_EQ(named_in(result), (Names{{"n0", "suspect"}, {"n1", "suspect"}}));
  EXPECT_EQ(result.fleet()->exclude, "");
  EXPECT_EQ(result.exit_status, kExitBadNews);
}

TEST(FleetVerdicts, AFloorCatchesWhatPeersCannot) {
  Experiment experiment = fleet_of(8, 1, true);
  SimulatedNodes nodes = SimulatedNodes::healthy(8);
  nodes.noise = 0.001;
  nodes.speeds[3] = 97;
  EXPECT_EQ(named_in(result_of(experiment, nodes)), Names{});
  design_of(experiment).measures[0].floor = 98;
  EXPECT_EQ(named_in(result_of(experiment, nodes)), (Names{{"n3", "slow"}}));

  design_of(experiment).measures[0].floor = 120;
  const engine::Result all_slow = result_of(experiment, nodes);
  EXPECT_EQ(named_in(all_slow).size(), 8U);
  EXPECT_THAT(all_slow.answer, HasSubstr("The fleet as a whole misses the floor"));
  EXPECT_TRUE(all_slow.commands.empty());
  EXPECT_EQ(all_slow.exit_status, kExitBadNews);
}

TEST(FleetVerdicts, LessIsBetterForATime) {
  Experiment experiment = fleet_of(8, 1, true);
  design_of(experiment).measures[0].goal.direction = Direction::kLowerIsBetter;
  SimulatedNodes nodes = SimulatedNodes::healthy(8);
  nodes.noise = 0.005;
  nodes.speeds[2] = 130;
  nodes.speeds[5] = 70;
  EXPECT_EQ(named_in(result_of(experiment, nodes)), (Names{{"n2", "slow"}}));
}

TEST(FleetVerdicts, ANodeThatIsBusyOrDiesIsUntestedAndItsPartnersAreNot) {
  for (const int size : {1, 2, 4}) {
    Experiment experiment = fleet_of(16, size, false);
    design_of(experiment).hosts[0].why_unavailable = "allocated";
    int tries_of_the_drained = 0;
    const engine::Result result =
        result_of(experiment, [&](const engine::Trial& trial, stats::Random&) -> Outcome {
          EXPECT_FALSE(has_host(trial, 0));
          if (has_host(trial, 1)) {
            ++tries_of_the_drained;
            return {.status = TrialStatus::kError,
                    .evidence = launch::unavailable_error({{"n1", "drained"}})};
          }
          return has_host(trial, 11) ? Outcome{.status = TrialStatus::kError, .evidence = "no route"}
                                     : Outcome{};
        });
    EXPECT_EQ(named_in(result), (Names{{"n0", "untested"}, {"n1", "untested"}, {"n11", "untested"}})) << size;
    EXPECT_EQ(tries_of_the_drained, 1);
    EXPECT_EQ(result.fleet()->hosts[0].reason, "allocated");
    EXPECT_EQ(result.fleet()->hosts[11].reason, "no route");
  }
}

TEST(FleetVerdicts, NothingIsHealthyWhenNothingWasMeasured) {
  SimulatedNodes broken = SimulatedNodes::healthy(8);
  broken.background = 1;
  const engine::Result failing = result_of(fleet_of(8, 2, true), broken);
  EXPECT_THAT(failing.answer, HasSubstr("passed on no node"));
  EXPECT_LE(failing.fleet()->rounds, 6U);
  const engine::Result silent =
      result_of(fleet_of(8, 2, true), [](const engine::Trial&, stats::Random&) { return Outcome{}; });
  EXPECT_THAT(silent.answer, HasSubstr("No trial gave the metric"));
  EXPECT_EQ(silent.exit_status, kExitCouldNotRun);
  const engine::Result alone = result_of(fleet_of(1, 1, true), SimulatedNodes::healthy(1));
  EXPECT_THAT(alone.answer, HasSubstr("no peer and no floor"));
  for (const engine::Result* result : {&failing, &silent, &alone}) {
    for (const engine::HostResult& host : result->fleet()->hosts)
      EXPECT_EQ(host.verdict, HostVerdict::kUntested);
  }
}

TEST(FleetVerdicts, OneWrongResultOrOneSeriousXidKeepsANodeFromHealthy) {
  const engine::Result result =
      result_of(fleet_of(8, 1, false), [](const engine::Trial& trial, stats::Random&) -> Outcome {
        if (trial.round == 0 && has_host(trial, 2))
          return {.status = TrialStatus::kFailed,
                  .cause = Cause::kWrongResults,
                  .evidence = "a bit flipped",
                  .findings = {{.hosts = {"n2"}}}};
        if (trial.round == 0 && has_host(trial, 4))
          return {.hardware = {{"n4", "xid", "Xid 79", "inspect-hardware"}}};
        if (trial.round == 0 && has_host(trial, 5)) return {.hardware = {{"n5", "xid", "Xid 45", "ignore"}}};
        return {};
      });
  EXPECT_EQ(named_in(result), (Names{{"n2", "suspect"}, {"n4", "suspect"}}));
  EXPECT_THAT(result.fleet()->hosts[4].reason, HasSubstr("Xid 79"));
}

TEST(FleetVerdicts, ABadSpellOfTheWholeClusterBlamesNobody) {
  for (int seed = 0; seed < 20; ++seed) {
    const SimulatedNodes nodes = SimulatedNodes::healthy(64);
    const engine::Result result = result_of(
        fleet_of(64, 2, true),
        [&](const engine::Trial& trial, stats::Random& random) {
          Outcome outcome = nodes.run(trial.hosts, random);
          if (trial.round >= 1 && trial.round < 5) outcome.metrics[kSpeed] /= 2;
          return outcome;
        },
        seed);
    EXPECT_EQ(result.fleet()->exclude, "") << seed;
  }
}

TEST(FleetVerdicts, TwoCulpritsAreFoundWhereEachCouldSpoilOneOfTwoGroups) {
  for (const bool is_slow : {false, true}) {
    SimulatedNodes nodes = SimulatedNodes::healthy(8);
    nodes.noise = 0.005;
    for (const std::size_t host : {2U, 7U}) (is_slow ? nodes.speeds[host] : nodes.flaky[host]) = 1;
    const FleetScorecard card =
        score_fleet(fleet_of(8, 4, is_slow), [&](stats::Random&) { return nodes; }, 50);
    EXPECT_GE(card.all_found, 0.9) << is_slow;
    EXPECT_EQ(card.false_name, 0) << is_slow;
  }
}

TEST(FleetVerdicts, ANodeThatDiesUnderItsJobsIsFailing) {
  const auto run_group = [](const engine::Trial& trial, stats::Random&) -> Outcome {
    if (!has_host(trial, 3) || trial.round % 2 == 0) return {};
    return {.status = TrialStatus::kError, .cause = Cause::kNodeFailure, .evidence = "the agent died"};
  };
  EXPECT_EQ(named_in(result_of(fleet_of(8, 2, false), run_group)), (Names{{"n3", "failing"}}));
}

TEST(FleetVerdicts, ANodeThatGoesDownAfterItWasClearedIsUntested) {
  Experiment experiment = fleet_of(8, 2, false);
  design_of(experiment).all_pairs = true;
  design_of(experiment).min_rounds = 2;
  const auto run_group = [](const engine::Trial& trial, stats::Random&) -> Outcome {
    if (!has_host(trial, 3) || trial.round < 3) return {};
    return {.status = TrialStatus::kError, .evidence = launch::unavailable_error({{"n3", "down"}})};
  };
  EXPECT_EQ(named_in(result_of(experiment, run_group)), (Names{{"n3", "untested"}}));
}

TEST(FleetVerdicts, AFloorIsNotMetByAMetricThatNoTrialGaveAndHidesNoFailingNode) {
  Experiment experiment = fleet_of(8, 1, true);
  design_of(experiment).measures.push_back({{"busbw", Direction::kHigherIsBetter}, 300});
  SimulatedNodes nodes = SimulatedNodes::healthy(8);
  const engine::Result unmeasured = result_of(experiment, nodes);
  EXPECT_THAT(unmeasured.answer, HasSubstr("No trial gave busbw"));
  EXPECT_EQ(unmeasured.exit_status, kExitCouldNotRun);

  design_of(experiment).measures[0].floor = 200;
  nodes.flaky[3] = 1;
  EXPECT_EQ(result_of(experiment, nodes).fleet()->exclude, "n3");
}

Experiment fleet_from(const std::string& text) {
  const Value document = parse_yaml(text, "f.yaml");
  return workloads::read_experiment(Field(document, "f.yaml"), {});
}

TEST(FleetFile, ReadsBackAsItWasStored) {
  Experiment experiment = fleet_from("fleet: {all_pairs: true, min_rounds: 3, floor: {latency_us: 20}}\n");
  EXPECT_EQ(experiment.cases.size(), 3U);
  design_of(experiment).hosts = {{"a"}, {"007", "down"}};
  const Value stored = to_value(experiment);
  const Experiment again = fleet_from(to_yaml(stored));
  EXPECT_EQ(to_value(again), stored);
  EXPECT_EQ(again.fleet()->hosts[1].name, "007");
  EXPECT_EQ(again.fleet()->measures.back().floor, 20);
}

TEST(FleetFile, AWorkloadBringsItsMeasureUnlessThereIsAGoal) {
  EXPECT_EQ(fleet_from("fleet: true\nworkload: nccl-tests\nnodes: 2\n").goal()->metric, "peak_busbw_gbps");
  const Experiment own = fleet_from("fleet: true\nworkload: nccl-tests\ngoal: step_time_ms\n");
  EXPECT_EQ(own.goal()->metric, "step_time_ms");
  EXPECT_EQ(own.goal()->tolerance, 0.05);
}

TEST(FleetFile, WhatCannotBeMeantIsRefused) {
  for (const auto& [text, complaint] : std::vector<std::pair<std::string, std::string>>{
           {"fleet: {floor: 3}\ncommand: [a]", "a floor needs a goal"},
           {"fleet: {floor: 3}", "name the metric"},
           {"fleet: {floor: {latency: 3}}", "latency_us"},
           {"fleet: {all_pairs: true}\ncommand: [a]", "two nodes"},
           {"fleet: {hosts: [a]}", "those of its `target`"},
           {"fleet: {min_rounds: 5, max_rounds: 4}", "less than min_rounds"},
           {"fleet: {}\nnodes: 8", "size of a group"},
           {"fleet: {}\ncommand: [a, '{x}']\nsweep: {x: [1, 2]}", "judges nodes and not cases"}}) {
    const auto read = [&yaml = text] { fleet_from(yaml); };
    EXPECT_THAT(read, ::testing::ThrowsMessage<InputError>(HasSubstr(complaint))) << text;
  }
}

}  // namespace
}  // namespace paceline::testing
