
#include <fmt/core.h>

#include <algorithm>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/units.h"
#include "engine/run_folder.h"
#include "engine/search/scores.h"
#include "engine/verdicts/advice.h"
#include "engine/verdicts/pasteable.h"
#include "experiment/space.h"

namespace paceline::engine {
namespace {

std::vector<SearchResult::Step> progress_of(const RunState& state, const Search& search) {
  std::vector<SearchResult::Step> steps;
  for (const Trial& trial : state.trials()) {
    if (!trial.outcome) continue;
    steps.push_back(
        {trial.case_index, score_of(*trial.outcome, search.goal), trial.number > search.first_trials()});
  }
  return steps;
}

std::vector<Effect> effects_of(const RunState& state, const Ranking& ranking) {
  const double sign = sign_of(*state.experiment().goal());
  const std::vector<stats::Visit> visits = visits_of(state);
  stats::Random random(state.experiment().seed.value_or(0));
  const bool shows_something = ranking.standings && !ranking.standings->is_all_noise();
  const std::vector<double> shares = shows_something
                                         ? stats::factor_shares(factors_of(state.space()), visits, random)
                                         : std::vector<double>{};
  std::vector<Effect> effects;
  for (const Space::Dimension& dimension : state.space().dimensions()) {
    const std::size_t which = effects.size();
    Effect& effect = effects.emplace_back(Effect{dimension.name});
    if (!shares.empty()) effect.share = shares[which];
    for (const Value& value : dimension.values) effect.levels.push_back({value.text()});
    for (const auto& [point, merit] : visits) {
      Effect::Level& level = effect.levels[point[which]];
      ++level.points;
      level.failed += merit ? 0 : 1;
      if (merit && (!level.best || *merit > sign * *level.best)) level.best = sign * *merit;
    }
    std::erase_if(effect.levels, [](const Effect::Level& level) { return level.points == 0; });
    // Nothing is known of a parameter that only ever worked with one value.
    if (std::ranges::count_if(effect.levels,
                              [](const Effect::Level& level) { return level.best.has_value(); }) < 2)
      effect.share.reset();
  }
  std::ranges::stable_sort(effects, std::greater{}, &Effect::share);
  return effects;
}

void judge_points(const Ranking& ranking, Result& result) {
  const stats::Leaderboard& standings = *ranking.standings;
  result.best = ranking.cases[standings.leader()];
  for (std::size_t entrant = 0; entrant < ranking.cases.size(); ++entrant) {
    CaseResult& each = result.cases[ranking.cases[entrant]];
    each.score = standings.score(entrant);
    if (entrant == standings.leader()) {
      each.judgement.verdict = Verdict::kBest;
      continue;
    }
    // Nothing is a multiple of zero, or within some percent of it.
    Goal goal = *result.goal;
    if (standings.score(standings.leader()) == 0) {
      goal.tolerance = 0;
    } else {
      each.judgement.goal_ratio = standings.ratio(entrant);
    }
    const Verdict verdict = verdict_on_ratio(goal, standings.ratio(entrant));
    // Only a point that has not run again can be ahead of the best, and its one score may be luck.
    each.judgement.verdict = verdict == Verdict::kFaster ? Verdict::kInconclusive : verdict;
  }
  for (const std::size_t entrant : standings.ties())
    std::get<SearchResult>(result.design).ties.push_back(ranking.cases[entrant]);
}

std::string tie_sentence(const Result& result) {
  const auto names =
      mapped(result.search()->ties, [&](std::size_t index) { return result.cases[index].name; });
  return names.empty() ? ""
                       : fmt::format(" It is a tie with {}: these trials cannot tell them apart.",
                                     some_names(names, "; "));
}

void explain_best(const Search& search, const fs::path& folder, Result& result) {
  const CaseResult& best = result.cases[*result.best];
  const auto tried =
      std::ranges::count_if(result.cases, [](const CaseResult& each) { return each.trials() > 0; });
  const auto& points = result.search()->points;
  const bool is_whole = points && std::cmp_equal(tried, *points);
  const std::string among = is_whole ? count_of(tried, "point")
                            : points
                                ? fmt::format("the {} tried, out of {},", count_of(tried, "point"), *points)
                                : fmt::format("the {} tried", count_of(tried, "point"));
  result.answer =
      fmt::format("The best of {} is {}, with a {} of {} over {}.{}", among, best.name, result.goal->metric,
                  format_number(*best.score), count_of(best.passed, "trial"), tie_sentence(result));
  if (best.passed <= search.first_trials() && tried > 1) {
    result.answer += search.reruns == 0
                         ? " It was not run again, so it may have been lucky."
                         : " The budget left no trial to run it again, so it may have been lucky.";
  }
  result.next = "Run it:";
  result.commands = {"paceline run " + pasteable_word((folder / kBestFile).string())};
}

void explain_no_best(const RunState& state, Result& result) {
  const auto passing =
      std::ranges::find_if(result.cases, [](const CaseResult& each) { return each.passed > 0; });
  const bool any_failed =
      std::ranges::any_of(result.cases, [](const CaseResult& each) { return each.failed > 0; });
  const bool any_score =
      std::ranges::any_of(result.search()->progress, [](const auto& step) { return step.score.has_value(); });
  result.exit_status =
      any_failed && (any_score || passing == result.cases.end()) ? kExitBadNews : kExitCouldNotRun;
  if (passing != result.cases.end() && !any_score) {
    advise_on_missing_metric("No passing trial", *passing, result);
    if (lacks_the_metric(state)) result.answer += " The search stopped early.";
  } else {
    result.answer =
        any_failed ? "No point is best: every one that ran failed at least once." : "No point could run.";
    result.next = "Mend the cause above, or sweep other values.";
  }
}

void add_notes(const Search& search, Result& result) {
  const auto& points = result.search()->points;
  if (search.method == Search::Method::kGrid && search.budget &&
      (!points || std::cmp_less(*search.budget, *points * search.first_trials()))) {
    result.notes.emplace_back(
        "The budget does not cover the grid, so its points were drawn at random. method: adaptive would "
        "choose them better.");
  }
  const auto unscored = std::ranges::count_if(result.cases, [](const CaseResult& each) {
    return each.passed > 0 && each.failed == 0 && !each.score;
  });
  if (result.best && unscored > 0)
    result.notes.push_back(fmt::format("{} passed without printing {}, and could not win.",
                                       count_of(unscored, "point"), result.goal->metric));
}

}  // namespace

void conclude_search(const RunState& state, const Search& search, const fs::path& folder, Result& result) {
  const Ranking ranking = rank_points(state);
  const auto& listed = state.space().listed();
  result.design = SearchResult{.method = search.method,
                               .points = listed ? std::optional(listed->size()) : std::nullopt,
                               .progress = progress_of(state, search),
                               .effects = effects_of(state, ranking)};

  for (CaseResult& each : result.cases) {
    if (each.failed > 0) each.judgement.verdict = Verdict::kFailed;
  }
  if (ranking.standings) {
    judge_points(ranking, result);
    explain_best(search, folder, result);
  } else {
    explain_no_best(state, result);
  }
  add_notes(search, result);
}

}  // namespace paceline::engine
