#include "trace/analysis/stacks/culprit_lines.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "job/fields.h"
#include "trace/analysis/diagnosis/wording.h"
#include "trace/analysis/stacks/profiles.h"

namespace paceline::trace {
namespace {

constexpr std::size_t kMostCulpritLines = 3;
constexpr int kMostStragglersCompared = 16;

/// CulpritLine is one culprit's stack, and a sentence on it.
struct CulpritLine {
  inspect::StackId stack = 0;
  std::string text;
};

/// LineFinder finds the lines of one finding's culprits.
class LineFinder {
 public:
  LineFinder(const EventTable& table, const Standings& standings, const Finding& finding)
      : table_(table), standings_(standings), sites_(standings.sites()), finding_(finding) {}

  std::optional<CulpritLine> line_of(int rank) const {
    if (finding_.kind == FindingKind::kStraggler) return extra_time(rank);
    if (finding_.kind == FindingKind::kCrash) return recorded_call(rank);
    if (finding_.kind == FindingKind::kMismatch) {
      if (auto call = recorded_call(rank)) return call;
    }
    const auto seen = standings_.all().find(rank);
    if (seen == standings_.all().end() || !seen->second.root.stack)
      return finding_.kind == FindingKind::kHang ? recorded_call(rank) : std::nullopt;
    // A rank that has gone on since a mismatch no longer shows where that was.
    if (finding_.kind == FindingKind::kMismatch && seen->second.stance == Stance::kMoves) return std::nullopt;
    return CulpritLine{*seen->second.root.stack, standings_.place_text(rank, ranks_text({rank}))};
  }

  /// Where the ranks that are not to blame stand.
  std::string others_text() const {
    const auto is_other = [&](int rank) { return !std::ranges::binary_search(finding_.ranks, rank); };
    if (finding_.kind != FindingKind::kHang && finding_.kind != FindingKind::kMismatch) return "";
    if (!standings_.all().empty())
      return standings_.waiters_text(those(standings_.ranks_that(Stance::kWaits), is_other), false);
    const auto& others = finding_.details[finding_.kind == FindingKind::kHang ? "waiting" : "involved"];
    for (const int rank : those(integers_of(others), is_other)) {
      if (const auto call = recorded_call(rank)) return call->text;
    }
    return "";
  }

 private:
  /// The call that a flight recorder has the frames of: the disputed one, the oldest unfinished one, or the
  /// last.
  std::optional<CulpritLine> recorded_call(int number) const {
    const Rank& rank = table_.record_of(number);
    for (const auto& [index, stack] : rank.call_stacks) {
      const Operation& operation = rank.operations[index];
      const bool is_disputed =
          finding_.details["communicator"].text() == table_.communicator_of(operation).name &&
          static_cast<std::uint64_t>(finding_.details["sequence"].integer()) == operation.sequence;
      const bool is_open = operation.state == State::kUnfinished;
      if (finding_.kind == FindingKind::kMismatch ? is_disputed : is_open)
        return CulpritLine{stack, fmt::format("Rank {} called {}.", number, sites_.call_text(stack))};
      if (finding_.kind != FindingKind::kMismatch && index + 1 == rank.operations.size())
        return CulpritLine{stack,
                           fmt::format("The last call of rank {} was {}.", number, sites_.call_text(stack))};
    }
    return std::nullopt;
  }

  std::optional<CulpritLine> extra_time(int rank) const {
    // Each comparison reads all profiles.
    if (std::ranges::find(finding_.ranks, rank) - finding_.ranks.begin() >= kMostStragglersCompared)
      return std::nullopt;
    const std::optional<ExtraTime> extra = extra_time_of(rank, finding_.ranks, table_.looks, sites_);
    return extra ? std::optional(CulpritLine{extra->stack, extra->text}) : std::nullopt;
  }

  const EventTable& table_;
  const Standings& standings_;
  const Sites& sites_;
  const Finding& finding_;
};

/// A trace may lack a rank that a look has seen, or has missed on a known host.
void add_whereabouts(const Looks& looks, int rank, Value& culprit, std::set<std::string>& hosts) {
  std::string host = looks.gone.contains(rank) ? looks.gone.at(rank) : "";
  if (const auto seen = looks.ranks.find(rank); seen != looks.ranks.end() && !seen->second.moment.empty()) {
    host = seen->second.host;
    if (culprit["pid"].is_null()) culprit.set("pid", seen->second.moment.front().pid);
  }
  if (host.empty() || !culprit["host"].is_null()) return;
  culprit.set("host", host);
  hosts.insert(host);
}

}  // namespace

void add_culprit_lines(const EventTable& table, const Standings& standings, bool is_told, Finding& finding) {
  const LineFinder finder(table, standings, finding);
  std::set<std::string> hosts(finding.hosts.begin(), finding.hosts.end());
  std::vector<std::string> sentences;
  Value::List culprits = finding.details["culprits"].items();
  for (Value& culprit : culprits) {
    const int rank = static_cast<int>(culprit["rank"].integer());
    add_whereabouts(table.looks, rank, culprit, hosts);
    const std::optional<CulpritLine> line = finder.line_of(rank);
    culprit.set("stack", line ? list_value(standings.sites().shown(line->stack)) : Value::list());
    if (line && sentences.size() < kMostCulpritLines) sentences.push_back(line->text);
  }
  sentences.push_back(finder.others_text());
  finding.details.set("culprits", std::move(culprits));
  finding.hosts.assign(hosts.begin(), hosts.end());
  for (const std::string& text : sentences) {
    if (!is_told && !text.empty()) finding.evidence += " " + text;
  }
}

}  // namespace paceline::trace
