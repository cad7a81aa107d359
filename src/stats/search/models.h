#pragma once

#include <vector>

#include "stats/random.h"
#include "stats/search/gaussian_process.h"

// This header has the search's two models: of how well a setting scores, and of whether it works at all.
namespace paceline::stats {

/// A ScoreModel predicts the merit of settings from those that were measured. Which factors matter, how
/// smoothly, how much they interact, the noise, and whether effects add or multiply are all unknown, so the
/// model is several Gaussian processes, drawn from what the data leave possible.
class ScoreModel {
 public:
  /// A higher merit is better. There must be at least two.
  ScoreModel(const std::vector<Factor>& factors, std::vector<Setting> settings,
             const std::vector<double>& merits, Random& random);

  /// Each candidate's expected gain over the best, as a share of the best merit. `doubt` multiplies the
  /// model's standard deviations.
  std::vector<double> expected_improvement(const std::vector<Setting>& candidates, double doubt = 1) const;
  /// Each candidate's predicted merit, on the model's own standardised scale.
  std::vector<double> expected_merit(const std::vector<Setting>& candidates) const;

  /// For a setting that is being measured: takes its prediction for its result, so that the next choice looks
  /// elsewhere.
  void expect(const Setting& setting);

  struct Process {
    Kernel kernel;
    std::vector<double> values;
    std::vector<double> noise;
    /// The size of a step of 1 in `values`, as a share of the best merit.
    double unit = 1;

    double operator()(const Setting& a, const Setting& b) const { return 1 + kernel(a, b); }
  };

 private:
  std::vector<Normal> predict(const Process& process, const std::vector<Setting>& candidates) const;

  std::vector<Setting> settings_;
  std::vector<Process> processes_;
};

/// The chance that each candidate works, from which of the `tried` settings did.
///
/// Memory grows steadily with each factor, so a failure warns off the settings beyond it as well as those
/// beside it. The model is a Gaussian process under a probit, fitted by expectation propagation.
std::vector<double> chances_of_working(const std::vector<Factor>& factors, const std::vector<Setting>& tried,
                                       const std::vector<bool>& worked,
                                       const std::vector<Setting>& candidates);

}  // namespace paceline::stats
