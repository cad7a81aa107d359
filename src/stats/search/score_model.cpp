#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/lists.h"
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

  /// Returns the process that the unknowns now describe, for settings whose log shares are `logs`.
  ScoreModel::Process process(const std::vector<double>& logs) const {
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
    for (const double log : logs) process.values.push_back(std::expm1(power() * log) / power());
    const Moments spread = moments(process.values);
    process.unit = std::max(std::sqrt(spread.variance), kUsualNoise / 10);
    for (std::size_t i = 0; i < logs.size(); ++i) {
      process.values[i] = (process.values[i] - spread.mean) / process.unit;
      const double noise = kUsualNoise * std::exp(unknowns_[kNoise] + power() * logs[i]) / process.unit;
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
    const ScoreModel::Process model = process(logs_);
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
                       const std::vector<double>& merits, std::size_t fitted, Random& random)
    : settings_(std::move(settings)) {
  const std::vector<double> logs = log_shares(merits);
  std::vector<std::size_t> sample(std::min(fitted, logs.size()));
  for (std::size_t i = 0; i < sample.size(); ++i) sample[i] = i * logs.size() / sample.size();
  const auto sampled = mapped(sample, [&](std::size_t i) { return settings_[i]; });
  MetropolisWalk walk(factors, sampled, mapped(sample, [&](std::size_t i) { return logs[i]; }));
  for (int sweep = 0; sweep < kWarmSweeps + kProcesses; ++sweep) {
    walk.sweep(random);
    if (sweep >= kWarmSweeps) processes_.push_back(walk.process(logs));
  }
  condition();
}

void ScoreModel::condition() {
  fits_.clear();
  for (const Process& process : processes_) {
    Posterior posterior(covariance_matrix(settings_, process.noise, process), process.values);
    const double best = std::ranges::max(posterior.denoised(process.noise));
    fits_.push_back({std::move(posterior), best});
  }
}

std::vector<Normal> ScoreModel::predict(std::size_t process, const std::vector<Setting>& candidates) const {
  return predict_at(candidates, fits_[process].posterior, settings_, processes_[process]);
}

std::vector<double> ScoreModel::improvement(std::size_t first_process, const std::vector<Setting>& candidates,
                                            double doubt) const {
  const auto count = static_cast<double>(processes_.size() - first_process);
  std::vector<double> gains(candidates.size());
  for (std::size_t process = first_process; process < processes_.size(); ++process) {
    const std::vector<Normal> predictions = predict(process, candidates);
    for (std::size_t i = 0; i < gains.size(); ++i) {
      const double deviation = doubt * std::sqrt(predictions[i].variance);
      const double z = (predictions[i].mean - fits_[process].best) / deviation;
      gains[i] +=
          processes_[process].unit * deviation * (z * normal_probability(z) + normal_density(z)) / count;
    }
  }
  return gains;
}

std::vector<double> ScoreModel::expected_improvement(const std::vector<Setting>& candidates,
                                                     double doubt) const {
  return improvement(0, candidates, doubt);
}

std::vector<double> ScoreModel::rough_improvement(const std::vector<Setting>& candidates,
                                                  double doubt) const {
  return improvement(processes_.size() - 1, candidates, doubt);
}

std::vector<double> ScoreModel::expected_merit(const std::vector<Setting>& candidates) const {
  std::vector<double> merits(candidates.size());
  for (std::size_t process = 0; process < processes_.size(); ++process) {
    const std::vector<Normal> predictions = predict(process, candidates);
    for (std::size_t i = 0; i < merits.size(); ++i) merits[i] += predictions[i].mean / kProcesses;
  }
  return merits;
}

void ScoreModel::expect(const Setting& setting) {
  for (std::size_t index = 0; index < processes_.size(); ++index) {
    Process& process = processes_[index];
    process.values.push_back(predict(index, {setting}).front().mean);
    process.noise.push_back(std::ranges::min(process.noise));
  }
  settings_.push_back(setting);
  condition();
}

}  // namespace paceline::stats
