#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <optional>

#include "stats/summary.h"
#include "trace/readers/kineto/collectives.h"

namespace paceline::trace::kineto {
namespace {

using Pairs = std::vector<std::pair<std::size_t, std::size_t>>;

/// How many collectives apart two traces may begin, when their clocks are too far apart to tell.
constexpr std::ptrdiff_t kWidestShift = 8;
/// Ends of one collective agree no better than this.
constexpr double kJitter = 10 * kMicrosecond;
constexpr double kSameSignature = 1;
constexpr double kOtherSignature = -2;
/// Most traces cover the same steps on all ranks, so lists of one length keep their places unless another
/// pairing is clearly better.
constexpr double kClearlyBetter = 1.5;
constexpr double kShareThatConvinces = 0.8;

double distance(Nanoseconds from, Nanoseconds to) { return static_cast<double>(to - from); }

/// Pairer scores ways to pair two ranks' collectives, and keeps the best.
class Pairer {
 public:
  Pairer(const std::vector<Mark>& reference, const std::vector<Mark>& other, PairingRules rules)
      : reference_(reference), other_(other), rules_(rules) {
    std::vector<double> gaps;
    for (std::size_t next = 1; next < reference.size(); ++next) {
      gaps.push_back(std::abs(distance(reference[next - 1].end, reference[next].end)));
    }
    spacing_ = std::max(gaps.empty() ? 0 : stats::median(gaps, stats::Middle::kUpper), kJitter);
  }

  Pairing run() const {
    Pairs best = by_position(0);
    double best_score = score(best);
    if (is_whole_and_possible(best) && best_score > 0) best_score *= kClearlyBetter;
    const auto consider = [&](Pairs pairs) {
      if (const double own = score(pairs); own > best_score) {
        best = std::move(pairs);
        best_score = own;
      }
    };
    consider(by_time(0));
    for (std::ptrdiff_t shift = 1; shift <= kWidestShift; ++shift) {
      consider(by_position(shift));
      consider(by_position(-shift));
    }
    if (!rules_.same_clock) consider(by_time(clock_offset(best)));
    return checked(best);
  }

 private:
  bool alike(std::size_t left, std::size_t right) const {
    return reference_[left].signature == other_[right].signature;
  }
  double end_offset(std::size_t left, std::size_t right) const {
    return distance(reference_[left].end, other_[right].end);
  }
  bool ran_together(std::size_t left, std::size_t right, double offset) const {
    return distance(reference_[left].end, other_[right].begin) - offset <= kJitter &&
           distance(other_[right].end, reference_[left].begin) + offset <= kJitter;
  }

  /// Closer than the end of either's neighbour could be.
  bool ended_together(std::size_t left, std::size_t right, double offset) const {
    const double shorter = std::min(distance(reference_[left].begin, reference_[left].end),
                                    distance(other_[right].begin, other_[right].end));
    return std::abs(end_offset(left, right) - offset) <= shorter / 4;
  }

  /// Nothing is left over, and the times contradict no pair.
  bool is_whole_and_possible(const Pairs& pairs) const {
    if (pairs.size() != reference_.size() || pairs.size() != other_.size()) return false;
    const double offset = clock_offset(pairs);
    return std::ranges::all_of(pairs, [&](const auto& pair) {
      return !reference_[pair.first].synchronising || ran_together(pair.first, pair.second, offset);
    });
  }

  double clock_offset(const Pairs& pairs) const {
    if (rules_.same_clock) return 0;
    std::vector<double> offsets;
    for (const auto& [left, right] : pairs) {
      if (alike(left, right)) offsets.push_back(end_offset(left, right));
    }
    return offsets.empty() ? 0 : stats::median(offsets, stats::Middle::kUpper);
  }

  /// Roughly the logarithm of how much likelier the ends are if the pairs are true than if they are chance.
  double score(const Pairs& pairs) const {
    double total = 0;
    std::optional<double> previous;
    for (const auto& [left, right] : pairs) {
      if (!alike(left, right)) {
        total += kOtherSignature;
        continue;
      }
      const double offset = end_offset(left, right);
      if (rules_.same_clock) previous = 0;
      total += kSameSignature;
      if (previous) total += std::max(0.0, std::log(spacing_ / (std::abs(offset - *previous) + kJitter)));
      previous = offset;
    }
    return total;
  }

  Pairs by_position(std::ptrdiff_t shift) const {
    Pairs pairs;
    auto left = static_cast<std::size_t>(std::max<std::ptrdiff_t>(shift, 0));
    auto right = static_cast<std::size_t>(std::max<std::ptrdiff_t>(-shift, 0));
    while (left < reference_.size() && right < other_.size()) pairs.emplace_back(left++, right++);
    if (rules_.may_reorder) undo_reordering(pairs);
    return pairs;
  }

  /// Lets the pairs that differ in signature swap partners.
  void undo_reordering(Pairs& pairs) const {
    std::map<std::size_t, std::deque<std::size_t>> offering;
    for (std::size_t place = 0; place < pairs.size(); ++place) {
      if (!alike(pairs[place].first, pairs[place].second))
        offering[other_[pairs[place].second].signature].push_back(place);
    }
    for (auto& [left, right] : pairs) {
      if (alike(left, right)) continue;
      const std::size_t wanted = reference_[left].signature;
      std::deque<std::size_t>& places = offering[wanted];
      const auto is_stale = [&](std::size_t place) {
        return other_[pairs[place].second].signature != wanted ||
               alike(pairs[place].first, pairs[place].second);
      };
      while (!places.empty() && is_stale(places.front())) places.pop_front();
      if (places.empty()) continue;
      const std::size_t partner = places.front();
      places.pop_front();
      offering[other_[right].signature].push_front(partner);
      std::swap(right, pairs[partner].second);
    }
  }

  Pairs by_time(double offset) const {
    const auto apart = [&](std::size_t left, std::size_t right) {
      return std::abs(end_offset(left, right) - offset);
    };
    Pairs pairs;
    for (std::size_t left = 0, right = 0; left < reference_.size() && right < other_.size();) {
      if (left + 1 < reference_.size() && apart(left + 1, right) < apart(left, right)) {
        ++left;
      } else if (right + 1 < other_.size() && apart(left, right + 1) < apart(left, right)) {
        ++right;
      } else if (ran_together(left, right, offset)) {
        pairs.emplace_back(left++, right++);
      } else {
        ++(end_offset(left, right) > offset ? left : right);
      }
    }
    return pairs;
  }

  Pairing checked(const Pairs& pairs) const {
    const double offset = clock_offset(pairs);
    const bool whole = is_whole_and_possible(pairs);
    Pairing pairing;
    double witnesses = 0;
    double agreeing = 0;
    for (const auto& [left, right] : pairs) {
      const bool together = ran_together(left, right, offset);
      if (alike(left, right) || (whole && together) || ended_together(left, right, offset))
        pairing.pairs.emplace_back(left, right);
      if (!reference_[left].synchronising) continue;
      ++witnesses;
      if (alike(left, right) && together) ++agreeing;
    }
    pairing.convincing = !pairing.pairs.empty() && agreeing >= kShareThatConvinces * witnesses;
    return pairing;
  }

  const std::vector<Mark>& reference_;
  const std::vector<Mark>& other_;
  PairingRules rules_;
  /// The usual time from one end to the next.
  double spacing_;
};

}  // namespace

Pairing pair_up(const std::vector<Mark>& reference, const std::vector<Mark>& other, PairingRules rules) {
  return Pairer(reference, other, rules).run();
}

}  // namespace paceline::trace::kineto
