#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/run_state.h"
#include "stats/ratios.h"

namespace paceline::engine {

struct Result;

/// A BisectResult is the result's part for the Bisect design.
struct BisectResult {
  enum class Verdict : std::uint8_t { kFound, kRange, kGradual, kNoDifference, kUntestable, kInconclusive };
  /// A Side says where a case lies in relation to the change.
  enum class Side : std::uint8_t { kUnknown, kGood, kCandidate, kFirstBad, kBad };

  /// A Tried is a case that had a trial.
  struct Tried {
    std::size_t index = 0;
    /// The case's name, or the start of a commit's hash.
    std::string label;
    /// A commit's subject.
    std::string subject;
    Side side = Side::kUnknown;
    bool is_skipped = false;
    double seconds = 0;
  };

  /// A Range holds the first bad case with the chance `confidence`. Both bounds belong to it.
  struct Range {
    std::size_t first = 0;
    std::size_t last = 0;
    /// Nothing for a gradual change, which has no one place.
    std::optional<double> confidence;
  };

  Verdict verdict = Verdict::kInconclusive;
  /// There is a range only when a change is proven. For `kFound` it has one case.
  std::optional<Range> range;
  /// With a goal, the metric just after the range as a multiple of that just before it.
  std::optional<stats::Estimate> ratio;
  /// In the cases' order.
  std::vector<Tried> tried;

  std::optional<std::size_t> first_bad() const {
    return verdict == Verdict::kFound ? std::optional(range->first) : std::nullopt;
  }
};

std::string_view name_of(BisectResult::Verdict verdict);
/// Returns a word such as "good", "first bad" or "skipped", or nothing while no change is proven.
std::string_view standing_of(const BisectResult::Tried& tried);

/// Gives the result its `design`, answer, advice and exit status. `result.cases` has the counts already.
void conclude_bisect(const RunState& state, const Bisect& design, const fs::path& folder, Result& result);

/// Adds the design's own fields to result.json.
void add_bisect_fields(const Result& result, Value& root);

}  // namespace paceline::engine
