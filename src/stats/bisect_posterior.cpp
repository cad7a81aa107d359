#include "stats/bisect_posterior.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numbers>

namespace paceline::stats {
namespace {

/// A Weighted is one value of an unknown, with its prior weight.
struct Weighted {
  double value;
  double weight;
};

/// "Never" and "always" are a little off 0 and 1, so that one stray result rules nothing out.
constexpr double kNever = 0.001;
constexpr auto kGoodRates = std::to_array<Weighted>({{kNever, 0.76},
                                                     {0.02, 0.06},
                                                     {0.05, 0.06},
                                                     {0.1, 0.04},
                                                     {0.2, 0.03},
                                                     {0.35, 0.025},
                                                     {0.5, 0.015},
                                                     {0.7, 0.01}});
constexpr auto kBadRates = std::to_array<Weighted>({{0.05, 0.06},
                                                    {0.1, 0.1},
                                                    {0.2, 0.13},
                                                    {0.3, 0.12},
                                                    {0.4, 0.1},
                                                    {0.5, 0.09},
                                                    {0.65, 0.08},
                                                    {0.8, 0.06},
                                                    {0.93, 0.04},
                                                    {1 - kNever, 0.22}});
constexpr auto kCommonRates = std::to_array<Weighted>({{kNever, 0.2},
                                                       {0.02, 0.05},
                                                       {0.05, 0.06},
                                                       {0.1, 0.06},
                                                       {0.15, 0.05},
                                                       {0.2, 0.05},
                                                       {0.27, 0.05},
                                                       {0.35, 0.05},
                                                       {0.42, 0.04},
                                                       {0.5, 0.04},
                                                       {0.6, 0.04},
                                                       {0.7, 0.04},
                                                       {0.8, 0.03},
                                                       {0.9, 0.03},
                                                       {0.96, 0.01},
                                                       {1 - kNever, 0.2}});

/// A Mixture adds up explanations of the probes, whose weights are given as logarithms, and averages the
/// chances of an alarm over them.
class Mixture {
 public:
  void add(double log_weight, double alarm_if_good = 0, double alarm_if_bad = 0) {
    if (log_weight > scale_) {
      for (double& sum : sums_) sum *= std::exp(scale_ - log_weight);
      scale_ = log_weight;
    }
    const double weight = std::exp(log_weight - scale_);
    sums_[0] += weight;
    sums_[1] += weight * alarm_if_good;
    sums_[2] += weight * alarm_if_bad;
  }

  double log_total() const { return scale_ + std::log(sums_[0]); }
  double alarm_if_good() const { return sums_[1] / sums_[0]; }
  double alarm_if_bad() const { return sums_[2] / sums_[0]; }

 private:
  double scale_ = -HUGE_VAL;
  std::array<double, 3> sums_{};
};

/// Each stretch's `chance` starts as its share of the places.
std::vector<Stretch> stretches_between(const std::vector<Probe>& probes, std::size_t good, std::size_t bad) {
  std::vector<std::size_t> ends = {bad};
  for (const Probe& probe : probes) ends.push_back(probe.place);
  std::ranges::sort(ends);
  std::vector<Stretch> stretches;
  for (std::size_t before = good; const std::size_t end : ends) {
    if (end == before) continue;
    stretches.push_back(
        {before + 1, end, static_cast<double>(end - before) / static_cast<double>(bad - good)});
    before = end;
  }
  return stretches;
}

/// `changes` has a mixture for each stretch, which already includes the stretch's prior chance.
ChangePosterior weigh_stretches(std::vector<Stretch> stretches, const std::vector<Mixture>& changes,
                                const Mixture& no_change) {
  Mixture any;
  for (const Mixture& change : changes) any.add(change.log_total());
  for (std::size_t i = 0; i < stretches.size(); ++i) {
    stretches[i].chance = std::exp(changes[i].log_total() - any.log_total());
    stretches[i].alarm_if_good = changes[i].alarm_if_good();
    stretches[i].alarm_if_bad = changes[i].alarm_if_bad();
  }
  return {1 / (1 + std::exp(no_change.log_total() - any.log_total())), std::move(stretches)};
}

double log_chance_of_rate(Count count, const Weighted& rate) {
  return std::log(rate.weight) + count.events * std::log(rate.value) +
         (count.trials - count.events) * std::log1p(-rate.value);
}

/// A StepFilter is a Kalman filter for costs that are a drifting level, plus a step at the bad places, plus
/// noise. Each probe may be an outlier, and the two readings of it are merged by their moments.
struct StepFilter {
  double noise_variance = 0;
  double outlier_variance = 0;
  double drift_variance = 0;
  double level = 0;
  double level_variance = 0;
  double step_variance = 0;
  double step = 0;
  double covariance = 0;
  double log_likelihood = 0;

  void observe(double cost, bool is_bad) {
    constexpr double kOutlierShare = 0.04;
    level_variance += drift_variance;
    const double with_level = level_variance + (is_bad ? covariance : 0);
    const double with_step = covariance + (is_bad ? step_variance : 0);
    const double spread = with_level + (is_bad ? with_step : 0);
    const double error = cost - level - (is_bad ? step : 0);
    const double usual = 1 / (spread + noise_variance);
    const double wild = 1 / (spread + outlier_variance);
    const double as_usual = (1 - kOutlierShare) * std::sqrt(usual) * std::exp(-error * error * usual / 2);
    const double as_wild = kOutlierShare * std::sqrt(wild) * std::exp(-error * error * wild / 2) + 1e-300;
    log_likelihood += std::log(as_usual + as_wild);
    const double share = as_usual / (as_usual + as_wild);
    const double gain = share * usual + (1 - share) * wild;
    const double disagreement = error * (usual - wild);
    const double shrink = gain - share * (1 - share) * disagreement * disagreement;
    level += with_level * gain * error;
    step += with_step * gain * error;
    level_variance -= with_level * with_level * shrink;
    covariance -= with_level * with_step * shrink;
    step_variance -= with_step * with_step * shrink;
  }
};

/// Never 0, so that its logarithm is finite.
double normal_tail(double z) { return std::max(std::erfc(z / std::numbers::sqrt2) / 2, 1e-300); }

double entropy_of_coin(double chance) {
  const double p = std::clamp(chance, 1e-12, 1 - 1e-12);
  return -p * std::log(p) - (1 - p) * std::log1p(-p);
}

}  // namespace

ChangePosterior locate_failures(const std::vector<Probe>& probes, std::size_t good, std::size_t bad) {
  // A smaller rise could not be located in any usual number of trials, and would only delay "no change".
  constexpr double kLeastOddsRatio = 2.5;
  const auto odds = [](const Weighted& rate) { return rate.value / (1 - rate.value); };
  std::map<std::size_t, Count> counts;
  Count all;
  for (const Probe& probe : probes) {
    for (Count* count : {&counts[probe.place], &all}) {
      count->events += probe.value > 0 ? 1 : 0;
      ++count->trials;
    }
  }
  Mixture no_change;
  for (const Weighted& rate : kCommonRates) no_change.add(log_chance_of_rate(all, rate));

  std::vector<Stretch> stretches = stretches_between(probes, good, bad);
  std::vector<Mixture> changes;
  Count before;
  for (const Stretch& stretch : stretches) {
    before.events += counts[stretch.first - 1].events;
    before.trials += counts[stretch.first - 1].trials;
    const Count after{all.events - before.events, all.trials - before.trials};
    std::array<double, kBadRates.size()> of_bad{};
    std::ranges::transform(kBadRates, of_bad.begin(),
                           [&](const Weighted& rate) { return log_chance_of_rate(after, rate); });
    Mixture& change = changes.emplace_back();
    for (const Weighted& low : kGoodRates) {
      const double of_good = std::log(stretch.chance) + log_chance_of_rate(before, low);
      for (std::size_t i = 0; i < kBadRates.size(); ++i) {
        if (odds(kBadRates[i]) >= kLeastOddsRatio * odds(low))
          change.add(of_good + of_bad[i], low.value, kBadRates[i].value);
      }
    }
  }
  return weigh_stretches(std::move(stretches), changes, no_change);
}

ChangePosterior locate_slowdown(const std::vector<Probe>& probes, std::size_t good, std::size_t bad,
                                double tolerance) {
  // The level's drift from one probe to the next, as a multiple of the noise.
  constexpr auto kDrifts = std::to_array<Weighted>({{0, 0.5}, {0.3, 0.3}, {1, 0.2}});
  constexpr int kMostNoises = 12;
  double scale = 3 * tolerance;
  for (const Probe& probe : probes) scale = std::max(scale, std::abs(probe.value - probes[0].value));
  const double least_noise = std::max(tolerance / 8, scale * 1e-5);
  const int noises = std::min(kMostNoises, static_cast<int>(std::log2(scale / least_noise)) + 1);

  std::vector<Stretch> stretches = stretches_between(probes, good, bad);
  std::vector<Mixture> changes(stretches.size());
  Mixture no_change;
  for (int size = 0; size < noises; ++size) {
    const double noise = least_noise * std::pow(scale / least_noise, size / (noises - 1.0));
    for (const auto& [drift, weight] : kDrifts) {
      const auto filtered = [&, drift = drift](std::size_t first_bad) {
        StepFilter filter{.noise_variance = noise * noise,
                          .outlier_variance = 16 * noise * noise + scale * scale / 4,
                          .drift_variance = drift * drift * noise * noise,
                          .level = probes.empty() ? 0 : probes[0].value,
                          .level_variance = 4 * scale * scale,
                          .step_variance = scale * scale};
        for (const Probe& probe : probes) filter.observe(probe.value, probe.place >= first_bad);
        return filter;
      };
      no_change.add(std::log(weight) + filtered(bad + 1).log_likelihood);
      for (std::size_t i = 0; i < stretches.size(); ++i) {
        const StepFilter filter = filtered(stretches[i].first);
        // The step's prior is symmetric, and only its upper half is a change for the worse.
        const double log_weight = std::log(2 * weight * stretches[i].chance) + filter.log_likelihood;
        const double margin = (filter.step - tolerance) / std::sqrt(filter.step_variance);
        const double confusion = normal_tail(std::max(filter.step, tolerance) / (2 * noise));
        changes[i].add(log_weight + std::log(normal_tail(-margin)), confusion, 1 - confusion);
        no_change.add(log_weight + std::log(normal_tail(margin) / 4));
      }
    }
  }
  return weigh_stretches(std::move(stretches), changes, no_change);
}

std::vector<double> expected_information(const ChangePosterior& posterior) {
  // A probe before every stretch is at a good place. It is moved along, past one candidate at a time.
  double alarm = 0;
  double noise = 0;
  for (const Stretch& stretch : posterior.stretches) {
    alarm += stretch.chance * stretch.alarm_if_good;
    noise += stretch.chance * entropy_of_coin(stretch.alarm_if_good);
  }
  std::vector<double> information(posterior.stretches.front().first, entropy_of_coin(alarm) - noise);
  for (const Stretch& stretch : posterior.stretches) {
    const double more_noise = entropy_of_coin(stretch.alarm_if_bad) - entropy_of_coin(stretch.alarm_if_good);
    for (std::size_t place = stretch.first; place <= stretch.last; ++place) {
      alarm += stretch.chance_of_each() * (stretch.alarm_if_bad - stretch.alarm_if_good);
      noise += stretch.chance_of_each() * more_noise;
      information.push_back(entropy_of_coin(alarm) - noise);
    }
  }
  return information;
}

double evidence_of_worse(Discordant pairs) {
  // The chances that the later place is the worse one of a pair. Most is staked on "always".
  constexpr auto kBets = std::to_array<Weighted>({{0.999, 0.8}, {0.88, 0.13}, {0.72, 0.07}});
  double evidence = 0;
  for (const auto& [chance, weight] : kBets) {
    evidence += weight * std::exp(pairs.case_only * std::log(2 * chance) +
                                  pairs.baseline_only * std::log(2 * (1 - chance)));
  }
  return evidence;
}

}  // namespace paceline::stats
