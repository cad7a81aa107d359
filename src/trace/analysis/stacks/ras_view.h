#pragma once

#include <string>
#include <vector>

#include "trace/looks.h"

// This header works out from the reports of NCCL's RAS who holds up whom.
namespace paceline::trace {

/// RasBlame is some processes that RAS points to.
struct RasBlame {
  /// It lacks those that a report does not list, and those whose rank in the job it does not show.
  std::vector<int> ranks;
  std::vector<std::string> hosts;
  /// Empty when RAS points to nobody.
  std::string evidence;
};

/// RasView is what the reports show.
struct RasView {
  /// Collectives were launched between the first report and the last.
  bool moves = false;
  /// There were two reports, whose counts were the same.
  bool stands_still = false;
  RasBlame silent;
  RasBlame failed;
  /// These have launched fewer collectives than their peers, and are ahead on no other communicator.
  RasBlame behind;
};

RasView view_of_ras(const Looks& looks);

}  // namespace paceline::trace
