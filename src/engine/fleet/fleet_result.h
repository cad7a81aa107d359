#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/run_state.h"

namespace paceline::engine {

struct Result;

/// A HostVerdict is what a fleet's trials show of a host or a link. They are listed from best to worst.
enum class HostVerdict { kHealthy, kUntested, kSuspect, kSlow, kFailing };
inline const EnumNames<HostVerdict> kHostVerdicts = {"healthy", "untested", "suspect", "slow", "failing"};
inline bool is_proven_bad(HostVerdict verdict) { return verdict >= HostVerdict::kSlow; }

/// A Condition holds the verdict on a host or a pair of hosts, with the trials on which it rests.
struct Condition {
  HostVerdict verdict = HostVerdict::kHealthy;
  /// Why it is not healthy, as a phrase: "compute_gflops 8.6, 50% below its peers' 17.3".
  std::string reason;
  /// The folder of a trial that shows the reason, relative to the run's.
  fs::path evidence;
  int passed = 0;
  int failed = 0;
  int errors = 0;
  /// The median of each measure.
  std::map<std::string, double> metrics;
};

/// A HostResult is one row of the table of hosts.
struct HostResult : Condition {
  std::string name;
  std::vector<HardwareNote> hardware;
  /// It is proven worse than its peers, and does not only miss a floor that they miss too.
  bool needs_draining = false;
};

/// A PairResult holds the trials of two hosts together. Its verdict is on their link alone, so it is
/// `untested` when one of its ends is bad.
struct PairResult : Condition {
  /// Indexes into the hosts, ascending.
  std::size_t first = 0;
  std::size_t second = 0;
};

/// A MeasureResult says what is usual for a measure in one check, and how far a host must fall short of it.
struct MeasureResult {
  std::string check;
  Fleet::Measure measure;
  double typical = 0;
  double margin = 0;
  bool is_of_pairs = false;
};

/// A FleetResult is the result's part for the Fleet design.
struct FleetResult {
  std::vector<HostResult> hosts;
  /// Every pair that was tried in a check of two nodes.
  std::vector<PairResult> pairs;
  std::vector<MeasureResult> measures;
  std::size_t rounds = 0;
  /// The hosts that need draining, in the target's notation.
  std::string exclude;

  /// Returns the pairs whose link is slow, failing or suspect.
  std::vector<const PairResult*> bad_links() const;
  /// "node2 and node6"
  std::string ends_of(const PairResult& pair) const {
    return hosts[pair.first].name + " and " + hosts[pair.second].name;
  }
};

/// Gives the result its `design`, answer, advice and exit status. `result.cases` has the counts already.
void conclude_fleet(const RunState& state, const Fleet& design, const fs::path& folder, Result& result);

/// Adds the design's own fields to result.json.
void add_fleet_fields(const Result& result, Value& root);

}  // namespace paceline::engine
