#pragma once

#include <cstdint>
#include <optional>

#include "trace/table.h"

namespace paceline::trace {

/// The bytes of a rank's input and output buffers that an operation uses, where they follow from it.
struct Traffic {
  std::optional<std::uint64_t> sent;
  std::optional<std::uint64_t> received;
};

Traffic traffic_of(const EventTable& table, int rank, const Operation& operation);

}  // namespace paceline::trace
