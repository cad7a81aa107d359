#include "engine/planners/planner.h"

#include "engine/planners/adaptive.h"
#include "engine/planners/listed.h"
#include "engine/planners/search.h"
#include "engine/verdicts/verdict.h"
#include "experiment/space.h"
#include "stats/random.h"

namespace paceline::engine {
namespace {

int trial_limit(const Experiment& experiment, const Case& each) {
  return each.trials.value_or(experiment.trials.value_or(experiment.max_trials));
}

bool has_enough_events(const StopAfter& rule, const CaseCounts& counts) {
  const int events = rule.status == TrialStatus::kPassed   ? counts.passed
                     : rule.status == TrialStatus::kFailed ? counts.failed
                                                           : counts.errors;
  return events >= rule.events;
}

Round matrix_round(const RunState& state) {
  const Experiment& experiment = state.experiment();
  Round round;
  for (std::size_t index = 0; index < experiment.cases.size(); ++index) {
    if (has_had_its_trials(state, index)) continue;
    if (experiment.stop_after && has_enough_events(*experiment.stop_after, state.counts(index))) continue;
    round.cases.push_back(index);
  }
  return round;
}

Round next_round(const RunState& state) {
  const Experiment& experiment = state.experiment();
  if (experiment.search) return search_round(state);
  if (runs_as_listed(experiment)) return listed_round(state);
  if (stops_early(experiment) && !state.all_ended()) return {};
  return experiment.trials ? matrix_round(state) : experiment.goal ? goal_round(state) : triage_round(state);
}

}  // namespace

std::optional<Round> plan_round(const RunState& state) {
  const Experiment& experiment = state.experiment();
  Round round = next_round(state);
  if (round.cases.empty()) return std::nullopt;
  if (!keeps_listed_order(experiment))
    stats::Random(stats::mix(experiment.seed.value_or(0), state.rounds())).shuffle(round.cases);
  return round;
}

bool has_had_its_trials(const RunState& state, std::size_t case_index) {
  return std::ssize(state.trials_of(case_index)) >=
         trial_limit(state.experiment(), state.case_at(case_index));
}

std::size_t most_trials(const Experiment& experiment) {
  if (experiment.search) return search_budget(experiment, Space(experiment.cases, *experiment.search));
  std::size_t total = 0;
  for (const Case& each : experiment.cases) total += trial_limit(experiment, each);
  return total;
}

}  // namespace paceline::engine
