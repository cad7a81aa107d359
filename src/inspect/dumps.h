#pragma once

#include <map>
#include <string>

#include "inspect/look.h"

// This header asks PyTorch's ranks for their flight-recorder dumps, where the job has arranged a way to.
namespace paceline::inspect {

inline constexpr double kLongestDumpSeconds = 10;

/// Returns a fresh dump, pickled or in JSON, of each rank in the look that gives one in time. It adds a note
/// to the look when a rank that offers one does not.
std::map<int, std::string> request_dumps(NodeLook& look);

}  // namespace paceline::inspect
