#include "trace/analysis/diagnosis/wording.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "base/process.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline::trace {
namespace {

constexpr std::size_t kLongestRankList = 60;

}  // namespace

std::string ranks_text(const std::vector<int>& ranks) {
  const std::string list = range_list(ranks);
  if (list.size() <= kLongestRankList) return (ranks.size() == 1 ? "rank " : "ranks ") + list;
  return fmt::format("{} ranks ({}, ...)", ranks.size(),
                     list.substr(0, list.rfind(',', kLongestRankList / 2)));
}

std::string rank_text(const EventTable& table, int rank) {
  const std::string& host = table.record_of(rank).host;
  return fmt::format("rank {}{}", rank, host.empty() ? "" : " on " + host);
}

std::string time_text(Nanoseconds time) { return format_duration(to_seconds(time)); }

std::string sentence(std::string text) {
  if (!text.empty()) text[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
  return text + ".";
}

std::string operation_text(const EventTable& table, const Operation& operation) {
  const Call& call = table.call_of(operation);
  const Communicator& communicator = table.communicator_of(operation);
  std::string text = call.name != 0 ? table.names[call.name] : std::string(name_of(call.kind));
  if (is_point_to_point(call.kind)) {
    const int peer = communicator.rank_at(operation.peer);
    text += call.kind == OperationKind::kSend ? " to " : " from ";
    if (peer != kNoRank) {
      text += fmt::format("rank {}", peer);
    } else {
      text += operation.peer == kNoRank ? "any rank" : fmt::format("member {}", operation.peer);
    }
    if (operation.tag != kNoTag) text += fmt::format(" with tag {}", operation.tag);
  } else if (operation.sequence == kNoSequence) {
    return text;
  } else {
    text += fmt::format(" #{}", operation.sequence);
    if (communicator.numbering == Numbering::kCountedByKind) text += " of its kind";
  }
  return text + " on " + communicator.name;
}

std::string ending_text(const Ending& ending) {
  switch (ending.fate) {
    case Fate::kExited:
      return ExitStatus{.code = ending.code}.describe();
    case Fate::kSignalled:
      return ExitStatus{.signal = ending.code}.describe();
    case Fate::kAborted:
      return fmt::format("aborted the job with code {}", ending.code);
    case Fate::kVanished:
      return "vanished without a word (as after SIGKILL, the out-of-memory killer or the loss of its host)";
    default:
      return "was not seen to end";
  }
}

Finding make_finding(const EventTable& table, FindingKind kind, std::vector<int> ranks,
                     std::string evidence) {
  std::ranges::sort(ranks);
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  std::set<std::string> hosts;
  Value culprits = Value::list();
  for (const int number : ranks) {
    const Rank& rank = table.record_of(number);
    if (!rank.host.empty()) hosts.insert(rank.host);
    const std::string last = rank.operations.empty() ? "" : operation_text(table, rank.operations.back());
    culprits.push(Value::map({{"rank", number},
                              {"host", null_if_empty(rank.host)},
                              {"pid", rank.pid != 0 ? Value(rank.pid) : Value()},
                              {"last_operation", null_if_empty(last)}}));
  }
  return {.kind = kind,
          .ranks = std::move(ranks),
          .hosts = {hosts.begin(), hosts.end()},
          .evidence = std::move(evidence),
          .details = Value::map({{"culprits", std::move(culprits)}})};
}

}  // namespace paceline::trace
