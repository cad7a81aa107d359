#include "trace/analysis/stacks/culprit_lines.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.h"
#include "base/units.h"
#include "job/fields.h"
#include "trace/analysis/diagnosis/wording.h"

namespace paceline::trace {
namespace {

constexpr std::size_t kMostCulpritLines = 3;
/// A straggler's excess in one function must be this much of its time, and so many standard errors.
constexpr double kLeastExcessShare = 0.03;
constexpr double kLeastExcessErrors = 3;

/// CulpritLine is one culprit's stack, and a sentence on it.
struct CulpritLine {
  inspect::StackId stack = 0;
  std::string text;
};

/// TimeShares counts profiles' samples by the program's own function.
class TimeShares {
 public:
  /// Function is a function's name and file, and whether it was waiting for its data loader.
  using Function = std::tuple<std::string_view, std::string_view, bool>;
  struct Share {
    double samples = 0;
    inspect::SeenStack chief;
  };

  void add(const inspect::ProcessLook& process, const Sites& sites) {
    for (const inspect::SeenStack& seen : chief_stacks(process.threads.front()).seen) {
      total_ += seen.samples;
      const Site& site = sites.of(seen.stack);
      if (is_communication(site.place) || site.place == Place::kSpare) continue;
      const inspect::Frame& frame = sites.frame(seen.stack, site.own);
      Share& share = shares_[{frame.function, frame.file, site.place == Place::kLoader}];
      share.samples += seen.samples;
      if (seen.samples > share.chief.samples) share.chief = seen;
    }
  }

  double total() const { return total_; }
  const std::map<Function, Share>& all() const { return shares_; }
  double fraction(const Function& function) const {
    const auto found = shares_.find(function);
    return found == shares_.end() ? 0 : found->second.samples / total_;
  }

 private:
  std::map<Function, Share> shares_;
  double total_ = 0;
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

  /// The function in which a straggler spends the most time beyond what its peers do.
  std::optional<CulpritLine> extra_time(int rank) const {
    const auto seen = table_.looks.ranks.find(rank);
    if (seen == table_.looks.ranks.end() || seen->second.profile.empty()) return std::nullopt;
    TimeShares own;
    own.add(seen->second.profile.front(), sites_);
    if (peers_.total() == 0) return std::nullopt;
    const auto excess = [&](const auto& each) {
      return own.fraction(each.first) - peers_.fraction(each.first);
    };
    const auto most = std::ranges::max_element(own.all(), {}, excess);
    if (most == own.all().end()) return std::nullopt;
    const double theirs = peers_.fraction(most->first);
    const double pooled = (most->second.samples + theirs * peers_.total()) / (own.total() + peers_.total());
    const double error = std::sqrt(pooled * (1 - pooled) * (1 / own.total() + 1 / peers_.total()));
    if (excess(*most) < std::max(kLeastExcessShare, kLeastExcessErrors * error)) return std::nullopt;

    CulpritLine line{most->second.chief.stack};
    std::string place = sites_.function_text(line.stack);
    if (sites_.of(line.stack).place == Place::kLoader) {
      place = "waiting for its data loader in " + place;
      if (const auto worker = loader_stack(seen->second)) {
        line.stack = *worker;
        place = "waiting for its data loader, which is mostly in " + sites_.function_text(*worker);
      }
    }
    line.text =
        fmt::format("The extra time of rank {} goes to {}: {} of its {}, against {} of its peers'.", rank,
                    place, format_percent(own.fraction(most->first)),
                    count_of(static_cast<std::int64_t>(own.total()), "sample"), format_percent(theirs));
    return line;
  }

  std::optional<inspect::StackId> loader_stack(const RankLook& rank) const {
    TimeShares workers;
    for (const inspect::ProcessLook& process : rank.profile) {
      const auto& seen = process.threads.front().python.seen;
      if (process.is_helper && !seen.empty() && sites_.of(seen.front().stack).is_worker)
        workers.add(process, sites_);
    }
    const auto most =
        std::ranges::max_element(workers.all(), {}, [](const auto& each) { return each.second.samples; });
    return most == workers.all().end() ? std::nullopt : std::optional(most->second.chief.stack);
  }

  TimeShares shares_of_peers() const {
    TimeShares peers;
    for (const auto& [number, rank] : table_.looks.ranks) {
      if (!rank.profile.empty() && !std::ranges::binary_search(finding_.ranks, number))
        peers.add(rank.profile.front(), sites_);
    }
    return peers;
  }

  const EventTable& table_;
  const Standings& standings_;
  const Sites& sites_;
  const Finding& finding_;
  TimeShares peers_ = shares_of_peers();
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
