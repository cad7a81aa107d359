#include "engine/verdicts/slow_notes.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "engine/search/scores.h"
#include "engine/verdicts/advice.h"
#include "stats/slow_trials.h"

namespace paceline::engine {
namespace {

std::vector<double> scores_of(const RunState& state, std::size_t index) {
  return metric_values(state.outcomes(index), state.experiment().goal()->metric);
}

stats::SlowTrials slow_trials_of(const RunState& state, std::size_t index) {
  return stats::find_slow_trials(scores_of(state, index), sign_of(*state.experiment().goal()));
}

/// The case that a reader is likeliest to adopt on the strength of its verdict.
std::optional<std::size_t> favoured_case(const Result& result) {
  if (result.best && result.best != result.baseline()) return result.best;
  const auto found = std::ranges::find_if(result.cases, [](const CaseResult& each) {
    return each.judgement.verdict == Verdict::kFaster || each.judgement.verdict == Verdict::kSame;
  });
  return found == result.cases.end() ? std::nullopt
                                     : std::optional<std::size_t>(found - result.cases.begin());
}

}  // namespace

bool has_slow_trials(const RunState& state, std::size_t case_index) {
  return slow_trials_of(state, case_index).count > 0;
}

std::vector<std::string> notes_on_slow_trials(const RunState& state, const Result& result) {
  if (!result.goal || !result.compares_cases() || result.cases.size() < 2) return {};
  std::vector<std::string> seen;
  for (std::size_t index = 0; index < result.cases.size(); ++index) {
    const stats::SlowTrials slow = slow_trials_of(state, index);
    if (slow.count == 0) continue;
    seen.push_back(fmt::format("{} of {} of {}, by up to {:.1f} times", slow.count,
                               count_of(std::ssize(scores_of(state, index)), "trial"),
                               result.cases[index].name, slow.worst));
  }
  std::vector<std::string> notes;
  if (!seen.empty()) {
    notes.push_back("Some trials were far slower than is typical of their case: " + some_names(seen, "; ") +
                    ". Such a case is judged by its mean, in which they weigh fully.");
  }
  const auto favoured = favoured_case(result);
  if (!favoured || has_slow_trials(state, *favoured)) return notes;
  const std::vector<double> scores = scores_of(state, *favoured);
  // Only among positive scores can a trial be told to be slow.
  if (scores.empty() || std::ranges::min(scores) <= 0) return notes;
  const auto trials = static_cast<int>(scores.size());
  // Any of the cases could have been favoured for the luck of showing no slow trial.
  const auto rivals = static_cast<double>(result.cases.size() - (result.baseline() ? 1 : 0));
  notes.push_back(
      fmt::format("A verdict is about the typical trial. No slow trial showed in {} of {}, but up to {} of "
                  "its trials could be slow and have gone unseen; more trials would lower that.",
                  count_of(trials, "trial"), result.cases[*favoured].name,
                  format_percent(stats::rate_interval({0, trials}, stats::kAlpha / rivals).high)));
  return notes;
}

}  // namespace paceline::engine
