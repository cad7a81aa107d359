#pragma once

#include <string>
#include <vector>

#include "race/damage.h"

namespace paceline::race {

/// The judgement on one piece of damage, however many ranks saw it.
struct Verdict {
  /// The sighting that lies closest to the cause.
  Damage damage;
  /// The ranks that saw it.
  std::vector<int> observers;
  /// Empty when the evidence singles out no rank. Then, and only then, there are suspects.
  std::vector<int> culprits;
  std::vector<int> suspects;
  std::string reason;
  /// It rests on who saw the damage, and a follow-up may overturn it.
  bool presumed = false;
};

/// Judges all that the ranks saw in one iteration and its follow-up. A rank with no entry for a task must
/// have found that task's buffers intact.
std::vector<Verdict> judge(const Plan& plan, const std::vector<Damage>& seen);

}  // namespace paceline::race
