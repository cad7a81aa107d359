#include "stats/search/proposal.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/lists.h"
#include "stats/ratios.h"
#include "stats/search/models.h"

namespace paceline::stats {
namespace {

bool has_worked(const Visit& visit) { return visit.merit.has_value(); }

/// At most `most` visits: the first `sure` of them, and others at random.
std::vector<Visit> thinned(std::vector<Visit> visits, std::size_t most, std::size_t sure, Random& random) {
  for (std::size_t i = sure; i < most && most < visits.size(); ++i)
    std::swap(visits[i], visits[i + random.below(visits.size() - i)]);
  visits.resize(std::min(visits.size(), most));
  return visits;
}

ScoreModel model_of(const std::vector<Factor>& factors, const std::vector<Visit>& worked, std::size_t fitted,
                    Random& random) {
  const auto merits = mapped(worked, [](const Visit& visit) { return visit.merit.value_or(0); });
  return {factors, mapped(worked, &Visit::setting), merits, fitted, random};
}

std::vector<double> chances_from(const std::vector<Factor>& factors, std::vector<Visit> visits,
                                 std::size_t most, const std::vector<Setting>& candidates, Random& random) {
  std::ranges::reverse(visits);
  visits = thinned(std::move(visits), most, most / 2, random);
  return chances_of_working(factors, mapped(visits, &Visit::setting), mapped(visits, has_worked), candidates);
}

/// The least number of factors in which each candidate differs from one of `taken`.
std::vector<double> novelties(const std::vector<Setting>& taken, const std::vector<Setting>& candidates) {
  std::vector<double> least;
  for (const Setting& candidate : candidates) {
    least.push_back(static_cast<double>(candidate.size()));
    for (const Setting& other : taken) {
      least.back() =
          std::min(least.back(), std::inner_product(candidate.begin(), candidate.end(), other.begin(), 0.0,
                                                    std::plus{}, std::not_equal_to{}));
    }
  }
  return least;
}

std::vector<double> weighted(std::vector<double> worth, const std::vector<double>& weights) {
  for (std::size_t i = 0; i < worth.size(); ++i) worth[i] *= weights[i];
  return worth;
}

/// Returns each candidate's expected gain times its weight. One of the model's processes first picks the
/// `shortlisted` candidates that are worth the time of all, and the others get 0.
std::vector<double> weighted_gains(const ScoreModel& model, const std::vector<Setting>& candidates,
                                   const std::vector<double>& weights, std::size_t shortlisted,
                                   double doubt) {
  if (candidates.size() <= shortlisted)
    return weighted(model.expected_improvement(candidates, doubt), weights);
  const std::vector<double> rough = weighted(model.rough_improvement(candidates, doubt), weights);
  std::vector<std::size_t> order(candidates.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](std::size_t i) { return rough[i]; });
  order.resize(shortlisted);
  const std::vector<double> gains =
      model.expected_improvement(mapped(order, [&](std::size_t i) { return candidates[i]; }), doubt);
  std::vector<double> worth(candidates.size());
  for (std::size_t place = 0; place < order.size(); ++place)
    worth[order[place]] = gains[place] * weights[order[place]];
  return worth;
}

/// A model can be sure and wrong, so now and then it is asked to doubt itself, or to look beside the leader.
std::vector<double> modelled_worth(const ScoreModel& model, const std::vector<Visit>& visits,
                                   const std::vector<Setting>& candidates, const std::vector<double>& weights,
                                   std::size_t shortlisted, Random& random) {
  constexpr double kTrifle = 0.002;
  constexpr double kDoubt = 3;
  constexpr std::size_t kEnoughForALeader = 20;
  std::vector<double> worth = weighted_gains(model, candidates, weights, shortlisted, 1);
  if (std::ranges::max(worth) < kTrifle && random.below(2) == 0)
    return weighted_gains(model, candidates, weights, shortlisted, kDoubt);
  if (visits.size() < kEnoughForALeader || random.below(5) > 0) return worth;
  constexpr double kLastResort = 1e-9;
  std::vector<double> nearness = novelties({std::ranges::max(visits, {}, &Visit::merit).setting}, candidates);
  for (double& each : nearness) each = each <= 1 ? 1 : kLastResort;
  // The shortlist may have none of the leader's neighbours.
  return candidates.size() <= shortlisted
             ? weighted(std::move(worth), nearness)
             : weighted_gains(model, candidates, weighted(std::move(nearness), weights), shortlisted, 1);
}

}  // namespace

std::vector<Setting> propose(const std::vector<Factor>& factors, const std::vector<Visit>& visits,
                             const std::vector<Setting>& running, std::vector<Setting> candidates,
                             std::size_t count, Random& random, Effort effort) {
  constexpr std::size_t kEnoughForAModel = 5;
  // Among few visits each one tells much, and leaving some out would cost a small search its best point.
  if (visits.size() <= effort.modelled)
    effort = {effort.modelled, effort.modelled, effort.modelled, candidates.size()};
  random.shuffle(candidates);
  std::vector<double> weights = chances_from(factors, visits, effort.classified, candidates, random);
  // Where every trial fails, no merit is ever measured, so the score model stays unsure and expects a large
  // gain. Candidates that work less than half of the time are therefore marked down further.
  for (double& weight : weights) weight *= std::pow(std::min(2 * weight, 1.0), 3);
  std::vector<Visit> worked = those(visits, has_worked);
  std::ranges::stable_sort(worked, std::greater{}, &Visit::merit);

  std::optional<ScoreModel> model;
  std::vector<Setting> taken = running;
  if (worked.size() >= kEnoughForAModel) {
    model = model_of(factors, thinned(std::move(worked), effort.modelled, effort.modelled * 2 / 3, random),
                     effort.fitted, random);
    for (std::size_t i = 0; i < std::min(running.size(), effort.modelled); ++i) model->expect(running[i]);
  } else {
    for (const Visit& visit : visits) taken.push_back(visit.setting);
  }

  std::vector<Setting> chosen;
  while (chosen.size() < count && !candidates.empty()) {
    const std::vector<double> worth =
        model ? modelled_worth(*model, visits, candidates, weights, effort.shortlisted, random)
              : weighted(novelties(taken, candidates), weights);
    const auto best = std::ranges::max_element(worth) - worth.begin();
    chosen.push_back(candidates[best]);
    taken.push_back(candidates[best]);
    if (model && chosen.size() < std::min(count, effort.modelled)) model->expect(candidates[best]);
    candidates.erase(candidates.begin() + best);
    weights.erase(weights.begin() + best);
  }
  return chosen;
}

std::vector<double> factor_shares(const std::vector<Factor>& factors, const std::vector<Visit>& visits,
                                  Random& random) {
  constexpr std::size_t kMostLevels = 16;
  constexpr std::size_t kMostVisits = 120;
  const std::vector<Visit> worked = thinned(those(visits, has_worked), kMostVisits, 0, random);
  if (worked.size() < factors.size() + 2) return {};
  const ScoreModel model = model_of(factors, worked, kMostVisits, random);
  std::vector<double> shares(factors.size());
  for (std::size_t factor = 0; factor < factors.size(); ++factor) {
    std::set<int> levels;
    for (const Visit& visit : worked) {
      if (levels.size() < kMostLevels) levels.insert(visit.setting[factor]);
    }
    std::vector<Setting> changed;
    for (const Visit& visit : worked) {
      for (const int level : levels) changed.emplace_back(visit.setting)[factor] = level;
    }
    const std::vector<double> merits = model.expected_merit(changed);
    for (auto first = merits.begin(); first != merits.end(); first += std::ssize(levels))
      shares[factor] += moments({first, first + std::ssize(levels)}).variance *
                        (1 - 1.0 / static_cast<double>(levels.size()));
  }
  const double total = std::reduce(shares.begin(), shares.end());
  if (total <= 0) return {};
  for (double& share : shares) share /= total;
  return shares;
}

}  // namespace paceline::stats
