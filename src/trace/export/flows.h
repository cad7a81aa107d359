#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "trace/table.h"

namespace paceline::trace::exporting {

/// One span's place on an arrow that runs through the ranks in the order in which they began.
struct FlowStep {
  enum class Place : std::uint8_t { kFirst, kBetween, kLast };

  /// From 1; 0 for a span that is on no flow.
  std::uint32_t flow = 0;
  Place place = Place::kFirst;
};

struct Flows {
  std::uint32_t count = 0;
  /// By rank, then as the rank's `operations`.
  std::map<int, std::vector<FlowStep>> steps;
};

/// Joins the spans of each collective, and each send with its receive.
Flows find_flows(const EventTable& table);

}  // namespace paceline::trace::exporting
