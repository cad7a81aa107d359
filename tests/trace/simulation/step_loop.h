#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string_view>

#include "trace/table.h"

namespace paceline::testing {

/// A data-parallel job whose ranks all draw their work from one distribution, with a mean of 10 ms at a time.
struct StepLoop {
  enum class Work : std::uint8_t {
    /// Normal, with a deviation of 10%.
    kEven,
    /// From 0 to 20 ms.
    kUniform,
    kExponential,
    /// With a deviation of 1 in the logarithm.
    kLogNormal,
    /// With a tail index of 1.5, and so with no finite variance.
    kPareto,
  };
  enum class Layout : std::uint8_t {
    kOneCollective,
    /// Four collectives follow the work at once.
    kBackToBack,
    /// Four collectives of different sizes each follow work that is drawn anew for each.
    kBuckets,
    /// Eight equal collectives each follow work that is drawn once for the step, as the
    /// length of a batch is.
    kLayers,
  };

  int ranks = 4;
  int steps = 60;
  Work work = Work::kEven;
  Layout layout = Layout::kOneCollective;
  std::uint64_t seed = 1;

  int slow_rank = trace::kNoRank;
  double slowdown = 1.3;
  /// How long a rank pauses before the work of a step.
  std::function<trace::Nanoseconds(int rank, int step)> pause;
  /// Whether a step's pauses stand between two barriers.
  std::function<bool(int step)> has_barriers;
};

/// These are in the order of their enumerations.
inline constexpr std::array<std::string_view, 5> kWorkNames = {"even", "uniform", "exponential", "log-normal",
                                                               "Pareto"};
inline constexpr std::array<std::string_view, 4> kLayoutNames = {"one collective", "back to back", "buckets",
                                                                 "layers"};

trace::EventTable simulate(const StepLoop& loop);

struct Verdicts {
  /// The runs with any finding, and those that name the slow rank alone.
  int findings = 0;
  int exact = 0;
};

/// Diagnoses `runs` runs of the loop, with seeds that follow from its own.
Verdicts count_verdicts(StepLoop loop, int runs);

}  // namespace paceline::testing
