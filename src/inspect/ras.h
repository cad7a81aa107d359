#pragma once

#include <string>
#include <vector>

#include "inspect/sampler.h"

// This header asks NCCL's RAS about a job, and only where that job's own ranks listen.
namespace paceline::inspect {

/// A RasAnswer is what came of asking once. Both parts are empty for a job that has no RAS.
struct RasAnswer {
  /// JSON where NCCL has it, and else verbose text. It covers the whole job, so one node of a job asks.
  std::string report;
  /// Why there is no report, as a sentence for `NodeLook::notes`.
  std::string note;
};

/// Whether one of these ranks listens at its address for RAS. It makes no connection.
bool offers_ras(const std::vector<Subject>& subjects);

/// Takes milliseconds as a rule, some seconds when a rank is stopped, and never more than
/// `kLongestRasSeconds`.
RasAnswer ask_ras(const std::vector<Subject>& subjects);
inline constexpr double kLongestRasSeconds = 15;

/// Adds the report or the note to a look, and the addresses by which RAS names these ranks' node. A node that
/// did not ask passes an empty answer.
void add_ras(const RasAnswer& answer, const std::vector<Subject>& subjects, NodeLook& look);

}  // namespace paceline::inspect
