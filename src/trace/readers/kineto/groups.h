#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "trace/readers/kineto/matching.h"

namespace paceline::trace::kineto {

/// Works out the members of process groups, and adds them to the table as communicators.
class Groups {
 public:
  Groups(const std::map<int, Participant>& participants, EventTable& table);

  /// The group that an event of `rank` names, or the only one that the job has. Nothing when neither holds.
  std::optional<CommunicatorId> named(int rank, const Group& mention);

  /// An unnamed group, from the ranks that were seen to work together, in order. `size` is 0 when unknown.
  /// Nothing when the files list their groups and none has these ranks.
  std::optional<CommunicatorId> inferred(const std::string& label, const std::vector<int>& ranks, int size);

  /// For what belongs to no known group.
  CommunicatorId unknown();

 private:
  std::vector<int> members_of(const Group& group) const;
  /// Whether a list of so many members may still be made.
  bool afford(int size);
  CommunicatorId add(const std::string& identity, const std::string& name, std::vector<int> members);

  const std::map<int, Participant>& participants_;
  EventTable& table_;
  /// The configured groups' members, by those of them that left a file. Null where two groups differ only in
  /// ranks that left none.
  std::map<std::vector<int>, const Group*> by_present_members_;
  bool only_one_group_ = true;
  std::int64_t members_made_ = 0;
};

}  // namespace paceline::trace::kineto
