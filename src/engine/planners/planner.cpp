#include "engine/planners/planner.h"

#include "base/overloaded.h"
#include "experiment/space.h"
#include "stats/random.h"

namespace paceline::engine {
namespace {

bool has_enough_events(const StopAfter& rule, const CaseCounts& counts) {
  const int events = rule.status == TrialStatus::kPassed   ? counts.passed
                     : rule.status == TrialStatus::kFailed ? counts.failed
                                                           : counts.errors;
  return events >= rule.events;
}

Round next_round(const RunState& state, const Fixed& design) {
  if (design.stop_after && !state.all_ended()) return {};
  Round round;
  for (std::size_t index = 0; index < state.case_count(); ++index) {
    if (has_had_its_trials(state, index, design.trials)) continue;
    if (design.stop_after && has_enough_events(*design.stop_after, state.counts(index))) continue;
    round.cases.push_back(index);
  }
  return round;
}

/// Whether a round's trials start as they were planned, and are not shuffled.
bool keeps_order(const Experiment& experiment) {
  const Search* search = experiment.search();
  return search != nullptr
             ? search->keeps_order()
             : std::holds_alternative<Listed>(experiment.design) || experiment.fleet() != nullptr;
}

}  // namespace

std::optional<Round> plan_round(const RunState& state) {
  const Experiment& experiment = state.experiment();
  Round round = std::visit([&](const auto& design) { return next_round(state, design); }, experiment.design);
  if (round.cases.empty()) return std::nullopt;
  if (!keeps_order(experiment))
    stats::Random(stats::mix(experiment.seed.value_or(0), state.rounds())).shuffle(round.cases);
  return round;
}

bool has_had_its_trials(const RunState& state, std::size_t case_index, int trials) {
  return std::ssize(state.trials_of(case_index)) >= state.case_at(case_index).trials.value_or(trials);
}

std::size_t most_trials(const Experiment& experiment) {
  const auto with_each = [&](int trials) {
    std::size_t total = 0;
    for (const Case& each : experiment.cases) total += each.trials.value_or(trials);
    return total;
  };
  return std::visit(
      Overloaded{[&](const Search& search) { return search_budget(search, Space(experiment.cases, search)); },
                 [&](const Triage& triage) { return with_each(triage.max_trials); },
                 [&](const GoalTest& test) { return with_each(test.max_trials); },
                 [](const Bisect& bisect) { return static_cast<std::size_t>(bisect.max_trials); },
                 [&](const Fleet& fleet) { return most_fleet_trials(experiment, fleet); },
                 [&](const auto& counted) { return with_each(counted.trials); }},
      experiment.design);
}

}  // namespace paceline::engine
