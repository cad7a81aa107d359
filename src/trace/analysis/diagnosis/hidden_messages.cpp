#include "trace/analysis/diagnosis/hidden_messages.h"

#include <fmt/format.h>

#include <set>

#include "trace/analysis/diagnosis/wording.h"

namespace paceline::trace {

Finding without_unseen_waiters(const EventTable& table, const WaitGraph& graph, const Finding& hang) {
  std::vector<int> culprits;
  std::vector<int> doubtful;
  for (const int number : hang.ranks) {
    const auto rank = table.ranks.find(number);
    const bool may_be_waiting = rank != table.ranks.end() && rank->second.hides_messages &&
                                !graph.is_stuck(number) && !graph.standing(number).is_silent &&
                                !rank->second.ending.is_clean_exit();
    (may_be_waiting ? doubtful : culprits).push_back(number);
  }
  if (doubtful.empty()) return hang;
  Finding finding = make_finding(
      table, FindingKind::kHang, culprits,
      fmt::format(
          "{} The flight recorder leaves out Gloo's sends and receives, and {} may be waiting in one, so "
          "this evidence cannot tell culprit from victim there. `paceline trace` records them.",
          hang.evidence, ranks_text(doubtful)));
  for (const auto& [key, value] : hang.details.entries()) {
    if (key != "culprits") finding.details.set(key, value);
  }
  std::set<int> suspects(doubtful.begin(), doubtful.end());
  for (const Value& rank : hang.details["suspects"].items())
    suspects.insert(static_cast<int>(rank.integer()));
  finding.details.set("suspects", std::vector<int>(suspects.begin(), suspects.end()));
  return finding;
}

}  // namespace paceline::trace
