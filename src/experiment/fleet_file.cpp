// Reads and writes the `fleet` key of experiment.yaml.

#include <algorithm>
#include <set>

#include "base/text.h"
#include "experiment/experiment_file.h"
#include "job/fields.h"

namespace paceline {
namespace {

constexpr int kMostRounds = 10'000;

/// Healthy GPUs of one model differ by a few percent, so a fleet's tolerance is wider than a comparison's.
Fleet::Measure read_measure(const Field& field) {
  constexpr double kFleetTolerance = 0.05;
  Goal goal = read_goal(field);
  if (!field.value().is_map() || !field.find("tolerance")) goal.tolerance = kFleetTolerance;
  return {goal};
}

void read_floors(const Field& floor, std::vector<Fleet::Measure>& measures) {
  const auto names = mapped(measures, [](const Fleet::Measure& measure) { return measure.goal.metric; });
  if (measures.empty()) floor.fail("a floor needs a goal, such as goal: {maximize: peak_busbw_gbps}");
  if (!floor.value().is_map()) {
    if (measures.size() > 1)
      floor.fail("name the metric, as in {" + names[0] + ": 100}; there are " + join(names, ", "));
    measures[0].floor = floor.number();
    return;
  }
  floor.allow_only(names);
  for (Fleet::Measure& measure : measures) {
    if (const auto given = floor.find(measure.goal.metric)) measure.floor = given->number();
  }
}

void refuse_other_designs(const Field& root, const Experiment& experiment) {
  for (const char* key :
       {"try", "sweep", "search", "bisect", "screen", "stop_after", "stop_on_failure", "order"}) {
    if (const auto field = root.find(key))
      field->fail("a fleet judges nodes and not cases, so it cannot have this key");
  }
  if (const auto most = root.find("max_trials")) most->fail("for a fleet, write fleet: {max_rounds: N}");
  for (const Case& each : experiment.cases) {
    if (each.target || !each.depends.empty())
      throw InputError(each.place +
                       ": the checks of a fleet run in their order on its one target, so none can have "
                       "`target` or `depends`");
  }
}

std::vector<FleetHost> read_found_hosts(const Field& list) {
  if (list.items().size() > kMaxFleetHosts)
    list.fail("more nodes than the limit of " + std::to_string(kMaxFleetHosts));
  return mapped(list.items(), [](const Field& item) {
    item.allow_only({"name", "unavailable"});
    return FleetHost{item.at("name").text(), item.value()["unavailable"].text()};
  });
}

}  // namespace

void read_fleet(const Field& root, Experiment& experiment) {
  const auto field = root.find("fleet");
  if (!field || (!field->value().is_map() && !field->boolean())) return;
  refuse_other_designs(root, experiment);
  const Value none = Value::map();
  const Field keys = field->value().is_map() ? *field : Field(none, root.file());
  for (const char* key : {"hosts", "nodes", "nodelist"}) {
    if (const auto hosts = keys.find(key)) hosts->fail("the nodes of a fleet are those of its `target`");
  }
  keys.allow_only({"all_pairs", "floor", "measures", "min_rounds", "max_rounds", "found"});

  Fleet fleet;
  if (const auto goal = root.find("goal")) fleet.measures.push_back(read_measure(*goal));
  std::set<std::string> metrics = {fleet.measures.empty() ? "" : fleet.measures[0].goal.metric};
  for (const Field& item : items_at(keys, "measures")) {
    fleet.measures.push_back(read_measure(item));
    if (!metrics.insert(fleet.measures.back().goal.metric).second)
      item.fail("this metric is measured already");
  }
  if (const auto floor = keys.find("floor")) read_floors(*floor, fleet.measures);
  if (root.find("trials")) fleet.min_rounds = experiment.trials();
  if (const auto least = keys.find("min_rounds")) fleet.min_rounds = least->small_integer(1, kMostRounds);
  if (const auto most = keys.find("max_rounds")) {
    fleet.max_rounds = most->small_integer(1, kMostRounds);
    if (fleet.max_rounds < fleet.min_rounds) most->fail("this is less than min_rounds");
  } else {
    fleet.max_rounds = std::max(fleet.max_rounds, std::min(2 * fleet.min_rounds.value_or(0), kMostRounds));
  }
  if (const auto all = keys.find("all_pairs")) {
    fleet.all_pairs = all->boolean();
    if (fleet.all_pairs &&
        std::ranges::none_of(experiment.cases, [](const Case& each) { return each.job.nodes == 2; }))
      all->fail("this needs a job of two nodes; give nodes: 2");
  }
  if (const auto found = keys.find("found")) fleet.hosts = read_found_hosts(*found);
  experiment.design = std::move(fleet);
}

void write_keys(const Fleet& fleet, Value& root) {
  Value floors;
  for (const auto& [goal, floor] : fleet.measures) {
    if (floor) floors.set(goal.metric, *floor);
  }
  const auto measures =
      mapped(fleet.measures, [](const Fleet::Measure& measure) { return to_value(measure.goal); });
  const auto found = mapped(fleet.hosts, [](const FleetHost& host) {
    return without_empty({{"name", host.name}, {"unavailable", host.why_unavailable}});
  });
  root.set("fleet", without_empty({{"all_pairs", fleet.all_pairs},
                                   {"measures", measures},
                                   {"floor", floors},
                                   {"min_rounds", fleet.min_rounds},
                                   {"max_rounds", fleet.max_rounds},
                                   {"found", found}}));
}

}  // namespace paceline
