#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "inspect/look.h"

// This header has the part of the event table that was seen from outside the job: stacks, and NCCL's RAS.
namespace paceline::trace {

/// RasMember is one rank of one communicator, as RAS names it.
struct RasMember {
  /// Its place in that communicator, or -1 when a report names only the process.
  int position = -1;
  /// Empty, and 0, when RAS has lost track of the process.
  std::string address;
  int pid = 0;

  auto operator<=>(const RasMember&) const = default;
};

/// RasTier is the members that have launched the same number of one kind of collective.
struct RasTier {
  int size = 0;
  /// A report in text lists only small tiers.
  std::vector<RasMember> listed;
};

/// RasCommunicator is what one report says of one communicator.
struct RasCommunicator {
  std::string hash;
  int size = 0;
  /// By the kind of collective, and then by the count. A report in text has only the kinds whose counts
  /// differ.
  std::map<std::string, std::map<std::uint64_t, RasTier>> launches;
  /// The members that answered, where the report lists them.
  std::vector<RasMember> present;
  /// The members whose processes did not answer.
  RasTier silent;
  std::vector<RasMember> failed;
};

/// RasReport is NCCL's own view of a whole job at one moment.
struct RasReport {
  /// The GPUs in the job, which is the size of a communicator of all ranks.
  int world_size = 0;
  std::vector<RasCommunicator> communicators;
};

/// RankLook is what was seen of one rank. In both lists its own process comes first, and then its helpers.
struct RankLook {
  std::string host;
  std::vector<inspect::ProcessLook> moment;
  std::vector<inspect::ProcessLook> profile;
};

/// Looks joins the looks at all of a job's nodes.
struct Looks {
  inspect::StackTable stacks;
  std::map<int, RankLook> ranks;
  /// How long every node was watched. It is 0 for dumps, which have neither times nor counts of wake-ups.
  double seconds = 0;
  int world_size = 0;
  /// The ranks' numbers only count the processes.
  bool ranks_are_guessed = false;
  /// Ranks that were looked for where they belong, and have no process. Each has its host, if that is known.
  std::map<int, std::string> gone;
  std::map<std::string, std::string> host_of_address;
  /// In the order in which they were taken.
  std::vector<RasReport> ras;

  bool has_moment() const {
    for (const auto& [number, rank] : ranks) {
      if (!rank.moment.empty()) return true;
    }
    return false;
  }
};

}  // namespace paceline::trace
