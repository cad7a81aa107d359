#include "engine/result.h"

#include <algorithm>
#include <tuple>

#include "base/errors.h"
#include "base/lists.h"
#include "base/overloaded.h"
#include "engine/planners/planner.h"
#include "engine/search/scores.h"
#include "engine/verdicts/advice.h"
#include "engine/verdicts/notes.h"
#include "engine/verdicts/screening.h"

namespace paceline::engine {
namespace {

template <typename Group, typename Matches>
void add_to_group(std::vector<Group>& groups, Group fresh, int trial, Matches matches) {
  auto group = std::ranges::find_if(groups, matches);
  if (group == groups.end()) group = groups.insert(groups.end(), std::move(fresh));
  if (group->trials.empty() || group->trials.back() != trial) group->trials.push_back(trial);
}

/// A finding's evidence stands for all its trials, so one whose culprit stood elsewhere must not join it. The
/// stack of a straggler is only its most frequent one, and may differ by chance.
bool stands_elsewhere(const Finding& finding, const Finding& known) {
  const auto stack_of = [](const Finding& each) { return each.details["culprits"][std::size_t{0}]["stack"]; };
  return finding.kind != FindingKind::kStraggler && !stack_of(finding).items().empty() &&
         stack_of(finding) != stack_of(known);
}

void count_trial(const Outcome& outcome, int number, CaseResult& result) {
  ++(outcome.status == TrialStatus::kPassed   ? result.passed
     : outcome.status == TrialStatus::kFailed ? result.failed
                                              : result.errors);
  for (const Finding& finding : outcome.findings) {
    add_to_group(result.findings, {finding}, number, [&](const RepeatedFinding& known) {
      return known.finding.kind == finding.kind && known.finding.ranks == finding.ranks &&
             known.finding.hosts == finding.hosts && known.finding.planted == finding.planted &&
             !stands_elsewhere(finding, known.finding);
    });
  }
  if (outcome.status == TrialStatus::kPassed) return;
  add_to_group(
      result.troubles, {outcome.status, outcome.cause, outcome.evidence}, number,
      [&](const Trouble& known) { return known.status == outcome.status && known.cause == outcome.cause; });
}

std::map<std::string, stats::Estimate> metric_estimates(const std::vector<const Outcome*>& outcomes) {
  std::map<std::string, std::vector<double>> values;
  for (const Outcome* outcome : outcomes) {
    if (outcome->status != TrialStatus::kPassed) continue;
    for (const auto& [name, value] : outcome->metrics) values[name].push_back(value);
  }
  std::map<std::string, stats::Estimate> estimates;
  for (auto& [name, series] : values) estimates[name] = stats::median_estimate(std::move(series));
  return estimates;
}

CaseResult case_result(const RunState& state, std::size_t index) {
  const Experiment& experiment = state.experiment();
  const JobSpec& baseline = experiment.cases[experiment.baseline].job;
  const Case& each = state.case_at(index);
  CaseResult result{.name = each.name,
                    .params = each.job.params,
                    .variables = changed_variables(each.job, baseline),
                    .differs_only_in_variables = differs_only_in_variables(each, experiment),
                    .metrics = metric_estimates(state.outcomes(index))};
  if (const Combination* combination = state.combination_at(index)) {
    for (const std::size_t part : combination->parts) result.parts.push_back(experiment.cases[part].name);
    (combination->is_group ? result.is_group : result.only_screened) = !state.counts(index).confirmation;
  }
  for (const std::size_t trial : state.trials_of(index)) {
    const Trial& planned = state.trials()[trial];
    if (planned.outcome) count_trial(*planned.outcome, planned.number, result);
  }
  const auto frequency = [](const auto& group) { return group.trials.size(); };
  std::ranges::stable_sort(result.findings, std::greater{}, frequency);
  // A straggler explains no failure, however often it shows.
  std::ranges::stable_sort(result.findings, {}, [](const RepeatedFinding& found) {
    return found.finding.kind == FindingKind::kStraggler;
  });
  std::ranges::stable_sort(result.troubles, std::greater{}, frequency);
  if (const auto interval = failure_interval(state, index)) {
    result.failure_rate = {state.counts(index).failures().rate(), interval};
  }
  return result;
}

std::optional<std::size_t> best_cure(const std::vector<CaseResult>& cases) {
  const auto cost = [](const CaseResult& each) {
    return std::tuple(each.failure_rate->value, each.time ? each.time->ratio.value : 1);
  };
  std::optional<std::size_t> best;
  for (std::size_t index = 0; index < cases.size(); ++index) {
    if (cases[index].judgement.verdict == Verdict::kBetter &&
        (!best || cost(cases[index]) < cost(cases[*best])))
      best = index;
  }
  return best;
}

std::optional<std::size_t> best_for_goal(const Result& result, std::size_t baseline_index) {
  const auto merit = [&](std::size_t index) {
    return sign_of(*result.goal) * result.cases[index].judgement.goal_ratio->value;
  };
  std::optional<std::size_t> best;
  bool unsettled = false;
  for (std::size_t index = 0; index < result.cases.size(); ++index) {
    const CaseResult& each = result.cases[index];
    if (each.failed > 0) continue;
    unsettled |= each.judgement.verdict == Verdict::kInconclusive;
    if (each.judgement.verdict == Verdict::kFaster && (!best || merit(index) > merit(*best))) best = index;
  }
  const CaseResult& baseline = result.cases[baseline_index];
  if (!best && !unsettled && baseline.failed == 0 && baseline.metrics.contains(result.goal->metric))
    best = baseline_index;
  return best;
}

/// When the trials ran out in mid-search, the smallest set that has not failed is still worth showing.
void reveal_unfinished_search(std::vector<CaseResult>& cases) {
  CaseResult* smallest = nullptr;
  for (CaseResult& each : cases) {
    if (each.parts.empty() || each.is_group || each.failed > 0 || each.passed == 0) continue;
    if (smallest == nullptr || each.parts.size() < smallest->parts.size()) smallest = &each;
  }
  if (smallest != nullptr) smallest->only_screened = false;
}

/// Whether a comparison lacks something that it was asked to measure.
bool is_incomplete(const Result& result, const CaseResult& baseline) {
  // A mitigation is not missed when there is no fault to cure, but a point of a sweep is a job to be tested.
  const auto is_untried_point = [&](const CaseResult& each) {
    return each.trials() == 0 && each.params != baseline.params;
  };
  return (result.goal && !baseline.metrics.contains(result.goal->metric)) ||
         (result.finished && std::ranges::any_of(result.cases, is_untried_point));
}

int exit_status_of_trials(const std::vector<CaseResult>& cases) {
  const auto any = [&](int CaseResult::* count) {
    return std::ranges::any_of(cases, [&](const CaseResult& each) { return each.*count > 0; });
  };
  return any(&CaseResult::failed) ? kExitBadNews : any(&CaseResult::errors) ? kExitCouldNotRun : kExitGood;
}

void compare_with_baseline(const RunState& state, bool takes_partial_cure, Result& result) {
  const std::size_t baseline = state.experiment().baseline;
  result.design = Comparison{baseline};
  const std::vector<Judgement> judgements = judge_cases(state);
  for (std::size_t index = 0; index < result.cases.size(); ++index) {
    result.cases[index].judgement = judgements[index];
    if (index != baseline) result.cases[index].time = time_ratio(state, index);
  }
  result.best = result.goal ? best_for_goal(result, baseline) : best_cure(result.cases);
  if (screens_in_groups(state.experiment())) conclude_screen(state, result);
  if (!result.best) reveal_unfinished_search(result.cases);
  if (result.best && result.best != baseline &&
      (result.cases[*result.best].failed == 0 || takes_partial_cure))
    return;
  result.exit_status = exit_status_of_trials(result.cases);
  if (result.exit_status == kExitGood && is_incomplete(result, result.cases[baseline]))
    result.exit_status = kExitCouldNotRun;
}

void list_cases(Result& result) {
  result.design = Listing{};
  for (CaseResult& each : result.cases) each.judgement.verdict = Verdict::kNotCompared;
  result.exit_status = exit_status_of_trials(result.cases);
}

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
    const bool is_goal = result.goal && result.goal->metric == name;
    Value metric = estimate_value("median", estimate);
    metric.set("unit", null_if_empty(unit_of(name, result.logs)));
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
                     {"groups", each.groups},
                     {"cleared_by", null_if_empty(each.cleared_by)},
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
  const auto ties =
      mapped(result.search()->ties, [&](std::size_t index) { return result.cases[index].name; });
  Value progress = Value::list();
  for (const auto& [index, score, is_rerun] : result.search()->progress)
    progress.push(Value::map({{"case", result.cases[index].name}, {"score", score}, {"rerun", is_rerun}}));
  return Value::map({{"method", name_of(result.search()->method)},
                     {"points", result.search()->points},
                     {"ties", ties},
                     {"effects", mapped(result.search()->effects, effect_value)},
                     {"progress", std::move(progress)}});
}

}  // namespace

std::optional<std::size_t> Result::baseline() const {
  const auto* comparison = std::get_if<Comparison>(&design);
  return comparison != nullptr ? std::optional(comparison->baseline) : std::nullopt;
}

Result make_result(const RunState& state, const fs::path& folder) {
  const Experiment& experiment = state.experiment();
  Result result{.name = experiment.name,
                .seed = experiment.seed.value_or(0),
                .goal = experiment.goal() != nullptr ? std::optional(*experiment.goal()) : std::nullopt,
                .logs = metric_declarations(experiment.cases[experiment.baseline].job),
                .finished = state.all_ended() && !plan_round(state),
                .trials = state.ended_count()};
  for (std::size_t index = 0; index < state.case_count(); ++index)
    result.cases.push_back(case_result(state, index));
  std::visit(
      Overloaded{[&](const Fixed& fixed) { compare_with_baseline(state, fixed.partial_cures, result); },
                 [&](const Triage& triage) { compare_with_baseline(state, triage.partial_cures, result); },
                 [&](const GoalTest&) { compare_with_baseline(state, false, result); },
                 [&](const Search& search) { conclude_search(state, search, folder, result); },
                 [&](const Listed&) { list_cases(result); },
                 [&](const Fleet& fleet) { conclude_fleet(state, fleet, folder, result); },
                 [&](const Bisect& bisect) { conclude_bisect(state, bisect, folder, result); }},
      experiment.design);
  if (!result.finished) advise_to_finish(folder, result);
  // The notes below would only repeat what these two designs are asked to find.
  if (result.fleet() != nullptr || result.bisect() != nullptr) return result;
  if (result.finished && result.search() == nullptr) advise(state, folder, result);
  tell_of_stragglers(folder, result);
  extend(result.notes, notes_for(state, result));
  return result;
}

Value to_value(const Result& result) {
  // A search's ratios are to its best point, which result.json calls the baseline.
  const bool has_baseline = result.baseline() || result.best;
  Value cases = mapped(result.cases, [&](const CaseResult& each) { return case_value(each, result); });
  Value root =
      Value::map({{"format", kResultFormat},
                  {"name", result.name},
                  {"seed", result.seed},
                  {"finished", result.finished},
                  {"trials", result.trials},
                  {"baseline", has_baseline ? Value(result.cases[result.lead_case()].name) : Value()},
                  {"best", result.best ? Value(result.cases[*result.best].name) : Value()},
                  {"answer", result.answer},
                  {"notes", result.notes},
                  {"next", Value::map({{"advice", result.next}, {"commands", result.commands}})},
                  {"search", search_value(result)}});
  if (result.fleet() != nullptr) add_fleet_fields(result, root);
  if (result.bisect() != nullptr) add_bisect_fields(result, root);
  return root.set("cases", std::move(cases));
}

}  // namespace paceline::engine
