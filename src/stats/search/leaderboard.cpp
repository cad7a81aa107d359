#include "stats/search/leaderboard.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/lists.h"
#include "stats/rates.h"
#include "stats/summary.h"

namespace paceline::stats {
namespace {

constexpr std::size_t kLeaders = 3;
constexpr std::size_t kLeastReruns = 2;

/// The median of the scores, or their mean when some trials were slow.
double weighed_score(const std::vector<double>& scores, double sign) {
  const SlowTrials slow = find_slow_trials(scores, sign);
  return slow.count > 0 ? slow.mean_score : median(scores);
}

/// The size of the best score, or of the largest when the best is 0.
double unit_for(const std::vector<double>& scores, std::size_t best) {
  const auto size = [](double score) { return std::abs(score); };
  const double unit = size(scores[best] != 0 ? scores[best] : std::ranges::max(scores, {}, size));
  return unit != 0 ? unit : 1;
}

/// A Pool estimates one variance from several samples whose means differ.
struct Pool {
  double squares = 0;
  double freedom = 0;

  void add(const std::vector<double>& values) {
    if (values.size() < 2) return;
    squares += moments(values).variance * static_cast<double>(values.size() - 1);
    freedom += static_cast<double>(values.size() - 1);
  }
  double variance() const { return freedom > 0 ? squares / freedom : 0; }
};

}  // namespace

double cautious_score(const Entrant& entrant, double sign) {
  std::vector<double> values = entrant.first;
  if (entrant.reruns.empty()) return weighed_score(values, sign);
  const auto merit = [sign](double score) { return sign * score; };
  const double ceiling = std::ranges::max(entrant.reruns, {}, merit);
  for (double& value : values) value = std::ranges::min(value, ceiling, {}, merit);
  extend(values, entrant.reruns);
  return weighed_score(values, sign);
}

Leaderboard::Leaderboard(std::vector<Entrant> entrants, double sign)
    : entrants_(std::move(entrants)), sign_(sign), order_(entrants_.size()) {
  bool all_positive = true;
  for (const Entrant& entrant : entrants_) {
    scores_.push_back(cautious_score(entrant, sign_));
    rerun_count_ += entrant.reruns.empty() ? 0 : 1;
    all_positive &= std::ranges::min(entrant.first) > 0 &&
                    (entrant.reruns.empty() || std::ranges::min(entrant.reruns) > 0);
  }
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::stable_sort(order_, std::greater{}, [&](std::size_t i) { return sign_ * scores_[i]; });
  leader_ = order_.front();
  if (!all_positive) unit_ = unit_for(scores_, leader_);
  // A small lead on one score is likely to be luck. A large one may be, but nothing better is known.
  constexpr double kLuckyLead = 0.03;
  const auto confirmed =
      std::ranges::find_if(order_, [&](std::size_t i) { return !entrants_[i].reruns.empty(); });
  if (confirmed != order_.end() && gap(*confirmed, leader_) <= kLuckyLead) leader_ = *confirmed;
  measure_noise();
  if (freedom_ > 0) set_reaches();
}

void Leaderboard::set_reaches() {
  // Half of the error rate goes to the few that ran again, where a narrow interval matters most.
  const auto reach_for = [&](double comparisons) {
    return student_t_quantile(freedom_, 1 - kAlpha / 4 / comparisons);
  };
  const auto count = static_cast<double>(entrants_.size());
  const auto rerun_pairs = static_cast<double>(rerun_count_ * (rerun_count_ - 1)) / 2;
  clear_gap_ = reach_for(std::max(rerun_pairs, 1.0));

  // Re-runs stop when they tell the leaders apart, so each few rounds of them are another chance to do so by
  // luck.
  constexpr double kRoundsPerChance = 3;
  double chances = 1;
  for (const Entrant& entrant : entrants_)
    chances = std::max(chances, static_cast<double>(entrant.reruns.size()) / kRoundsPerChance);
  if (entrants_[leader_].reruns.empty()) {
    // Any entrant could have been the lucky one, and any other the unlucky one.
    reach_[0] = reach_[1] = reach_for(chances * std::max(count * (count - 1) / 2, 1.0));
    return;
  }
  // Those that did not run again are the unluckiest of all entrants, and not only of their own kind.
  reach_[0] = reach_for(chances * count);
  reach_[1] = reach_for(chances * std::max(rerun_pairs, 2.0));
}

double Leaderboard::scaled(double score) const { return unit_ == 0 ? std::log(score) : score / unit_; }

void Leaderboard::measure_noise() {
  constexpr double kOutlierDeviations = 8;
  const auto scale = [&](double score) { return scaled(score); };
  Pool unselected;
  for (const Entrant& entrant : entrants_) unselected.add(mapped(entrant.reruns, scale));
  Pool pool;
  for (std::size_t i = 0; i < entrants_.size(); ++i) {
    std::vector<double> values = entrants_[i].reruns;
    for (const double first : entrants_[i].first) {
      // One outlier among the first scores would inflate the noise, and make every later comparison a tie.
      const bool is_outlier = unselected.freedom >= 2 && !entrants_[i].reruns.empty() &&
                              sign_ * (scaled(first) - scaled(scores_[i])) >
                                  kOutlierDeviations * std::sqrt(unselected.variance());
      if (!is_outlier) values.push_back(first);
    }
    const double plain = weighed_score(values, sign_);
    hopeful_.push_back(scaled(sign_ * plain > sign_ * scores_[i] ? plain : scores_[i]));
    pool.add(mapped(values, scale));
  }
  noise_variance_ = pool.variance();
  freedom_ = pool.freedom;
}

double Leaderboard::gap(std::size_t entrant, std::size_t from) const {
  return sign_ * (scaled(scores_[from]) - scaled(scores_[entrant]));
}

double Leaderboard::gap_error(std::size_t entrant, std::size_t from) const {
  // A median of three or more varies up to this much more than a mean.
  constexpr double kMedianCost = 1.4;
  const auto share = [&](std::size_t i) {
    const auto count = static_cast<double>(entrants_[i].first.size() + entrants_[i].reruns.size());
    return (count > 2 ? kMedianCost : 1) / count;
  };
  return std::sqrt(noise_variance_ * (share(entrant) + share(from)));
}

Interval Leaderboard::gap_interval(std::size_t entrant) const {
  // A cautious score may rest on one unlucky re-run alone, so caution must not count against either side.
  const double radius = reach_[entrants_[entrant].reruns.empty() ? 0 : 1] * gap_error(entrant, leader_);
  return {sign_ * (scaled(scores_[leader_]) - hopeful_[entrant]) - radius,
          sign_ * (hopeful_[leader_] - scaled(scores_[entrant])) + radius};
}

Estimate Leaderboard::ratio(std::size_t entrant) const {
  const auto back = [&](double behind) {
    return unit_ == 0 ? std::exp(-sign_ * behind) : 1 - sign_ * behind;
  };
  const double value = back(gap(entrant, leader_));
  if (freedom_ == 0) return {value, std::nullopt};
  const Interval behind = gap_interval(entrant);
  const auto [low, high] = std::minmax({back(behind.low), back(behind.high)});
  return {value, Interval{low, high}};
}

std::vector<std::size_t> Leaderboard::ties() const {
  // One that was not run again is named only if it is close enough to have deserved it.
  constexpr double kNear = 2;
  std::vector<std::size_t> tied;
  for (const std::size_t i : order_) {
    const bool is_close = entrants_[i].reruns.empty() ? gap(i, leader_) <= kNear * gap_error(i, leader_)
                                                      : gap_interval(i).low <= 0;
    if (i != leader_ && is_close) tied.push_back(i);
  }
  return tied;
}

std::vector<std::size_t> Leaderboard::contenders(int most_reruns) const {
  const auto reruns = [&](std::size_t i) { return entrants_[i].reruns.size(); };
  const std::size_t top = order_.front();
  std::vector<std::size_t> wanted = {top};
  for (std::size_t place = 1; place < std::min(order_.size(), kLeaders); ++place) {
    const std::size_t rival = order_[place];
    if (reruns(top) == 0 || gap(rival, top) < clear_gap_ * gap_error(rival, top)) wanted.push_back(rival);
  }
  if (wanted.size() == 1 && reruns(top) >= kLeastReruns) return {};
  const std::size_t fewest = reruns(std::ranges::min(wanted, {}, reruns));
  std::erase_if(wanted, [&](std::size_t i) {
    return reruns(i) > fewest || std::ssize(entrants_[i].reruns) >= most_reruns;
  });
  return wanted;
}

bool Leaderboard::is_all_noise() const {
  constexpr double kClearly = 2.5;
  const auto values = mapped(scores_, [&](double score) { return scaled(score); });
  return moments(values).variance <= kClearly * noise_variance_;
}

}  // namespace paceline::stats
