#include "stats/search/gaussian_process.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace paceline::stats {
namespace {

using Matrix = Eigen::Map<Eigen::MatrixXd>;

/// Multiplies each column by the inverse of the factor.
void whiten(const std::vector<double>& factor, Eigen::Index size, std::vector<double>& columns) {
  Matrix right(columns.data(), size, std::ssize(columns) / size);
  Eigen::Map<const Eigen::MatrixXd>(factor.data(), size, size)
      .triangularView<Eigen::Lower>()
      .solveInPlace(right);
}

/// For each column, its dot product with `whitened` as the mean, and with itself as the variance.
std::vector<Normal> products(const std::vector<double>& columns, const std::vector<double>& whitened) {
  std::vector<Normal> sums(columns.size() / whitened.size());
  auto entry = columns.begin();
  for (Normal& sum : sums) {
    for (const double weight : whitened) {
      sum.mean += *entry * weight;
      sum.variance += *entry * *entry;
      ++entry;
    }
  }
  return sums;
}

/// The Matern correlation of order 5/2.
double likeness(double distance) {
  const double scaled = std::sqrt(5.0) * distance;
  return (1 + scaled + scaled * scaled / 3) * std::exp(-scaled);
}

}  // namespace

double normal_density(double z) {
  return std::exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
}
double normal_probability(double z) { return std::erfc(-z / std::numbers::sqrt2) / 2; }

Posterior::Posterior(std::vector<double> covariance, std::vector<double> values)
    : values_(std::move(values)),
      factor_(std::move(covariance)),
      whitened_(values_),
      log_likelihood_(-std::numeric_limits<double>::infinity()) {
  const Eigen::Index size = std::ssize(values_);
  Matrix matrix(factor_.data(), size, size);
  if (Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>>(matrix).info() != Eigen::Success) return;
  whiten(factor_, size, whitened_);
  log_likelihood_ = 0;
  for (Eigen::Index i = 0; i < size; ++i)
    log_likelihood_ -= whitened_[i] * whitened_[i] / 2 + std::log(matrix(i, i));
}

std::vector<Normal> Posterior::predict(std::vector<double> cross,
                                       const std::vector<double>& prior_variances) const {
  constexpr double kLeastVariance = 1e-12;
  whiten(factor_, std::ssize(values_), cross);
  std::vector<Normal> predictions = products(cross, whitened_);
  for (std::size_t i = 0; i < predictions.size(); ++i)
    predictions[i].variance = std::max(prior_variances[i] - predictions[i].variance, kLeastVariance);
  return predictions;
}

std::vector<double> Posterior::denoised(const std::vector<double>& noise) const {
  const std::size_t size = values_.size();
  std::vector<double> weights = whitened_;
  std::vector<double> means(size);
  // Substituting back through the factor gives the values times the inverse of their covariance.
  for (std::size_t left = size; left > 0; --left) {
    const std::size_t i = left - 1;
    for (std::size_t j = left; j < size; ++j) weights[i] -= factor_[i * size + j] * weights[j];
    weights[i] /= factor_[i * size + i];
    means[i] = values_[i] - noise[i] * weights[i];
  }
  return means;
}

std::vector<Normal> Posterior::predict_each_from_the_rest() const {
  const std::size_t size = values_.size();
  std::vector<double> inverse(size * size);
  for (std::size_t i = 0; i < size; ++i) inverse[i * size + i] = 1;
  whiten(factor_, std::ssize(values_), inverse);
  std::vector<Normal> predictions = products(inverse, whitened_);
  for (std::size_t i = 0; i < size; ++i) {
    const auto [weight, precision] = predictions[i];
    predictions[i] = {values_[i] - weight / precision, 1 / precision};
  }
  return predictions;
}

Kernel::Kernel(const std::vector<Factor>& factors, const std::vector<Shape>& shapes, double interaction)
    : interaction_(interaction) {
  for (std::size_t i = 0; i < factors.size(); ++i) {
    const auto [levels, ordered] = factors[i];
    const double weight = interaction * shapes[i].weight;
    std::vector<double>& table = by_distance_.emplace_back(levels, 1.0);
    table[0] += weight;
    for (int distance = 1; ordered && distance < levels; ++distance)
      table[distance] += weight * likeness(distance / shapes[i].reach / (levels - 1));
  }
}

}  // namespace paceline::stats
