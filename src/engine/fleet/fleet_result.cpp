#include "engine/fleet/fleet_result.h"

#include "base/lists.h"
#include "engine/fleet/fleet_advice.h"
#include "engine/fleet/host_verdicts.h"
#include "engine/result.h"
#include "job/fields.h"

namespace paceline::engine {
namespace {

Value with_condition(Value item, const Condition& condition) {
  return item.set("verdict", kHostVerdicts[condition.verdict])
      .set("reason", null_if_empty(condition.reason))
      .set("evidence", null_if_empty(condition.evidence.string()))
      .set("passed", condition.passed)
      .set("failed", condition.failed)
      .set("errors", condition.errors)
      .set("metrics", map_value(condition.metrics));
}

Value host_result_value(const HostResult& host) {
  const auto note_value = [](const HardwareNote& note) {
    return Value::map({{"kind", note.kind}, {"text", note.text}, {"action", null_if_empty(note.action)}});
  };
  return with_condition(Value::map({{"name", host.name}}), host)
      .set("hardware", mapped(host.hardware, note_value));
}

Value measure_result_value(const MeasureResult& each) {
  return Value::map({{"check", each.check},
                     {"metric", each.measure.goal.metric},
                     {"better", name_of(each.measure.goal.direction)},
                     {"typical", each.typical},
                     {"margin", each.margin},
                     {"floor", each.measure.floor}});
}

}  // namespace

std::vector<const PairResult*> FleetResult::bad_links() const {
  std::vector<const PairResult*> links;
  for (const PairResult& pair : pairs) {
    if (pair.verdict >= HostVerdict::kSuspect) links.push_back(&pair);
  }
  return links;
}

void conclude_fleet(const RunState& state, const Fleet& design, const fs::path& /*folder*/, Result& result) {
  const std::vector<Check> checks = sum_up_checks(state, design);
  result.design = judge_hosts(state, checks);
  for (CaseResult& each : result.cases) each.judgement.verdict = Verdict::kNotCompared;
  advise_on_fleet(state, checks, result);
}

void add_fleet_fields(const Result& result, Value& root) {
  const FleetResult& fleet = *result.fleet();
  const auto pair_value = [&](const PairResult& pair) {
    return with_condition(
        Value::map({{"hosts", Value::List{fleet.hosts[pair.first].name, fleet.hosts[pair.second].name}}}),
        pair);
  };
  root.set("rounds", fleet.rounds);
  root.set("exclude", null_if_empty(fleet.exclude));
  root.set("measures", mapped(fleet.measures, measure_result_value));
  root.set("hosts", mapped(fleet.hosts, host_result_value));
  root.set("links", mapped(fleet.bad_links(), [&](const PairResult* link) { return pair_value(*link); }));
  root.set("pairs", mapped(fleet.pairs, pair_value));
}

}  // namespace paceline::engine
