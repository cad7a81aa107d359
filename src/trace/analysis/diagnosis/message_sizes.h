#pragma once

#include <optional>

#include "trace/analysis/diagnosis/mismatch.h"

namespace paceline::trace {

/// NCCL needs a send and its receive to have one size, where MPI lets the receive have room to spare. A wrong
/// split in an all-to-all breaks that.
std::optional<Mismatch> find_unequal_messages(const EventTable& table, const Matching& matching);

}  // namespace paceline::trace
