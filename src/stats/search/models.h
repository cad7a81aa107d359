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
  /// A higher merit is better. There must be at least two. The unknowns are drawn from at most
  /// `fitted` of the settings, taken evenly from the list.
  ScoreModel(const std::vector<Factor>& factors, std::vector<Setting> settings,
             const std::vector<double>& merits, std::size_t fitted, Random& random);

  /// Each candidate's expected gain over the best, as a share of the best merit. `doubt` multiplies the
  /// model's standard deviations.
  std::vector<double> expected_improvement(const std::vector<Setting>& candidates, double doubt = 1) const;
  /// The same by one process alone, which takes a sixth of the time.
  std::vector<double> rough_improvement(const std::vector<Setting>& candidates, double doubt) const;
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
  /// A Fit is a process given the measured settings, with the best merit that it expects of any of them.
  struct Fit {
    Posterior posterior;
    double best = 0;
  };

  void condition();
  std::vector<Normal> predict(std::size_t process, const std::vector<Setting>& candidates) const;
  std::vector<double> improvement(std::size_t first_process, const std::vector<Setting>& candidates,
                                  double doubt) const;

  std::vector<Setting> settings_;
  std::vector<Process> processes_;
  /// One for each process.
  std::vector<Fit> fits_;
};

/// The chance that each candidate works, from which of the `tried` settings did.
///
/// Memory grows steadily with each factor, so a failure warns off the settings beyond it as well as those
/// beside it. The model is a Gaussian process under a probit, fitted by expectation propagation.
std::vector<double> chances_of_working(const std::vector<Factor>& factors, const std::vector<Setting>& tried,
                                       const std::vector<bool>& worked,
                                       const std::vector<Setting>& candidates);

}  // namespace paceline::stats
