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

bool has_enough_events(const StopAfter& rule, const Tally& tally) {
  const int events = rule.status == TrialStatus::kPassed   ? tally.passed
                     : rule.status == TrialStatus::kFailed ? tally.failed
                                                           : tally.errors;
  return events >= rule.events;
}

Round matrix_round(const History& history) {
  const Experiment& experiment = history.experiment();
  Round round;
  for (std::size_t index = 0; index < experiment.cases.size(); ++index) {
    if (has_had_its_trials(history, index)) continue;
    if (experiment.stop_after && has_enough_events(*experiment.stop_after, history.tally(index))) continue;
    round.cases.push_back(index);
  }
  return round;
}

Round next_round(const History& history) {
  const Experiment& experiment = history.experiment();
  if (experiment.search) return search_round(history);
  if (runs_as_listed(experiment)) return listed_round(history);
  if (stops_early(experiment) && !history.all_ended()) return {};
  return experiment.trials ? matrix_round(history)
         : experiment.goal ? goal_round(history)
                           : triage_round(history);
}

}  // namespace

std::optional<Round> plan_round(const History& history) {
  const Experiment& experiment = history.experiment();
  Round round = next_round(history);
  if (round.cases.empty()) return std::nullopt;
  if (!keeps_listed_order(experiment))
    stats::Random(stats::mix(experiment.seed.value_or(0), history.rounds())).shuffle(round.cases);
  return round;
}

bool has_had_its_trials(const History& history, std::size_t case_index) {
  return std::ssize(history.trials_of(case_index)) >=
         trial_limit(history.experiment(), history.case_at(case_index));
}

std::size_t most_trials(const Experiment& experiment) {
  if (experiment.search) return search_budget(experiment, Space(experiment.cases, *experiment.search));
  std::size_t total = 0;
  for (const Case& each : experiment.cases) total += trial_limit(experiment, each);
  return total;
}

}  // namespace paceline::engine
