#pragma once

#include <cstddef>
#include <cstdlib>
#include <vector>

// This header has the Gaussian process on which both of the search's models rest.
namespace paceline::stats {

/// A Normal is a normal distribution.
struct Normal {
  double mean = 0;
  double variance = 0;
};

double normal_density(double z);
double normal_probability(double z);

/// A Posterior is a Gaussian process of mean zero, given some noisy values. Matrices are stored column by
/// column.
class Posterior {
 public:
  /// Only the lower triangle of `covariance` is read. It includes the noise.
  Posterior(std::vector<double> covariance, std::vector<double> values);

  /// Up to a constant. Minus infinity when the matrix is no covariance.
  double log_likelihood() const { return log_likelihood_; }

  /// `cross` has a column for each new place: its covariance with each value.
  std::vector<Normal> predict(std::vector<double> cross, const std::vector<double>& prior_variances) const;
  /// The mean at the place of each value, given the variance of each one's noise.
  std::vector<double> denoised(const std::vector<double>& noise) const;
  /// Each value as the others predict it, noise included.
  std::vector<Normal> predict_each_from_the_rest() const;

 private:
  std::vector<double> values_;
  /// The Cholesky factor of the covariance matrix.
  std::vector<double> factor_;
  std::vector<double> whitened_;
  double log_likelihood_;
};

/// A Factor is one dimension of a search.
struct Factor {
  int levels = 1;
  /// Whether neighbouring levels are more alike than distant ones.
  bool ordered = false;
};

/// A Setting is a level of each factor.
using Setting = std::vector<int>;

/// A Kernel says how alike the results of two settings are expected to be. It sums each factor's own effect
/// and the joint effects of every set of factors, of which the larger sets count for less.
class Kernel {
 public:
  struct Shape {
    /// The variance of the factor's own effect.
    double weight = 1;
    /// How far an effect reaches, as a share of an ordered factor's range.
    double reach = 1;
  };

  /// As `interaction` nears 0, the factors' effects merely add up.
  Kernel(const std::vector<Factor>& factors, const std::vector<Shape>& shapes, double interaction);

  double operator()(const Setting& a, const Setting& b) const {
    double product = 1;
    for (std::size_t i = 0; i < by_distance_.size(); ++i) product *= by_distance_[i][std::abs(a[i] - b[i])];
    return (product - 1) / interaction_;
  }

 private:
  std::vector<std::vector<double>> by_distance_;
  double interaction_;
};

/// The lower triangle, as `Posterior` takes it.
template <typename Covariance>
std::vector<double> covariance_matrix(const std::vector<Setting>& settings, const std::vector<double>& noise,
                                      const Covariance& covariance) {
  const std::size_t size = settings.size();
  std::vector<double> matrix(size * size);
  for (std::size_t column = 0; column < size; ++column) {
    for (std::size_t row = column; row < size; ++row)
      matrix[column * size + row] = covariance(settings[row], settings[column]);
    matrix[column * size + column] += noise[column];
  }
  return matrix;
}

template <typename Covariance>
std::vector<Normal> predict_at(const std::vector<Setting>& wanted, const Posterior& posterior,
                               const std::vector<Setting>& known, const Covariance& covariance) {
  std::vector<double> cross;
  std::vector<double> own;
  cross.reserve(known.size() * wanted.size());
  for (const Setting& column : wanted) {
    for (const Setting& row : known) cross.push_back(covariance(row, column));
    own.push_back(covariance(column, column));
  }
  return posterior.predict(std::move(cross), own);
}

}  // namespace paceline::stats
