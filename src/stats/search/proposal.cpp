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

/// A model's cost grows with the cube of its visits.
constexpr std::size_t kMostModelled = 120;

bool has_worked(const Visit& visit) { return visit.merit.has_value(); }

/// At most kMostModelled visits: the first `sure` of them, and others at random.
std::vector<Visit> thinned(std::vector<Visit> visits, std::size_t sure, Random& random) {
  for (std::size_t i = sure; i < kMostModelled && kMostModelled < visits.size(); ++i)
    std::swap(visits[i], visits[i + random.below(visits.size() - i)]);
  visits.resize(std::min(visits.size(), kMostModelled));
  return visits;
}

ScoreModel model_of(const std::vector<Factor>& factors, const std::vector<Visit>& worked, Random& random) {
  const auto merits = mapped(worked, [](const Visit& visit) { return visit.merit.value_or(0); });
  return {factors, mapped(worked, &Visit::setting), merits, random};
}

std::vector<double> chances_from(const std::vector<Factor>& factors, std::vector<Visit> visits,
                                 const std::vector<Setting>& candidates, Random& random) {
  std::ranges::reverse(visits);
  visits = thinned(std::move(visits), kMostModelled / 2, random);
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

/// A model can be sure and wrong, so now and then it is asked to doubt itself, or to look beside the leader.
std::vector<double> modelled_worth(const ScoreModel& model, const std::vector<Visit>& visits,
                                   const std::vector<Setting>& candidates, const std::vector<double>& weights,
                                   Random& random) {
  constexpr double kTrifle = 0.002;
  constexpr double kDoubt = 3;
  constexpr std::size_t kEnoughForALeader = 20;
  std::vector<double> worth = weighted(model.expected_improvement(candidates), weights);
  if (std::ranges::max(worth) < kTrifle && random.below(2) == 0)
    return weighted(model.expected_improvement(candidates, kDoubt), weights);
  if (visits.size() < kEnoughForALeader || random.below(5) > 0) return worth;
  constexpr double kLastResort = 1e-9;
  std::vector<double> nearness = novelties({std::ranges::max(visits, {}, &Visit::merit).setting}, candidates);
  for (double& each : nearness) each = each <= 1 ? 1 : kLastResort;
  return weighted(std::move(worth), nearness);
}

}  // namespace

std::vector<Setting> propose(const std::vector<Factor>& factors, const std::vector<Visit>& visits,
                             const std::vector<Setting>& running, std::vector<Setting> candidates,
                             std::size_t count, Random& random) {
  constexpr std::size_t kEnoughForAModel = 5;
  random.shuffle(candidates);
  std::vector<double> weights = chances_from(factors, visits, candidates, random);
  // Where every trial fails, no merit is ever measured, so the score model stays unsure and expects a large
  // gain. Candidates that work less than half of the time are therefore marked down further.
  for (double& weight : weights) weight *= std::pow(std::min(2 * weight, 1.0), 3);
  std::vector<Visit> worked = those(visits, has_worked);
  std::ranges::stable_sort(worked, std::greater{}, &Visit::merit);

  std::optional<ScoreModel> model;
  std::vector<Setting> taken = running;
  if (worked.size() >= kEnoughForAModel) {
    model = model_of(factors, thinned(std::move(worked), kMostModelled * 2 / 3, random), random);
    for (std::size_t i = 0; i < std::min(running.size(), kMostModelled); ++i) model->expect(running[i]);
  } else {
    for (const Visit& visit : visits) taken.push_back(visit.setting);
  }

  std::vector<Setting> chosen;
  while (chosen.size() < count && !candidates.empty()) {
    const std::vector<double> worth = model ? modelled_worth(*model, visits, candidates, weights, random)
                                            : weighted(novelties(taken, candidates), weights);
    const auto best = std::ranges::max_element(worth) - worth.begin();
    chosen.push_back(candidates[best]);
    taken.push_back(candidates[best]);
    if (model && chosen.size() < std::min(count, kMostModelled)) model->expect(candidates[best]);
    candidates.erase(candidates.begin() + best);
    weights.erase(weights.begin() + best);
  }
  return chosen;
}

std::vector<double> factor_shares(const std::vector<Factor>& factors, const std::vector<Visit>& visits,
                                  Random& random) {
  constexpr std::size_t kMostLevels = 16;
  const std::vector<Visit> worked = thinned(those(visits, has_worked), 0, random);
  if (worked.size() < factors.size() + 2) return {};
  const ScoreModel model = model_of(factors, worked, random);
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
