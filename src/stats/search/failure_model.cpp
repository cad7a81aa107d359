#include <algorithm>
#include <cmath>

#include "base/lists.h"
#include "stats/search/models.h"

namespace paceline::stats {
namespace {

/// A FailureHypothesis is one account of why settings fail. Its variances are relative to the probit's own
/// noise, which has a variance of 1.
struct FailureHypothesis {
  /// The variance of a steady trend along each factor.
  double trend_variance = 0;
  /// The variance of local pockets of failure.
  double pocket_variance = 0;
  /// The logarithm of the weight that the hypothesis has before any trial.
  double log_prior = 0;
};

/// Settings mostly fail beyond a limit, such as the size of the memory.
constexpr FailureHypothesis kResourceLimit = {.trend_variance = 100, .pocket_variance = 30, .log_prior = 0};
/// Settings mostly fail where certain values do not go together.
constexpr FailureHypothesis kBadCombinations = {
    .trend_variance = 60, .pocket_variance = 100, .log_prior = -1};
/// Trials fail by chance, whatever their setting.
constexpr FailureHypothesis kChance = {.trend_variance = 0.1, .pocket_variance = 0.1, .log_prior = -2};

/// A pocket of failures reaches over this share of a factor's range, and often involves several factors.
constexpr double kPocketReach = 0.5;
constexpr double kPocketInteraction = 2;
/// The shares of the trend's variance that are common to all settings, and to those with one unordered level.
constexpr double kCommonTrend = 0.25;
constexpr double kSameLevelTrend = 0.15;

/// A Classifier predicts which settings work, under one hypothesis.
class Classifier {
 public:
  Classifier(const std::vector<Factor>& factors, const FailureHypothesis& hypothesis,
             const std::vector<Setting>& tried, const std::vector<bool>& worked)
      : factors_(factors),
        hypothesis_(hypothesis),
        pockets_(factors,
                 std::vector<Kernel::Shape>(factors.size(),
                                            {1.0 / static_cast<double>(factors.size()), kPocketReach}),
                 kPocketInteraction),
        tried_(tried),
        sites_(tried.size()),
        site_noise_(tried.size(), 1 / kLeastPrecision) {
    constexpr int kSweeps = 12;
    for (const Factor& factor : factors) {
      const double range = std::max(factor.levels - 1, 1);
      steps_.push_back(1 / range);
    }
    prior_ = covariance_matrix(tried, std::vector<double>(tried.size()), *this);
    for (int sweep = 0; sweep < kSweeps; ++sweep) refine(worked);
  }

  double operator()(const Setting& a, const Setting& b) const {
    double trend = kCommonTrend;
    for (std::size_t i = 0; i < factors_.size(); ++i) {
      trend += factors_[i].ordered ? (a[i] * steps_[i] - 0.5) * (b[i] * steps_[i] - 0.5)
               : a[i] == b[i]      ? kSameLevelTrend
                                   : 0;
    }
    return 1 + hypothesis_.trend_variance * trend + hypothesis_.pocket_variance * pockets_(a, b);
  }

  /// The logarithm of the hypothesis's prior weight times its leave-one-out likelihood.
  double log_weight() const { return log_weight_; }

  std::vector<double> chances(const std::vector<Setting>& candidates) const {
    return mapped(predict_at(candidates, posterior(), tried_, *this), [](const Normal& each) {
      return normal_probability(each.mean / std::sqrt(1 + each.variance));
    });
  }

 private:
  static constexpr double kLeastPrecision = 1e-6;

  Posterior posterior() const {
    std::vector<double> covariance = prior_;
    for (std::size_t i = 0; i < sites_.size(); ++i) covariance[i * sites_.size() + i] += site_noise_[i];
    return {std::move(covariance), sites_};
  }

  /// Makes one sweep of expectation propagation. Each result is replaced by a noisy value, its site, that
  /// moves the posterior as the result would.
  void refine(const std::vector<bool>& worked) {
    constexpr double kDamping = 0.6;
    constexpr double kFarthest = -20;
    const std::vector<Normal> others = posterior().predict_each_from_the_rest();
    log_weight_ = hypothesis_.log_prior;
    for (std::size_t i = 0; i < sites_.size(); ++i) {
      const double variance = std::max(others[i].variance - site_noise_[i], kLeastPrecision);
      const double deviation = std::sqrt(1 + variance);
      const double sign = worked[i] ? 1 : -1;
      const double z = std::max(sign * others[i].mean / deviation, kFarthest);
      const double hazard = normal_density(z) / normal_probability(z);
      const double curvature = hazard * (z + hazard) / (1 + variance);
      const double precision = curvature / (1 - curvature * variance);
      const double pull = precision * others[i].mean + sign * hazard / deviation * (1 + precision * variance);
      const double damped = std::max(std::lerp(1 / site_noise_[i], precision, kDamping), kLeastPrecision);
      sites_[i] = std::lerp(sites_[i] / site_noise_[i], pull, kDamping) / damped;
      site_noise_[i] = 1 / damped;
      log_weight_ += std::log(normal_probability(z));
    }
  }

  const std::vector<Factor>& factors_;
  FailureHypothesis hypothesis_;
  Kernel pockets_;
  const std::vector<Setting>& tried_;
  /// The share of each factor's range that lies between two of its levels.
  std::vector<double> steps_;
  /// The covariance of the tried settings, without noise.
  std::vector<double> prior_;
  std::vector<double> sites_;
  std::vector<double> site_noise_;
  double log_weight_ = 0;
};

}  // namespace

std::vector<double> chances_of_working(const std::vector<Factor>& factors, const std::vector<Setting>& tried,
                                       const std::vector<bool>& worked,
                                       const std::vector<Setting>& candidates) {
  if (std::ranges::count(worked, false) == 0) return std::vector<double>(candidates.size(), 1.0);
  std::vector<Classifier> classifiers;
  for (const FailureHypothesis& hypothesis : {kResourceLimit, kBadCombinations, kChance})
    classifiers.emplace_back(factors, hypothesis, tried, worked);
  return std::ranges::max_element(classifiers, {}, &Classifier::log_weight)->chances(candidates);
}

}  // namespace paceline::stats
