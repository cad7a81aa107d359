#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engine/fleet/simulated_fleet.h"
#include "report/fleet_views.h"
#include "report/history/database.h"
#include "report/history/hosts.h"
#include "report/views.h"
#include "support/places.h"

namespace paceline::report {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

/// Host 1 is slow and throttled, the link from 2 to 3 is slow, and the last host is busy.
engine::RunState troubled_fleet(std::size_t hosts) {
  Experiment experiment = testing::fleet_of(hosts, 2, true);
  auto& fleet = std::get<Fleet>(experiment.design);
  fleet.all_pairs = true;
  fleet.hosts.back() = {"<b>|\x1b[2J", "allocated"};
  testing::SimulatedNodes nodes = testing::SimulatedNodes::healthy(hosts);
  nodes.noise = 0;
  nodes.speeds[1] = 80;
  nodes.slow_links = {{2, 3}};
  return testing::simulate_fleet(experiment, 1, [&](const engine::Trial& trial, stats::Random& random) {
    Outcome outcome = nodes.run(trial.hosts, random);
    if (std::ranges::count(trial.hosts, 1) > 0)
      outcome.hardware = {{"n1", "throttling", "GPU 5 throttled for 80% of the trial", "inspect-hardware"}};
    return outcome;
  });
}

TEST(FleetViews, ShowTheHostsTheLinksTheMapAndTheHardwaresReason) {
  const engine::RunState state = troubled_fleet(7);
  const engine::Result result = engine::make_result(state, "run");
  const std::string text = terminal_view(result, "run");
  EXPECT_THAT(text, HasSubstr("Drain 1 of 7 nodes. n1 is slow: speed_gbps 80, 20% below its peers' 100"));
  EXPECT_THAT(text, HasSubstr("The link between n2 and n3 is slow"));
  EXPECT_THAT(text, ContainsRegex("\nn2 +100 +80 +\\. +\\*50 +100 +100\n"));
  EXPECT_THAT(text, ContainsRegex("n1 +GPU 5 throttled for 80% of the trial .* Drain the node"));
  EXPECT_THAT(text, Not(HasSubstr("\x1b")));
  EXPECT_THAT(fleet_markdown(result), Not(HasSubstr("| <b>|")));

  const Value stored = to_value(result);
  EXPECT_EQ(stored["hosts"][1]["hardware"][std::size_t{0}]["action"], "inspect-hardware");
  ASSERT_EQ(stored["links"].items().size(), 1U);
  EXPECT_EQ(stored["links"].items()[0]["hosts"], Value(Value::List{"n2", "n3"}));
  EXPECT_EQ(stored["pairs"].items().size(), 15U);

  const TestSuite suite = test_suite(result, state);
  EXPECT_EQ(std::ranges::count(suite.tests, TestCase::Status::kFailure, &TestCase::status), 2);
  EXPECT_EQ(std::ranges::count(suite.tests, TestCase::Status::kSkipped, &TestCase::status), 1);
}

TEST(FleetViews, ALargeFleetFitsTheTerminal) {
  const std::string text = terminal_view(engine::make_result(troubled_fleet(100), "run"), "run");
  EXPECT_LT(std::ranges::count(text, '\n'), 45);
  EXPECT_THAT(text, HasSubstr("82 more are healthy"));
}

TEST(HostHistory, ShowsAHostThatKeepsComingBack) {
  const testing::TempDir folder;
  const fs::path file = folder / "history.db";
  const engine::RunState state = troubled_fleet(7);
  const auto remember = [&](const char* id, double started) {
    store_runs(file, {make_record({id, started}, state, engine::make_result(state, "run"), "run")}, 1);
    return recurring_hosts_text(load_named_hosts(file, {}), id);
  };
  EXPECT_EQ(remember("first", 100), "");
  EXPECT_EQ(remember("first", 100), "");
  EXPECT_THAT(remember("second", 200), HasSubstr("n1 in 2 runs"));
  const std::vector<RunRecord> runs = load_named_hosts(file, {});
  EXPECT_THAT(terminal_view(host_histories(runs)), ContainsRegex("n1 +2 +slow \\(2\\)"));
  EXPECT_EQ(host_histories(runs).size(), 1U);
  EXPECT_EQ(load_named_hosts(file, {.since = 150}).size(), 1U);
}

TEST(HostHistory, AnOrdinaryRunAddsOnlyTheHostsThatItsFindingsSingleOut) {
  engine::RunState state({.cases = {{.name = "baseline"}}, .design = Fixed{}});
  state.plan({.cases = {0}});
  state.end(0, {.status = TrialStatus::kFailed,
                .cause = Cause::kUnknown,
                .findings = {{.kind = FindingKind::kStraggler, .hosts = {"a"}},
                             {.kind = FindingKind::kMismatch, .hosts = {"b"}},
                             {.kind = FindingKind::kCorruption, .hosts = {"c"}, .planted = true}},
                .hosts = {"a", "b", "c"}});
  EXPECT_EQ(make_record({"id"}, state, engine::make_result(state, "run"), "run").hosts,
            (std::map<std::string, std::string>{{"a", "straggler"}}));
}

}  // namespace
}  // namespace paceline::report
