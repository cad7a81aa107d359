#pragma once

#include <map>

#include "trace/readers/kineto/collectives.h"
#include "trace/table.h"

namespace paceline::trace::kineto {

/// All that one rank's files say of communication. Its spans are on the tracks of the table's rank.
struct Participant {
  RankCollectives found;
  std::vector<Group> configured_groups;
};

/// Turns the ranks' collectives into the table's operations, giving the parts of one collective the same
/// communicator and sequence number. What cannot be matched with confidence gets no sequence number.
void match_collectives(std::map<int, Participant> participants, EventTable& table);

}  // namespace paceline::trace::kineto
