#pragma once

#include <string>
#include <vector>

#include "job/finding.h"
#include "trace/table.h"

// The phrases that evidence is made of.
namespace paceline::trace {

/// "rank 3", "ranks 0-3, 7"; a long list is cut.
std::string ranks_text(const std::vector<int>& ranks);
/// "rank 3 on node7"
std::string rank_text(const EventTable& table, int rank);
std::string time_text(Nanoseconds time);
std::string sentence(std::string text);

/// "MPI_Allreduce #12 on MPI_COMM_WORLD", "ncclSend to rank 3 on pipeline"
std::string operation_text(const EventTable& table, const Operation& operation);
/// "was killed by SIGSEGV"
std::string ending_text(const Ending& ending);

/// With the ranks in order, their hosts, and in `details.culprits` each one's host, pid and last operation.
Finding make_finding(const EventTable& table, FindingKind kind, std::vector<int> ranks, std::string evidence);

}  // namespace paceline::trace
