#pragma once

#include <vector>

#include "stats/ratios.h"

namespace paceline::stats {

/// An Entrant holds the scores of one setting that never failed.
struct Entrant {
  /// The scores of its first trials. There is at least one.
  std::vector<double> first;
  /// The scores from running it again because it led.
  std::vector<double> reruns;
};

/// The best of many first scores is likely to be a lucky one. So this is the median, with no first score
/// counted as better than the best re-run. Where some trials were slow, it is the mean, which weighs them.
double cautious_score(const Entrant& entrant, double sign);

/// A Leaderboard orders settings by their cautious scores. A setting that has run again leads, unless another
/// is well ahead.
class Leaderboard {
 public:
  /// `sign` is 1 when a higher score is better, else -1. There must be an entrant.
  Leaderboard(std::vector<Entrant> entrants, double sign);

  std::size_t leader() const { return leader_; }
  double score(std::size_t entrant) const { return scores_[entrant]; }

  /// An entrant's score as a multiple of the leader's. The intervals of all entrants hold at once, although
  /// the same scores chose the leader and the re-runs, given that the entrants are equally noisy.
  Estimate ratio(std::size_t entrant) const;
  /// The entrants that might well be as good as the leader, best first.
  std::vector<std::size_t> ties() const;
  /// The entrants to run again now, best first, each at most `most_reruns` times. Empty once the leader is
  /// clear.
  std::vector<std::size_t> contenders(int most_reruns) const;
  /// Whether the entrants differ by no more than a setting differs from itself.
  bool is_all_noise() const;

 private:
  double scaled(double score) const;
  void measure_noise();
  /// How far the entrant is behind the leader, and the standard error of that, on the scale of `scaled`.
  double gap(std::size_t entrant, std::size_t from) const;
  double gap_error(std::size_t entrant, std::size_t from) const;
  /// The interval of how far the entrant is behind the leader.
  Interval gap_interval(std::size_t entrant) const;
  void set_reaches();

  std::vector<Entrant> entrants_;
  double sign_;
  /// The size of the leader's score, by which scores are divided; or 0 when all are positive and logarithms
  /// are used.
  double unit_ = 0;
  std::vector<double> scores_;
  /// Each score on the scale of `scaled`, with the luck of its first trials left in unless that was an
  /// outlier.
  std::vector<double> hopeful_;
  /// Best score first.
  std::vector<std::size_t> order_;
  std::size_t leader_ = 0;
  std::size_t rerun_count_ = 0;
  double noise_variance_ = 0;
  double freedom_ = 0;
  /// Half an interval's width in standard errors, for entrants that did not run again and for those that did.
  double reach_[2] = {};
  /// A rival that is so many standard errors behind is not worth another trial.
  double clear_gap_ = 0;
};

}  // namespace paceline::stats
