#include <algorithm>
#include <cmath>

#include "stats/search/gaussian_process.h"
#include "stats/search/models.h"

namespace paceline::stats {
namespace {

/// The variances of a trend along each factor, and of pockets. The probit's own noise has a variance of 1.
struct Cause {
  double trend = 0;
  double pockets = 0;
  double log_prior = 0;
};

/// Mostly a limit such as memory; mostly combinations that do not go together; chance.
constexpr Cause kCauses[] = {{100, 30, 0}, {60, 100, -1}, {0.1, 0.1, -2}};

class Classifier {
 public:
  Classifier(const std::vector<Factor>& factors, const Cause& cause, const std::vector<Setting>& tried,
             const std::vector<bool>& worked)
      : factors_(factors),
        cause_(cause),
        pockets_(factors,
                 std::vector<Kernel::Shape>(factors.size(), {1.0 / static_cast<double>(factors.size()), 0.5}),
                 2),
        tried_(tried),
        sites_(tried.size()),
        site_noise_(tried.size(), 1 / kLeastPrecision) {
    constexpr int kSweeps = 12;
    for (int sweep = 0; sweep < kSweeps; ++sweep) refine(worked);
  }

  double operator()(const Setting& a, const Setting& b) const {
    double trend = 0.25;
    for (std::size_t i = 0; i < factors_.size(); ++i) {
      const double range = std::max(factors_[i].levels - 1, 1);
      trend += factors_[i].ordered ? (a[i] / range - 0.5) * (b[i] / range - 0.5) : a[i] == b[i] ? 0.15 : 0;
    }
    return 1 + cause_.trend * trend + cause_.pockets * pockets_(a, b);
  }

  /// How well each result is foretold by the others.
  double log_weight() const { return log_weight_; }

  std::vector<double> chances(const std::vector<Setting>& candidates) const {
    std::vector<double> chances;
    chances.reserve(candidates.size());
    for (const auto& [mean, variance] : predict_at(candidates, posterior(), tried_, *this))
      chances.push_back(normal_probability(mean / std::sqrt(1 + variance)));
    return chances;
  }

 private:
  static constexpr double kLeastPrecision = 1e-6;

  Posterior posterior() const { return {covariance_matrix(tried_, site_noise_, *this), sites_}; }

  /// Each result is stood in for by a noisy value, its site, that moves the posterior as the result would.
  void refine(const std::vector<bool>& worked) {
    constexpr double kDamping = 0.6;
    constexpr double kFarthest = -20;
    const std::vector<Normal> others = posterior().predict_each_from_the_rest();
    log_weight_ = cause_.log_prior;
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
  Cause cause_;
  Kernel pockets_;
  const std::vector<Setting>& tried_;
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
  for (const Cause& cause : kCauses) classifiers.emplace_back(factors, cause, tried, worked);
  return std::ranges::max_element(classifiers, {}, &Classifier::log_weight)->chances(candidates);
}

}  // namespace paceline::stats
