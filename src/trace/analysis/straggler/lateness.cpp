#include "trace/analysis/straggler/lateness.h"

#include <array>
#include <cmath>
#include <numeric>

#include "base/lists.h"
#include "stats/random.h"
#include "stats/rates.h"

namespace paceline::trace {
namespace {

/// The margins by which a member may be late, as shares of a typical member's own time. The narrow ones find
/// a steady straggler in even work, and the wide ones an occasional straggler, or one in work that varies.
constexpr std::array kMargins = {0.1F, 0.3F, 1.0F, 3.0F};
/// A margin lies beyond the step-to-step spread when the peers pass it this many times less often.
constexpr std::uint32_t kLeastOverPeers = 3;
/// A series with fewer rounds is short, and a member with fewer late ones can only be late in most steps.
constexpr std::size_t kManyRounds = 12;
/// Fewer delays than this tell a slow member from a busy machine only when they are long and nearly unbroken.
constexpr std::size_t kLeastAmidNoise = 8;
/// Only plain evidence of dependence makes a series count as fewer rounds than this.
constexpr double kLeastIndependentRounds = 19;
/// This is what `change_over` gives for work with a deviation of about a fifth.
constexpr float kWideSpread = 0.12F;
constexpr double kCautionInWideWork = 10;

/// NoiseMargins says how far an excess must stand out, as a multiple of the peers' own time or else of the
/// noise. Sharing cores stretches equal work unevenly, by up to a half among several ranks. Of two, one may
/// have a core to itself.
struct NoiseMargins {
  double over_peers;
  double over_noise;
};
constexpr NoiseMargins kMarginsInGroup = {0.9, 2};
constexpr NoiseMargins kMarginsInPair = {1.5, 100};

bool is_nearly_always(std::size_t late, std::size_t rounds) {
  return 10 * late >= 9 * rounds && late >= kLeastAmidNoise;
}

/// The median change, over `lag` rounds, in how a member's own time compares with its neighbour's.
float change_over(const RoundTimes& own, std::size_t lag) {
  constexpr std::size_t kSamples = 1000;
  const std::size_t pairs = own.members() - 1;
  const auto contrast = [&](std::size_t round, std::size_t member) {
    return (own[round][member] - own[round][member + 1]) / (own[round][member] + own[round][member + 1] + 1);
  };
  const std::size_t cells = (own.rounds() - lag) * pairs;
  std::vector<float> changes;
  for (std::size_t sample = 0; sample < std::min(cells, kSamples); ++sample) {
    const std::size_t cell = cells <= kSamples ? sample : stats::mix(0, sample) % cells;
    changes.push_back(
        std::abs(contrast(cell / pairs + lag, cell % pairs) - contrast(cell / pairs, cell % pairs)));
  }
  return order_statistic(changes, 0.5);
}

/// How many rounds in a row count as one. A long batch makes its rank late for every collective of the step,
/// which is one piece of evidence. A median is blind to the single change in a rank that turns slow.
double rounds_that_go_together(const RoundTimes& own) {
  const auto rounds = static_cast<double>(own.rounds());
  if (rounds < 1.5 * kLeastIndependentRounds) return 1;
  const std::size_t farthest = own.rounds() / 8;
  const float unrelated = change_over(own, farthest);
  std::size_t lag = 1;
  while (lag < farthest && change_over(own, lag) < 0.7 * unrelated) lag += (lag + 1) / 2;
  if (lag == 1) return 1;
  const double together = 1.25 * static_cast<double>(lag);
  const double most = rounds / kLeastIndependentRounds;
  const bool is_plain = change_over(own, static_cast<std::size_t>(std::ceil(most))) < unrelated / 3;
  return is_plain ? together : std::min(together, most);
}

/// Where work varies widely from step to step, chance alone makes delays that are long enough to matter, so
/// the evidence must be stronger.
double caution_for_spread(const RoundTimes& own) {
  return change_over(own, std::max<std::size_t>(1, own.rounds() / 8)) > kWideSpread ? kCautionInWideWork : 1;
}

/// How many of these rounds count as one, when `together` rounds in a row do.
double mean_cluster(const std::vector<std::uint32_t>& rounds, double together) {
  double clusters = 1;
  for (std::size_t at = 1; at < rounds.size(); ++at)
    clusters += std::min(1.0, (rounds[at] - rounds[at - 1]) / together);
  return static_cast<double>(rounds.size()) / clusters;
}

/// All rounds, and then those of each point of the step that has enough of them.
std::vector<std::vector<std::uint32_t>> rounds_to_test(const SeriesPace& pace) {
  std::vector<std::vector<std::uint32_t>> sets(1 + 2 * std::size_t{pace.places});
  for (std::uint32_t round = 0; round < pace.rounds.size(); ++round) {
    sets.front().push_back(round);
    sets[1 + pace.rounds[round].point()].push_back(round);
  }
  const auto is_needless = [&](const auto& set) {
    return set.size() < kLeastRepeats || set.size() == pace.rounds.size();
  };
  sets.erase(std::remove_if(sets.begin() + 1, sets.end(), is_needless), sets.end());
  return sets;
}

/// Bonferroni's factor for a count over all rounds. The points of the step together get as much of the error
/// rate as that count does, and so does the test for short series.
double tests_over_all_rounds(const SeriesPace& pace, std::size_t points) {
  return static_cast<double>(kMargins.size()) * (points > 0 ? 2 : 1) *
         (pace.rounds.size() < kManyRounds ? 2 : 1);
}

/// LatenessMeter counts each member's late rounds in one series, and tests the counts against chance.
class LatenessMeter {
 public:
  LatenessMeter(const SeriesPace& pace, const RoundTimes& own, const std::vector<Pause>& excused,
                Nanoseconds least_cost, std::optional<Noise> noise)
      : pace_(pace),
        noise_(noise),
        own_(own),
        least_cost_(static_cast<double>(least_cost)),
        is_excused_(own.rounds() * own.members()),
        results_(own.members()) {
    std::vector<double> totals(own.members());
    for (std::size_t round = 0; round < own.rounds(); ++round)
      std::ranges::transform(totals, own[round], totals.begin(), std::plus());
    const std::vector<double> of_peers = medians_of_peers(totals);
    for (std::size_t member = 0; member < totals.size(); ++member) {
      results_[member] = {static_cast<Nanoseconds>(totals[member]),
                          static_cast<Nanoseconds>(of_peers[member])};
    }
    for (const Pause& pause : excused) is_excused_[pause.round * own.members() + pause.member] = true;
  }

  std::vector<Lateness> measure() {
    if (std::ranges::none_of(results_, [&](const Lateness& each) { return is_costly(each); }))
      return results_;
    caution_ = caution_for_spread(pace_.own);
    typical_ = own_.typical();
    const auto sets = rounds_to_test(pace_);
    const double tests = tests_over_all_rounds(pace_, sets.size() - 1);
    const double together = rounds_that_go_together(pace_.own);
    for (const std::vector<std::uint32_t>& rounds : sets) {
      const double as_one = mean_cluster(rounds, together);
      const double points = &rounds == &sets.front() ? 1 : static_cast<double>(sets.size() - 1);
      for (const float margin : kMargins) count_late_rounds(rounds, margin, as_one, tests * points);
    }
    if (own_.rounds() < kManyRounds) test_separation();
    return results_;
  }

 private:
  /// What a member gains in other rounds, or what nobody had to wait for, costs nothing.
  bool is_costly(const Lateness& lateness) const {
    return static_cast<double>(std::min(lateness.own - lateness.typical, pace_.most_blocked)) >= least_cost_;
  }

  const NoiseMargins& usual_margins() const { return own_.members() == 2 ? kMarginsInPair : kMarginsInGroup; }

  float least_excess(float typical, float margin, const NoiseMargins& margins) const {
    double noise = margins.over_peers * typical;
    if (noise_) noise = std::min(noise, margins.over_noise * noise_->mean);
    return std::max({margin * typical, static_cast<float>(noise), pace_.least_excess});
  }

  /// Whether a busy machine could not have made a member late by `excess` in `late` of `rounds` rounds.
  bool is_beyond_noise(double excess, std::size_t late, std::size_t rounds) const {
    const double share = static_cast<double>(late) / static_cast<double>(rounds);
    // A scheduler's time slices can fall in step with a program for a while, so delays of their size must be
    // there nearly always.
    if (excess < longest_scheduling_delay(noise_)) return is_nearly_always(late, rounds);
    if (share >= 0.4 && late >= std::min(rounds - 1, kLeastAmidNoise)) return true;
    if (late < kManyRounds || !noise_) return false;
    return excess * static_cast<double>(late) > 10 * noise_->sum ||
           excess >= std::max(Noise::kSeveralTimeSlices, 10 * noise_->mean);
  }

  void count_late_rounds(const std::vector<std::uint32_t>& rounds, float margin, double together,
                         double tests) {
    std::vector<float> limits = mapped(rounds, [&](std::uint32_t round) { return typical_[round]; });
    const float usual = lower_median(limits);
    // Which of two ranks has a core to itself changes now and then, so a delay that is there nearly always
    // need stand out no further than in a group.
    const NoiseMargins& margins = margin == kMargins.front() && noise_ ? kMarginsInGroup : usual_margins();
    const bool must_be_unbroken =
        least_excess(usual, margin, margins) < least_excess(usual, margin, usual_margins());
    for (float& limit : limits) limit += least_excess(std::max(limit, usual), margin, margins);

    std::vector<std::uint32_t> counts(own_.members());
    double rounds_with_any = 0;
    for (std::size_t at = 0; at < rounds.size(); ++at) {
      const std::span<const float> times = own_[rounds[at]];
      bool has_any = false;
      for (std::size_t member = 0; member < times.size(); ++member) {
        if (times[member] < limits[at]) continue;
        ++counts[member];
        has_any = true;
      }
      if (has_any) ++rounds_with_any;
    }
    if (rounds_with_any < kLeastRepeats) return;
    const double rate =
        std::reduce(counts.begin(), counts.end(), 0.0) / rounds_with_any / static_cast<double>(counts.size());
    const std::vector<std::uint32_t> of_peers = medians_of_peers(counts);

    for (std::size_t member = 0; member < counts.size(); ++member) {
      const std::size_t needed = std::max(kLeastRepeats, std::size_t{kLeastOverPeers} * of_peers[member]);
      if (counts[member] < needed || !is_costly(results_[member])) continue;
      std::vector<float> excesses;
      for (std::size_t at = 0; at < rounds.size(); ++at) {
        const float time = own_[rounds[at]][member];
        if (time >= limits[at] && !is_excused_[rounds[at] * counts.size() + member])
          excesses.push_back(time - typical_[rounds[at]]);
      }
      if (excesses.size() < needed || (must_be_unbroken && !is_nearly_always(excesses.size(), rounds.size())))
        continue;
      // The median keeps one long pause from lending its weight to many trifling delays.
      const double excess = order_statistic(excesses, 0.5);
      const auto late = static_cast<double>(excesses.size());
      if (excess * (late - of_peers[member]) < least_cost_ ||
          !is_beyond_noise(excess, excesses.size(), rounds.size()))
        continue;
      const auto events = static_cast<int>(std::lround(late / together));
      const auto others = static_cast<int>(std::lround((rounds_with_any - late) / together));
      keep(member, tests * stats::binomial_tail({events, events + others}, rate), excesses.size(),
           of_peers[member]);
    }
  }

  /// A few rounds are enough when a member's quickest is slower than the slowest of all its peers, since of
  /// all the ways to deal the times out to the members only one does that.
  void test_separation() {
    const auto slowest =
        static_cast<std::size_t>(std::ranges::max_element(results_, {}, &Lateness::own) - results_.begin());
    std::vector<float> excesses;
    float quickest = own_[0][slowest];
    float of_peers = 0;
    for (std::size_t round = 0; round < own_.rounds(); ++round) {
      quickest = std::min(quickest, own_[round][slowest]);
      excesses.push_back(own_[round][slowest] - typical_[round]);
      for (std::size_t member = 0; member < own_.members(); ++member) {
        if (member != slowest) of_peers = std::max(of_peers, own_[round][member]);
      }
    }
    const std::size_t rounds = own_.rounds();
    if (!is_costly(results_[slowest]) ||
        quickest - of_peers < least_excess(lower_median(typical_), kMargins.front(), usual_margins()) ||
        !is_beyond_noise(lower_median(excesses), rounds, rounds)) {
      return;
    }
    keep(
        slowest,
        2 * std::exp(-stats::log_choose(static_cast<int>(rounds * own_.members()), static_cast<int>(rounds))),
        rounds, 0);
  }

  void keep(std::size_t member, double chance, std::size_t late_rounds, std::uint32_t of_peer) {
    Lateness& result = results_[member];
    chance *= caution_;
    if (chance >= result.chance) return;
    result.chance = chance;
    result.late_rounds = static_cast<std::uint32_t>(late_rounds);
    result.late_rounds_of_peer = of_peer;
  }

  const SeriesPace& pace_;
  std::optional<Noise> noise_;
  const RoundTimes& own_;
  double least_cost_;
  double caution_ = 1;
  std::vector<float> typical_;
  /// By round, and then by member.
  std::vector<bool> is_excused_;
  std::vector<Lateness> results_;
};

}  // namespace

std::vector<Lateness> measure_lateness(const SeriesPace& pace, const RoundTimes& own,
                                       const std::vector<Pause>& excused, Nanoseconds least_cost) {
  std::vector<Lateness> all = LatenessMeter(pace, own, excused, least_cost, pace.noise).measure();
  const std::vector<Lateness> if_quiet = LatenessMeter(pace, own, excused, least_cost, Noise()).measure();
  for (std::size_t member = 0; member < all.size(); ++member)
    all[member].chance_if_quiet = if_quiet[member].chance;
  return all;
}

double least_chance(const SeriesPace& pace) {
  if (pace.rounds.size() < kLeastAmidNoise) return 1;
  const double rounds = static_cast<double>(pace.rounds.size()) / rounds_that_go_together(pace.own);
  return caution_for_spread(pace.own) * tests_over_all_rounds(pace, rounds_to_test(pace).size() - 1) *
         std::pow(static_cast<double>(pace.members.size()), -rounds);
}

}  // namespace paceline::trace
