#include "engine/result.h"

namespace paceline::engine {
namespace {

constexpr int kResultFormat = 1;

Value estimate_value(const char* name, const std::optional<stats::Estimate>& estimate) {
  if (!estimate) return {};
  const auto& interval = estimate->interval;
  return Value::map({{name, estimate->value},
                     {"low", interval ? Value(interval->low) : Value()},
                     {"high", interval ? Value(interval->high) : Value()}});
}

Value metrics_value(const CaseResult& each, const Result& result) {
  Value::Map entries;
  for (const auto& [name, estimate] : each.metrics) {
    const std::string unit = unit_of(name, result.logs);
    const bool is_goal = result.goal && result.goal->metric == name;
    Value metric = estimate_value("median", estimate);
    metric.set("unit", unit.empty() ? Value() : Value(unit));
    metric.set("better", name_of(is_goal ? result.goal->direction : direction_of(name, result.logs)));
    entries.push_back({name, std::move(metric)});
  }
  return Value::map(std::move(entries));
}

Value case_value(const CaseResult& each, const Result& result) {
  Value findings = Value::list();
  for (const auto& [finding, trials] : each.findings) findings.push(to_value(finding).set("trials", trials));
  Value causes = Value::list();
  for (const Trouble& trouble : each.troubles) {
    causes.push(Value::map({{"status", name_of(trouble.status)},
                            {"cause", name_of(trouble.cause)},
                            {"evidence", trouble.evidence},
                            {"trials", trouble.trials}}));
  }
  Value time;
  if (each.time) {
    time = estimate_value("ratio", each.time->ratio)
               .set("from", each.time->from_step_times ? kStepTimeMetric : kWallTimeMetric);
  }
  return Value::map({{"name", each.name},
                     {"params", each.params},
                     {"env", to_value(each.variables)},
                     {"combines", each.parts},
                     {"passed", each.passed},
                     {"failed", each.failed},
                     {"errors", each.errors},
                     {"failure_rate", estimate_value("rate", each.failure_rate)},
                     {"verdict", result.compares_cases() ? Value(name_of(each.judgement.verdict)) : Value()},
                     {"trials_needed", each.judgement.trials_needed},
                     {"speed_ratio", time},
                     {"goal_ratio", estimate_value("ratio", each.judgement.goal_ratio)},
                     {"metrics", metrics_value(each, result)},
                     {"findings", findings},
                     {"causes", causes}});
}

Value effect_value(const Effect& effect) {
  Value levels = Value::list();
  for (const auto& [value, best, points, failed] : effect.levels)
    levels.push(Value::map({{"value", value}, {"best", best}, {"points", points}, {"failed", failed}}));
  return Value::map(
      {{"parameter", effect.parameter}, {"share", effect.share}, {"values", std::move(levels)}});
}

Value search_value(const Result& result) {
  if (!result.search()) return {};
  Value ties = Value::list();
  for (const std::size_t index : result.search()->ties) ties.push(result.cases[index].name);
  Value effects = Value::list();
  for (const Effect& effect : result.search()->effects) effects.push(effect_value(effect));
  Value progress = Value::list();
  for (const auto& [index, score, is_rerun] : result.search()->progress)
    progress.push(Value::map({{"case", result.cases[index].name}, {"score", score}, {"rerun", is_rerun}}));
  return Value::map({{"method", name_of(result.search()->method)},
                     {"points", result.search()->points},
                     {"ties", std::move(ties)},
                     {"effects", std::move(effects)},
                     {"progress", std::move(progress)}});
}

}  // namespace

Value to_value(const Result& result) {
  // A search's ratios are to its best point, which result.json calls the baseline.
  const bool has_baseline = result.baseline() || result.best;
  Value cases = Value::list();
  for (const CaseResult& each : result.cases) cases.push(case_value(each, result));
  return Value::map({{"format", kResultFormat},
                     {"name", result.name},
                     {"seed", result.seed},
                     {"finished", result.finished},
                     {"trials", result.trials},
                     {"baseline", has_baseline ? Value(result.cases[result.lead_case()].name) : Value()},
                     {"best", result.best ? Value(result.cases[*result.best].name) : Value()},
                     {"answer", result.answer},
                     {"notes", result.notes},
                     {"next", Value::map({{"advice", result.next}, {"commands", result.commands}})},
                     {"search", search_value(result)},
                     {"cases", std::move(cases)}});
}

}  // namespace paceline::engine
