#pragma once

#include <cstddef>
#include <vector>

namespace paceline::stats {

struct Normal {
  double mean = 0;
  double variance = 0;
};

double normal_density(double z);
double normal_probability(double z);

/// A Gaussian process of mean zero, given some noisy values. Matrices are stored column by column.
class Posterior {
 public:
  /// Only the lower triangle of `covariance` is read. It includes the noise.
  Posterior(std::vector<double> covariance, std::vector<double> values);

  /// Up to a constant. Minus infinity when the matrix is no covariance.
  double log_likelihood() const { return log_likelihood_; }

  /// `cross` has a column for each new place: its covariance with each value.
  std::vector<Normal> predict(std::vector<double> cross, const std::vector<double>& prior_variances) const;
  /// Each value as the others predict it, noise included.
  std::vector<Normal> predict_each_from_the_rest() const;

 private:
  std::vector<double> values_;
  /// Cholesky's.
  std::vector<double> factor_;
  std::vector<double> whitened_;
  double log_likelihood_;
};

}  // namespace paceline::stats
