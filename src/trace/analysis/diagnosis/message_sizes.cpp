#include "trace/analysis/diagnosis/message_sizes.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "trace/analysis/diagnosis/wording.h"

namespace paceline::trace {
namespace {

struct Message {
  Part send;
  Part receive;

  Nanoseconds time() const { return std::max(send.operation->begin, receive.operation->begin); }
};

std::optional<Message> first_unequal(const EventTable& table, const Matching& matching,
                                     const Series& series) {
  std::optional<Message> found;
  matching.for_each(series, [&](Exchange exchange) {
    const auto is_sized_call = [](const Part& part) {
      return part.operation->timing == Timing::kEnqueue && part.operation->bytes != kUnknownBytes;
    };
    if (found || exchange.size() != 2 || !std::ranges::all_of(exchange, is_sized_call) ||
        exchange[0].operation->bytes == exchange[1].operation->bytes)
      return;
    const bool first_sends = table.kind_of(*exchange[0].operation) == OperationKind::kSend;
    found = {exchange[first_sends ? 0 : 1], exchange[first_sends ? 1 : 0]};
  });
  return found;
}

}  // namespace

std::optional<Mismatch> find_unequal_messages(const EventTable& table, const Matching& matching) {
  if (!table.source.lists_messages) return std::nullopt;
  std::vector<Message> unequal;
  std::map<int, std::set<int>> disagrees_with;
  for (const Series& series : matching.series()) {
    const std::optional<Message> message =
        series.point_to_point ? first_unequal(table, matching, series) : std::nullopt;
    if (!message) continue;
    unequal.push_back(*message);
    disagrees_with[message->send.rank].insert(message->receive.rank);
    disagrees_with[message->receive.rank].insert(message->send.rank);
  }
  if (unequal.empty()) return std::nullopt;

  std::vector<int> involved;
  std::vector<int> culprits;
  for (const auto& [rank, peers] : disagrees_with) {
    involved.push_back(rank);
    if (peers.size() > 1) culprits.push_back(rank);
  }
  // A rank is singled out only when it is a party to every disagreement, and with several peers.
  if (culprits.size() != 1 || disagrees_with[culprits.front()].size() + 1 != involved.size())
    culprits.clear();
  const auto [send, receive] = std::ranges::min(unequal, {}, &Message::time);
  const Communicator& communicator = table.communicators[send.operation->communicator];
  Finding finding = make_finding(
      table, FindingKind::kMismatch, culprits,
      fmt::format(
          "On {}, rank {} sent {} bytes where rank {} received {}, and NCCL needs them to be equal. {}",
          communicator.name, send.rank, send.operation->bytes, receive.rank, receive.operation->bytes,
          culprits.empty() ? "Either may be wrong, so the evidence singles out no rank."
                           : sentence(fmt::format("{} disagreed with each of {} peers",
                                                  rank_text(table, culprits.front()), involved.size() - 1))));
  finding.details.set("communicator", communicator.name);
  finding.details.set("sequence", send.operation->sequence);
  finding.details.set("involved", involved);
  return Mismatch{
      .finding = std::move(finding), .communicator = send.operation->communicator, .is_unseen = true};
}

}  // namespace paceline::trace
