#include "engine/search/scores.h"

#include <cmath>
#include <set>

#include "base/lists.h"
#include "experiment/space.h"

namespace paceline::engine {
namespace {

/// A Record holds what the trials of one point have shown.
struct Record {
  stats::Entrant scores;
  bool failed = false;
  bool was_judged = false;
};

Record record_of(const RunState& state, std::size_t index, const Goal& goal) {
  const int first_trials = state.experiment().search()->first_trials();
  Record record;
  for (const std::size_t planned : state.trials_of(index)) {
    const Trial& trial = state.trials()[planned];
    if (!trial.outcome || trial.outcome->cause == Cause::kNodeFailure) continue;
    const auto score = score_of(*trial.outcome, goal);
    record.was_judged = true;
    record.failed |= trial.outcome->status == TrialStatus::kFailed;
    if (!score) continue;
    const bool is_rerun = trial.number > first_trials && !record.scores.first.empty();
    (is_rerun ? record.scores.reruns : record.scores.first).push_back(*score);
  }
  record.failed |= record.scores.first.empty();
  return record;
}

void add_visit(const RunState& state, std::size_t index, std::vector<stats::Visit>& visits) {
  const Goal& goal = *state.experiment().goal();
  const Record record = record_of(state, index, goal);
  if (!record.was_judged) return;
  visits.push_back({state.point_at(index)});
  if (!record.failed)
    visits.back().merit = sign_of(goal) * stats::cautious_score(record.scores, sign_of(goal));
}

}  // namespace

std::optional<double> score_of(const Outcome& outcome, const Goal& goal) {
  const auto score = outcome.status == TrialStatus::kPassed ? outcome.metric(goal.metric) : std::nullopt;
  return score && std::isfinite(*score) ? score : std::nullopt;
}

double sign_of(const Goal& goal) { return goal.direction == Direction::kHigherIsBetter ? 1 : -1; }

Ranking rank_points(const RunState& state) {
  const Goal& goal = *state.experiment().goal();
  Ranking ranking;
  std::vector<stats::Entrant> entrants;
  for (std::size_t index = 0; index < state.case_count(); ++index) {
    Record record = record_of(state, index, goal);
    if (record.failed) continue;
    ranking.cases.push_back(index);
    entrants.push_back(std::move(record.scores));
  }
  if (!entrants.empty()) ranking.standings.emplace(std::move(entrants), sign_of(goal));
  return ranking;
}

std::vector<stats::Factor> factors_of(const Space& space) {
  return mapped(space.dimensions(), [](const Space::Dimension& dimension) {
    return stats::Factor{static_cast<int>(dimension.values.size()), dimension.ordered};
  });
}

std::vector<stats::Visit> visits_of(const RunState& state) {
  std::vector<stats::Visit> visits;
  for (std::size_t index = 0; index < state.case_count(); ++index) add_visit(state, index, visits);
  return visits;
}

std::vector<stats::Visit> telling_visits(const RunState& state, stats::Random& random) {
  constexpr std::size_t kOfEachKind = 80;
  const std::vector<Trial>& trials = state.trials();
  const std::size_t latest = kOfEachKind * state.experiment().search()->first_trials();
  const std::size_t first = trials.size() <= 3 * latest ? 0 : trials.size() - latest;
  std::set<std::size_t> cases;
  for (const auto& [cost, index] : state.first_scores()) {
    if (cases.size() == kOfEachKind) break;
    cases.insert(index);
  }
  for (std::size_t trial = first; trial < trials.size(); ++trial) cases.insert(trials[trial].case_index);
  for (std::size_t drawn = 0; first > 0 && drawn < kOfEachKind; ++drawn)
    cases.insert(trials[random.below(first)].case_index);
  std::vector<stats::Visit> visits;
  for (const std::size_t index : cases) add_visit(state, index, visits);
  return visits;
}

bool lacks_the_metric(const RunState& state) {
  constexpr int kEnoughToTell = 5;
  if (state.experiment().axes().empty()) return false;
  int passed = 0;
  for (const Trial& trial : state.trials()) {
    if (!trial.outcome || trial.outcome->status != TrialStatus::kPassed) continue;
    if (score_of(*trial.outcome, *state.experiment().goal())) return false;
    ++passed;
  }
  return passed >= kEnoughToTell;
}

}  // namespace paceline::engine
