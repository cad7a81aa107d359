#pragma once

#include <array>
#include <cstdint>
#include <map>

#include "trace/readers/npkit/dump.h"
#include "trace/readers/npkit/events.h"

namespace paceline::trace::npkit {

/// What can be learnt of a dump before knowing what its ids mean.
struct Survey {
  using Counts = std::array<std::int64_t, kEventIds>;

  /// Records by id.
  Counts gpu{};
  Counts cpu{};
  /// GPU files by the ids of their first two records.
  std::map<std::pair<std::uint8_t, std::uint8_t>, std::int64_t> gpu_beginnings;
  /// The first record's time in each CPU file, and by id in each GPU file as if it were a CPU time.
  Nanoseconds earliest_cpu = kLatestTime;
  std::map<std::uint8_t, Nanoseconds> earliest_gpu_first;
  bool looks_like_amd = false;

  /// How many records contradict this numbering.
  std::int64_t misfits(const Events& events) const;
  /// The time of the earliest record that has one, or 0.
  Nanoseconds start(const Events& events) const;
};

Survey survey_dump(const Dump& dump, EventTable& table);

const Flavour& likeliest_flavour(const Survey& survey);

}  // namespace paceline::trace::npkit
