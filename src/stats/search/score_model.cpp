#include <algorithm>
#include <cmath>
#include <numeric>

#include "stats/ratios.h"
#include "stats/search/models.h"

namespace paceline::stats {
namespace {

constexpr int kWarmSweeps = 8;
constexpr int kProcesses = 6;
/// Keeps the matrix a covariance when the data have no noise at all.
constexpr double kLeastNoise = 1e-6;

/// The logarithm of each merit as a share of the best.
std::vector<double> log_shares(const std::vector<double>& merits) {
  constexpr double kLeastShare = 0.02;
  const auto [worst, best] = std::ranges::minmax(merits);
  std::vector<double> logs;
  logs.reserve(merits.size());
  for (const double merit : merits) {
    const double share = merit == best ? 1
                         : worst > 0   ? merit / best
                         : best < 0    ? best / merit
                                       : 1 - (best - merit) / (best - worst) / 2;
    logs.push_back(std::log(std::max(share, kLeastShare)));
  }
  return logs;
}

/// A Metropolis walk over the model's unknowns, each of which is standard normal beforehand.
class MetropolisWalk {
 public:
  MetropolisWalk(const std::vector<Factor>& factors, const std::vector<Setting>& settings,
                 std::vector<double> logs)
      : factors_(factors),
        settings_(settings),
        logs_(std::move(logs)),
        unknowns_(kFirstFactor + 2 * factors.size()),
        height_(log_density()) {}

  void sweep(Random& random) {
    constexpr double kStep = 0.9;
    for (std::size_t i = 0; i < unknowns_.size(); ++i) {
      if (is_unused_reach(i)) continue;
      const double before = unknowns_[i];
      unknowns_[i] += kStep * random.normal();
      const double height = log_density();
      if (std::log(random.uniform()) < height - height_) {
        height_ = height;
      } else {
        unknowns_[i] = before;
      }
    }
  }

  ScoreModel::Process process() const {
    constexpr double kUsualNoise = 0.01;
    const double scale = std::exp(0.7 + unknowns_[kScale]);
    std::vector<Kernel::Shape> shapes;
    double total = 0;
    for (std::size_t i = kFirstFactor; i < unknowns_.size(); i += 2) {
      shapes.push_back({scale * std::exp(1.5 * unknowns_[i]) / static_cast<double>(factors_.size()),
                        0.8 * std::exp(0.6 * unknowns_[i + 1])});
      total += shapes.back().weight;
    }
    ScoreModel::Process process{Kernel(factors_, shapes, std::exp(1.2 * unknowns_[kInteraction]) / total)};
    // Box and Cox's powers: at 0 effects multiply, at 1 rates add, and at -1 times do.
    for (const double log : logs_) process.values.push_back(std::expm1(power() * log) / power());
    const Moments spread = moments(process.values);
    process.unit = std::max(std::sqrt(spread.variance), kUsualNoise / 10);
    for (std::size_t i = 0; i < logs_.size(); ++i) {
      process.values[i] = (process.values[i] - spread.mean) / process.unit;
      const double noise = kUsualNoise * std::exp(unknowns_[kNoise] + power() * logs_[i]) / process.unit;
      process.noise.push_back(noise * noise + kLeastNoise);
    }
    return process;
  }

 private:
  enum { kScale, kInteraction, kNoise, kPower, kFirstFactor };

  double power() const { return 0.3 + 0.5 * unknowns_[kPower]; }

  bool is_unused_reach(std::size_t i) const {
    return i >= kFirstFactor && (i - kFirstFactor) % 2 == 1 && !factors_[(i - kFirstFactor) / 2].ordered;
  }

  double log_density() const {
    const ScoreModel::Process model = process();
    const double stretch = power() * std::reduce(logs_.begin(), logs_.end()) -
                           static_cast<double>(logs_.size()) * std::log(model.unit);
    const double prior = -std::inner_product(unknowns_.begin(), unknowns_.end(), unknowns_.begin(), 0.0) / 2;
    return Posterior(covariance_matrix(settings_, model.noise, model), model.values).log_likelihood() +
           stretch + prior;
  }

  const std::vector<Factor>& factors_;
  const std::vector<Setting>& settings_;
  std::vector<double> logs_;
  std::vector<double> unknowns_;
  double height_;
};

}  // namespace

ScoreModel::ScoreModel(const std::vector<Factor>& factors, std::vector<Setting> settings,
                       const std::vector<double>& merits, Random& random)
    : settings_(std::move(settings)) {
  MetropolisWalk walk(factors, settings_, log_shares(merits));
  for (int sweep = 0; sweep < kWarmSweeps + kProcesses; ++sweep) {
    walk.sweep(random);
    if (sweep >= kWarmSweeps) processes_.push_back(walk.process());
  }
}

std::vector<Normal> ScoreModel::predict(const Process& process,
                                        const std::vector<Setting>& candidates) const {
  return predict_at(candidates, {covariance_matrix(settings_, process.noise, process), process.values},
                    settings_, process);
}

std::vector<double> ScoreModel::expected_improvement(const std::vector<Setting>& candidates,
                                                     double doubt) const {
  std::vector<double> gains(candidates.size());
  for (const Process& process : processes_) {
    const double best = std::ranges::max(predict(process, settings_), {}, &Normal::mean).mean;
    const std::vector<Normal> predictions = predict(process, candidates);
    for (std::size_t i = 0; i < gains.size(); ++i) {
      const double deviation = doubt * std::sqrt(predictions[i].variance);
      const double z = (predictions[i].mean - best) / deviation;
      gains[i] += process.unit * deviation * (z * normal_probability(z) + normal_density(z)) / kProcesses;
    }
  }
  return gains;
}

std::vector<double> ScoreModel::expected_merit(const std::vector<Setting>& candidates) const {
  std::vector<double> merits(candidates.size());
  for (const Process& process : processes_) {
    const std::vector<Normal> predictions = predict(process, candidates);
    for (std::size_t i = 0; i < merits.size(); ++i) merits[i] += predictions[i].mean / kProcesses;
  }
  return merits;
}

void ScoreModel::expect(const Setting& setting) {
  for (Process& process : processes_) {
    const double value = predict(process, {setting}).front().mean;
    process.values.push_back(value);
    process.noise.push_back(std::ranges::min(process.noise));
  }
  settings_.push_back(setting);
}

}  // namespace paceline::stats
