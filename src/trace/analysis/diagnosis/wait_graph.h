#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "trace/analysis/diagnosis/final_state.h"
#include "trace/table.h"

// This header follows who waits for whom, to a rank that waits for nobody or to a deadlock.
namespace paceline::trace {

/// DeadEnd says where following the waits ends: one rank that waits for nobody, or a cycle with no way out.
struct DeadEnd {
  /// Ascending.
  std::vector<int> ranks;
  bool is_cycle = false;
};

/// WaitGraph says who waits for whom at the end of the record. A collective is a node between its waiters and
/// the members that they lack, so that the graph grows with the ranks and not with their square.
class WaitGraph {
 public:
  /// One operation that ranks are stuck in.
  struct Hold {
    const Operation* operation;
    std::vector<int> waiters;
    std::vector<int> awaited;
    /// A member has finished it, or may have.
    bool passed_by_some = false;
    /// One of `awaited` has not even issued it.
    bool lacks_a_call = false;
  };

  explicit WaitGraph(const EventTable& table);

  const std::vector<Hold>& holds() const { return holds_; }
  /// This may be called only when `holds` is not empty.
  const FinalState& final_state(int rank) const { return states_[static_cast<std::size_t>(rank)]; }
  bool is_stuck(int rank) const { return !states_.empty() && !final_state(rank).stuck_in.empty(); }
  /// Whether the rank is stuck only in work that runs in the background, and was seen doing something else.
  bool goes_on(int rank) const {
    return is_stuck(rank) && final_state(rank).beside_work == BesideWork::kGoesOn;
  }
  /// The indices into `holds` of the operations that the rank is stuck in.
  const std::vector<std::size_t>& holds_of(int rank) const {
    return holds_of_[static_cast<std::size_t>(rank)];
  }

  /// The dead ends that the waits of `waiters` lead to, by lowest rank.
  std::vector<DeadEnd> dead_ends_from(const std::vector<int>& waiters) const;
  /// The other ranks whose waits lead to any of `ranks`, ascending.
  std::vector<int> held_up_by(const std::vector<int>& ranks) const;
  std::vector<int> stuck_ranks() const;

 private:
  std::vector<FinalState> states_;
  std::vector<Hold> holds_;
  std::vector<std::vector<std::size_t>> holds_of_;
};

/// For a rank that others wait for and that seems to wait for nobody: the ranks that may be holding it up all
/// the same, in work whose end was not recorded. Empty when the record speaks against that.
std::vector<int> unseen_holders_of(const EventTable& table, const WaitGraph& graph, int rank);

/// Blame names the culprits of a deadlock, with the evidence.
struct Blame {
  std::vector<int> ranks;
  std::string evidence;
};

/// Names the ranks that stepped out of line where the cycle shows them, and otherwise all that are in it.
Blame explain_deadlock(const EventTable& table, const WaitGraph& graph, const std::vector<int>& cycle);

/// Whether the cycle is only one batch of sends and receives on GPUs, each of whose ends has been issued.
bool is_one_exchange(const EventTable& table, const WaitGraph& graph, const std::vector<int>& cycle);

/// Why `blame` may be wrong, when one rank of a cycle may be stalled elsewhere instead of waiting.
std::optional<std::string> doubt_about_cycle(const EventTable& table, const WaitGraph& graph,
                                             const DeadEnd& end, const Blame& blame);

}  // namespace paceline::trace
