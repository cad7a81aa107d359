#include "stats/group_testing.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace paceline::stats {
namespace {

/// A Tally counts trials, and those that reached each of the two bad levels.
struct Tally {
  int trials = 0;
  int bad = 0;
  int severe = 0;

  void add(Severity severity, int times = 1) {
    trials += times;
    bad += severity != Severity::kGood ? times : 0;
    severe += severity == Severity::kSevere ? times : 0;
  }
  Tally operator-(const Tally& part) const {
    return {trials - part.trials, bad - part.bad, severe - part.severe};
  }
  bool is_mostly_bad() const { return 2 * bad > trials; }
};

/// A Culprit is one guess at the share of its trials that a bad member spoils, with the guess's weight.
struct Culprit {
  double share = 0;
  double weight = 0;
};
constexpr std::array<Culprit, 3> kIntermittentCulprits = {{{0.35, 0.8}, {0.7, 0.1}, {0.97, 0.1}}};
constexpr std::array<Culprit, 2> kSteadyCulprits = {{{0.7, 0.5}, {0.97, 0.5}}};

double log_beta_function(double a, double b) { return std::lgamma(a) + std::lgamma(b) - std::lgamma(a + b); }

/// The Bayes factor at one level. The background's rate has Jeffreys' prior, updated by `others`.
double culprit_factor(Count own, Count others, std::span<const Culprit> culprits) {
  const double bad = others.events + 0.5;
  const double good = others.trials - others.events + 0.5;
  const int passes = own.trials - own.events;
  const double log_usual = log_beta_function(bad + own.events, good + passes) - log_beta_function(bad, good);
  double factor = 0;
  for (const auto& [share, weight] : culprits) {
    const double rate = 1 - (1 - share) * good / (bad + good);
    constexpr double kLargestExponent = 600;
    factor += weight * std::exp(std::min(kLargestExponent, own.events * std::log(rate) +
                                                               passes * std::log1p(-rate) - log_usual));
  }
  return factor;
}

double log_culprit_evidence(const Tally& own, const Tally& others, std::span<const Culprit> culprits) {
  return std::log((culprit_factor({own.bad, own.trials}, {others.bad, others.trials}, culprits) +
                   culprit_factor({own.severe, own.trials}, {others.severe, others.trials}, culprits)) /
                  2);
}

/// The log likelihood ratio of a member's own rate to `usual`, or 0 when its own is no higher.
double suspicion_of(const Tally& own, double usual) {
  if (own.bad <= usual * own.trials) return 0;
  const double rate = static_cast<double>(own.bad) / own.trials;
  const int good = own.trials - own.bad;
  return own.bad * std::log(rate / usual) + (good > 0 ? good * std::log((1 - rate) / (1 - usual)) : 0);
}

/// A GroupTester blames what the evidence allows, sets aside the trials that this explains, and looks again.
class GroupTester {
 public:
  GroupTester(std::size_t members, const std::vector<GroupTrial>& trials, const GroupRule& rule)
      : trials_(trials), rule_(rule), joined_(members), explained_(trials.size()) {
    found_.members.resize(members);
    for (std::size_t trial = 0; trial < trials.size(); ++trial) {
      for (const std::size_t member : trials[trial].members) joined_[member].push_back(trial);
      pair_trials_ += trials[trial].members.size() == 2 ? 1 : 0;
    }
  }

  GroupStandings run() {
    do survey();
    while (judge_members() || judge_pairs());
    for (const auto& [pair, record] : found_.pairs) {
      if (record.standing != Standing::kUnproven) continue;
      for (const std::size_t end : {pair.first, pair.second}) {
        Standing& standing = found_.members[end].standing;
        if (standing == Standing::kCleared) standing = Standing::kUnproven;
      }
    }
    return std::move(found_);
  }

 private:
  static constexpr double kDoubtful = 2;
  /// The share of the error rate that is kept for pairs.
  static constexpr double kPairsShare = 0.2;

  /// Chooses the trials that show the background: those with no doubtful member. A member's doubt is taken
  /// from its other trials, since a choice that looked at the trial itself would make the background seem too
  /// good.
  void survey() {
    tallies_.assign(joined_.size(), {});
    Tally all;
    for (std::size_t trial = 0; trial < trials_.size(); ++trial) {
      if (explained_[trial]) continue;
      all.add(trials_[trial].severity);
      for (const std::size_t member : trials_[trial].members) tallies_[member].add(trials_[trial].severity);
    }
    found_.unexplained = {all.bad, all.trials};
    background_ = {};
    is_background_.assign(trials_.size(), false);
    for (std::size_t trial = 0; trial < trials_.size(); ++trial) {
      const auto is_doubtful = [&](std::size_t member) { return doubt(member, trial) >= kDoubtful; };
      if (explained_[trial] || std::ranges::any_of(trials_[trial].members, is_doubtful)) continue;
      is_background_[trial] = true;
      background_.add(trials_[trial].severity);
    }
  }

  double doubt(std::size_t member, std::size_t left_out) const {
    Tally rest = tallies_[member];
    rest.add(trials_[left_out].severity, -1);
    return suspicion_of(rest, found_.unexplained.rate());
  }

  /// A good trial speaks for all its members. A bad one does not count against a member when another is
  /// clearly more doubtful.
  bool counts_for(std::size_t member, std::size_t trial) const {
    if (trials_[trial].severity == Severity::kGood) return true;
    if (explained_[trial]) return false;
    const double enough = std::max(kDoubtful, doubt(member, trial) + 1);
    return std::ranges::none_of(trials_[trial].members, [&](std::size_t other) {
      return other != member && doubt(other, trial) >= enough;
    });
  }

  bool judge_members() {
    const auto tried = std::ranges::count_if(joined_, [](const auto& trials) { return !trials.empty(); });
    const double alpha = rule_.alpha * (pair_trials_ > 0 ? 1 - kPairsShare : 1);
    std::vector<std::size_t> blamed;
    for (std::size_t member = 0; member < joined_.size(); ++member) {
      GroupRecord& record = found_.members[member];
      if (record.standing == Standing::kBlamed) continue;
      record = judge_member(member, std::log(static_cast<double>(tried) / alpha));
      if (record.standing == Standing::kBlamed) blamed.push_back(member);
    }
    for (const std::size_t member : blamed) {
      for (const std::size_t trial : joined_[member]) explained_[trial] = true;
    }
    return !blamed.empty();
  }

  GroupRecord judge_member(std::size_t member, double needed) const {
    Tally own;
    Tally others = background_;
    for (const std::size_t trial : joined_[member]) {
      if (counts_for(member, trial)) own.add(trials_[trial].severity);
      if (is_background_[trial]) others.add(trials_[trial].severity, -1);
    }
    GroupRecord record{.bad = {own.bad, own.trials}};
    record.standing = own.trials >= rule_.fewest_trials ? Standing::kCleared : Standing::kUnproven;
    if (own.bad == 0) return record;
    record.log_evidence = evidence(own, others);
    if (!is_plausible(own, others, record.log_evidence)) return record;
    constexpr int kFewestTrialsToBlame = 3;
    const bool is_proven = own.bad >= 2 && std::ssize(joined_[member]) >= kFewestTrialsToBlame &&
                           record.log_evidence >= needed &&
                           stands_without_any_partner(member, own, others, needed);
    record.standing = is_proven ? Standing::kBlamed : Standing::kSuspect;
    return record;
  }

  double evidence(const Tally& own, const Tally& others) const {
    return rule_.is_intermittent ? log_culprit_evidence(own, others, kIntermittentCulprits)
                                 : log_culprit_evidence(own, others, kSteadyCulprits);
  }

  bool is_plausible(const Tally& own, const Tally& others, double log_evidence) const {
    constexpr double kLeastExcess = 0.05;
    if (!rule_.is_intermittent) return 2 * own.bad >= own.trials;
    // However often the others fail, a member that has never passed is not cleared.
    if (own.bad == own.trials) return true;
    const double usual = Count{others.bad, others.trials}.rate();
    if (Count{own.bad, own.trials}.rate() <= usual + kLeastExcess) return false;
    // Once a culprit explains the trouble, a second is less likely, and weak evidence is not worth more
    // rounds.
    constexpr double kWorthFollowing = 6;
    if (found_.unexplained.trials < std::ssize(trials_)) return log_evidence > std::log(kWorthFollowing);
    // A small fleet knows its background too poorly for the evidence to grow, so few bad trials clear a
    // member only when a culprit would hardly have had so few.
    constexpr double kCulpritsShare = 0.35;
    constexpr int kEnoughBackground = 60;
    return log_evidence > 0 || (others.trials < kEnoughBackground &&
                                binomial_tail({own.bad + 1, own.trials}, kCulpritsShare) < 1 - kAlpha);
  }

  /// Returns the member's trials with each partner, of those that `is_wanted`.
  template <typename IsWanted>
  std::map<std::size_t, Tally> by_partner(std::size_t member, IsWanted is_wanted) const {
    std::map<std::size_t, Tally> shared;
    for (const std::size_t trial : joined_[member]) {
      if (!is_wanted(trial)) continue;
      for (const std::size_t other : trials_[trial].members) {
        if (other != member) shared[other].add(trials_[trial].severity);
      }
    }
    return shared;
  }

  /// Many bad trials with one partner may be that partner's doing, or their link's, so they count as one.
  bool stands_without_any_partner(std::size_t member, const Tally& own, const Tally& others,
                                  double needed) const {
    std::size_t bad_partners = 0;
    const auto shared = by_partner(member, [&](std::size_t trial) { return counts_for(member, trial); });
    for (const auto& [partner, together] : shared) {
      bad_partners += 2 * together.bad >= together.trials ? 1 : 0;
      if (together.bad < 2) continue;
      Tally apart = own - together;
      apart.add(together.severe > 0 ? Severity::kSevere : Severity::kBad);
      if (apart.bad < 2 || evidence(apart, others) < needed) return false;
    }
    return rule_.is_intermittent || 2 * bad_partners >= shared.size();
  }

  /// Whether an end of a pair is good with its other partners: cleared when that is proven, unproven when it
  /// needs more trials, and suspect when it is not.
  Standing standing_with_others(std::size_t end, std::size_t other_end, int needed) const {
    int good = 0;
    int good_partners = 0;
    int bad_partners = 0;
    for (const auto& [partner, together] :
         by_partner(end, [&](std::size_t trial) { return !explained_[trial]; })) {
      if (partner == other_end) continue;
      good += together.trials - together.bad;
      ++(together.is_mostly_bad() ? bad_partners : good_partners);
    }
    if (bad_partners > 0 && bad_partners >= good_partners) return Standing::kSuspect;
    return good >= needed ? Standing::kCleared : Standing::kUnproven;
  }

  /// Whether a pair's trials went badly more often than an intermittent fault of this end would explain.
  bool is_worse_than_end(const Tally& pair, std::size_t end) const {
    constexpr double kMostChance = 5e-4;
    const Tally rest = tallies_[end] - pair;
    return !rule_.is_intermittent || p_fewer({rest.bad, rest.trials}, {pair.bad, pair.trials}) <= kMostChance;
  }

  bool judge_pairs() {
    std::erase_if(found_.pairs, [](const auto& entry) { return entry.second.standing != Standing::kBlamed; });
    std::map<MemberPair, std::vector<std::size_t>> troubled;
    for (std::size_t trial = 0; trial < trials_.size(); ++trial) {
      const auto& [members, severity] = trials_[trial];
      if (members.size() == 2 && severity != Severity::kGood && !explained_[trial])
        troubled.try_emplace({members[0], members[1]});
    }
    for (auto& [pair, trials] : troubled) {
      for (const std::size_t trial : joined_[pair.first]) {
        if (trials_[trial].members.back() == pair.second) trials.push_back(trial);
      }
      if (const GroupRecord record = judge_pair(pair, trials); record.standing != Standing::kCleared)
        found_.pairs[pair] = record;
    }
    bool blames = false;
    for (const auto& [pair, trials] : troubled) {
      const auto record = found_.pairs.find(pair);
      if (record == found_.pairs.end() || record->second.standing != Standing::kBlamed) continue;
      for (const std::size_t trial : trials) explained_[trial] = true;
      blames = true;
    }
    return blames;
  }

  GroupRecord judge_pair(const MemberPair& pair, const std::vector<std::size_t>& trials) const {
    Tally own;
    Tally others = background_;
    for (const std::size_t trial : trials) {
      own.add(trials_[trial].severity);
      if (is_background_[trial]) others.add(trials_[trial].severity, -1);
    }
    GroupRecord record{Standing::kCleared, {own.bad, own.trials}};
    // A flaky end can spoil several trials of one pair in a row, so a failing link must fail nearly always.
    if (rule_.is_intermittent ? 5 * own.bad < 4 * own.trials : !own.is_mostly_bad()) return record;
    record.log_evidence = log_culprit_evidence(own, others, kSteadyCulprits);
    const auto members = static_cast<double>(joined_.size());
    const double tried = std::min(static_cast<double>(pair_trials_), members * (members - 1) / 2);
    const bool is_proven = own.bad >= 3 && is_worse_than_end(own, pair.first) &&
                           is_worse_than_end(own, pair.second) &&
                           record.log_evidence >= std::log(tried / (rule_.alpha * kPairsShare));
    // Two good trials of each end are reason to try the pair again, but blame needs as many as clear a
    // member.
    const int needed = std::max(2, is_proven ? rule_.fewest_trials : 0);
    const Standing ends = std::max(standing_with_others(pair.first, pair.second, needed),
                                   standing_with_others(pair.second, pair.first, needed));
    if (ends == Standing::kUnproven) record.standing = Standing::kUnproven;
    if (ends == Standing::kCleared) record.standing = is_proven ? Standing::kBlamed : Standing::kSuspect;
    return record;
  }

  const std::vector<GroupTrial>& trials_;
  const GroupRule& rule_;
  /// Each member's trials.
  std::vector<std::vector<std::size_t>> joined_;
  std::size_t pair_trials_ = 0;
  std::vector<bool> explained_;
  std::vector<bool> is_background_;
  /// Each member's unexplained trials.
  std::vector<Tally> tallies_;
  Tally background_;
  GroupStandings found_;
};

}  // namespace

GroupStandings test_groups(std::size_t members, const std::vector<GroupTrial>& trials,
                           const GroupRule& rule) {
  return GroupTester(members, trials, rule).run();
}

}  // namespace paceline::stats
