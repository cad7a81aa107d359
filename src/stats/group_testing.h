#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "stats/rates.h"

// Group testing finds the members, or the pairs of members, that spoil the trials of the groups that they
// join.
//
// Trials also go bad for no member's reason, at a background rate that is not known. So a member is weighed
// by a Bayes factor: "it spoils a good share of its trials" against "it is like the others", whose rate is
// learnt from the trials without it. Blame needs a factor of the number of members over `alpha`. That bounds
// the chance of any false blame however often one looks, and assumes no shape of the noise.
namespace paceline::stats {

/// A Severity says how bad a trial was. Evidence is taken at both levels, as a severe trial is rarer by
/// chance.
enum class Severity { kGood, kBad, kSevere };

/// A GroupTrial is one trial of some members together.
struct GroupTrial {
  /// Ascending.
  std::span<const std::size_t> members;
  Severity severity = Severity::kGood;
};

/// A GroupRule says what sort of fault is sought, and how sure blame must be.
struct GroupRule {
  /// A culprit may spoil as few as a third of its trials. Otherwise it spoils most of them.
  bool is_intermittent = false;
  /// The fewest trials that can clear a member.
  int fewest_trials = 2;
  /// The bound on the chance of any false blame, of members and pairs together.
  double alpha = kAlpha;
};

/// A Standing is what the trials so far show of a member or a pair.
enum class Standing {
  kCleared,
  /// A member needs more trials. A pair went badly, and its ends need more trials with others.
  kUnproven,
  /// It went badly too often to be cleared, and too seldom to be blamed.
  kSuspect,
  kBlamed,
};

/// A GroupRecord holds the standing of a member or a pair, and the trials on which that rests.
struct GroupRecord {
  Standing standing = Standing::kUnproven;
  /// Bad trials that another member explains are left out.
  Count bad;
  double log_evidence = 0;
};

using MemberPair = std::pair<std::size_t, std::size_t>;

/// GroupStandings holds all that `test_groups` finds.
struct GroupStandings {
  std::vector<GroupRecord> members;
  /// Only the pairs that are not cleared, and only from trials of two members.
  std::map<MemberPair, GroupRecord> pairs;
  /// The trials that hold no blamed member and are not of a blamed pair.
  Count unexplained;
};

GroupStandings test_groups(std::size_t members, const std::vector<GroupTrial>& trials, const GroupRule& rule);

}  // namespace paceline::stats
