#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <set>

#include "base/lists.h"
#include "base/text.h"
#include "trace/analysis/diagnosis/failures.h"
#include "trace/analysis/diagnosis/wording.h"

namespace paceline::trace {
namespace {

/// Message is a send with its receive.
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

/// NCCL needs a send and its receive to have one size, where MPI lets the receive have room to spare. A wrong
/// split in an all-to-all breaks that.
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
  const Communicator& communicator = table.communicator_of(*send.operation);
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

constexpr int kAgreementsToSurvive = 3;
constexpr std::size_t kMostMismatches = 20;
constexpr std::size_t kMostCampsDescribed = 4;

/// CallShape holds what must be equal on all members. A part that some member does not know is blank on all.
struct CallShape {
  OperationKind kind;
  bool is_request;
  std::uint64_t bytes;
  NameId data_type;
  NameId reduction;
  int root;

  auto operator<=>(const CallShape&) const = default;

  void blank_what_is_unknown_to(const CallShape& other) {
    if (other.bytes == kUnknownBytes) bytes = kUnknownBytes;
    if (other.data_type == 0) data_type = 0;
    if (other.reduction == 0) reduction = 0;
    if (other.root == kNoRank) root = kNoRank;
  }
};

CallShape signature_of(const EventTable& table, const Operation& operation) {
  const Call& call = table.call_of(operation);
  const bool has_data = call.kind != OperationKind::kBarrier && call.kind < OperationKind::kOtherCollective;
  return {.kind = call.kind,
          .is_request = operation.timing == Timing::kRequest,
          .bytes = has_data && !call.uneven ? operation.bytes : kUnknownBytes,
          // MPI lets the types differ where nothing is sent.
          .data_type = has_data && operation.bytes != 0 ? call.data_type : 0,
          .reduction = call.reduction,
          .root = has_root(call.kind) ? operation.peer : kNoRank};
}

using Camp = std::vector<Part>;

/// The parts grouped by what they issued, the largest group first.
std::vector<Camp> camps_of(const EventTable& table, Exchange exchange) {
  std::map<OperationKind, CallShape> common;
  for (const Part& part : exchange) {
    const CallShape own = signature_of(table, *part.operation);
    common.try_emplace(own.kind, own).first->second.blank_what_is_unknown_to(own);
  }
  std::map<CallShape, Camp> by_signature;
  for (const Part& part : exchange) {
    CallShape own = signature_of(table, *part.operation);
    // A collective of unknown kind may agree with any other.
    if (own.kind == OperationKind::kOtherCollective) continue;
    own.blank_what_is_unknown_to(common.at(own.kind));
    by_signature[own].push_back(part);
  }
  std::vector<Camp> camps = mapped(by_signature, [](auto& each) { return std::move(each.second); });
  std::ranges::stable_sort(camps, std::greater(), &Camp::size);
  return camps;
}

bool plainly_agrees(Exchange exchange) {
  const Operation& first = *exchange.front().operation;
  return std::ranges::all_of(exchange, [&](const Part& part) {
    const Operation& each = *part.operation;
    return each.call == first.call && each.bytes == first.bytes && each.peer == first.peer;
  });
}

/// Dispute is a communicator's first collective on which its members disagree.
struct Dispute {
  const Series* series = nullptr;
  std::vector<Camp> camps;
  Nanoseconds time = 0;
  int later_disputes = 0;
  int agreements_since = 0;

  const Operation& operation() const { return *camps.front().front().operation; }
};

std::optional<Dispute> first_dispute(const EventTable& table, const Matching& matching,
                                     const Series& series) {
  std::optional<Dispute> dispute;
  matching.for_each(series, [&](Exchange exchange) {
    std::vector<Camp> camps = plainly_agrees(exchange) ? std::vector<Camp>() : camps_of(table, exchange);
    if (camps.size() < 2) {
      const auto completed = [](const Part& part) { return part.operation->state == State::kCompleted; };
      if (dispute && exchange.size() == series.width && std::ranges::all_of(exchange, completed)) {
        ++dispute->agreements_since;
      }
    } else if (dispute) {
      ++dispute->later_disputes;
      dispute->agreements_since = 0;
    } else {
      dispute = {.series = &series, .camps = std::move(camps)};
      for (const Part& part : exchange) dispute->time = std::max(dispute->time, part.operation->begin);
    }
  });
  return dispute;
}

/// Where the members are evenly split: the camp that communicators of the same size, which have issued just
/// what this one has so far, side with at the same point.
const Camp* camp_that_siblings_side_with(const EventTable& table, const Matching& matching,
                                         const Dispute& dispute) {
  constexpr std::uint64_t kHistory = 4;
  constexpr int kMostSiblings = 8;
  const std::uint64_t sequence = dispute.operation().sequence;
  const auto recent_history = [&](const Series& series) {
    std::map<std::uint64_t, CallShape> history;
    matching.for_each(series, [&](Exchange exchange) {
      const Operation& operation = *exchange.front().operation;
      const bool recent = operation.sequence <= sequence && sequence - operation.sequence <= kHistory;
      if (!recent || !plainly_agrees(exchange)) return;
      history.emplace(operation.sequence, signature_of(table, operation));
    });
    return history;
  };
  auto own = recent_history(*dispute.series);
  const std::vector<int>& members = table.communicators[dispute.series->communicator].members;
  std::set<const Camp*> backed;
  int siblings = 0;
  for (const Series& series : matching.series()) {
    const std::vector<int>& others = table.communicators[series.communicator].members;
    if (own.empty() || series.point_to_point || others.size() != members.size() ||
        std::ranges::find_first_of(others, members) != others.end()) {
      continue;
    }
    if (++siblings > kMostSiblings) break;
    const auto theirs = recent_history(series);
    for (const Camp& camp : dispute.camps) {
      own.insert_or_assign(sequence, signature_of(table, *camp.front().operation));
      if (theirs == own) backed.insert(&camp);
    }
  }
  return backed.size() == 1 ? *backed.begin() : nullptr;
}

std::string camp_text(const EventTable& table, const Camp& camp) {
  const Operation& operation = *camp.front().operation;
  const Call& call = table.call_of(operation);
  const CallShape signature = signature_of(table, operation);
  std::vector<std::string> facts;
  if (signature.bytes != kUnknownBytes) facts.push_back(fmt::format("{} bytes", signature.bytes));
  for (const NameId name : {signature.data_type, signature.reduction}) {
    if (name != 0) facts.push_back(table.names[name]);
  }
  if (signature.root != kNoRank) facts.push_back(fmt::format("root {}", signature.root));
  const std::vector<int> ranks = mapped(camp, &Part::rank);
  return fmt::format("{} issued {}{}",
                     ranks.size() == 1 ? rank_text(table, ranks.front()) : ranks_text(ranks),
                     table.names[call.name], facts.empty() ? "" : " (" + join(facts, ", ") + ")");
}

Finding judge(const EventTable& table, const Matching& matching, const Dispute& dispute) {
  const Communicator& communicator = table.communicators[dispute.series->communicator];
  const std::vector<Camp>& camps = dispute.camps;
  const bool tied = camps[0].size() == camps[1].size();
  const Camp* right = tied ? camp_that_siblings_side_with(table, matching, dispute) : &camps.front();

  std::vector<int> culprits;
  std::vector<int> involved;
  for (const Camp& camp : camps) {
    for (const Part& part : camp) {
      involved.push_back(part.rank);
      if (right != nullptr && &camp != right) culprits.push_back(part.rank);
    }
  }
  std::ranges::sort(involved);
  std::vector<std::string> texts;
  for (std::size_t at = std::min(camps.size(), kMostCampsDescribed); at-- > 0;) {
    texts.push_back(camp_text(table, camps[at]));
  }
  std::string evidence = fmt::format("At collective #{} on {}, {}.", dispute.operation().sequence,
                                     communicator.name, join(texts, "; "));
  if (right == nullptr) {
    evidence += " Neither side has a majority, so the evidence singles out no rank.";
  } else if (tied) {
    evidence +=
        fmt::format(" Other communicators in the same role issued what rank {} did.", right->front().rank);
  }
  if (dispute.later_disputes > 0) {
    evidence +=
        fmt::format(" They disagreed at {} too.", count_of(dispute.later_disputes, "later collective"));
  }
  Finding finding = make_finding(table, FindingKind::kMismatch, culprits, evidence);
  finding.details.set("communicator", communicator.name);
  finding.details.set("sequence", dispute.operation().sequence);
  finding.details.set("involved", involved);
  return finding;
}

}  // namespace

std::vector<Mismatch> find_mismatches(const EventTable& table, const Matching& matching) {
  std::vector<Dispute> disputes;
  for (const Series& series : matching.series()) {
    const bool guessed = table.communicators[series.communicator].numbering == Numbering::kByPosition;
    if (series.point_to_point || guessed || series.width < 2) continue;
    if (auto dispute = first_dispute(table, matching, series)) disputes.push_back(std::move(*dispute));
  }
  std::ranges::stable_sort(disputes, {}, &Dispute::time);
  if (disputes.size() > kMostMismatches) disputes.resize(kMostMismatches);

  std::vector<Mismatch> mismatches;
  for (const Dispute& dispute : disputes) {
    Mismatch next{judge(table, matching, dispute), dispute.series->communicator,
                  dispute.agreements_since >= kAgreementsToSurvive,
                  dispute.operation().state == State::kIssued};
    const auto same = std::ranges::find(mismatches, next.finding.ranks,
                                        [](const Mismatch& each) { return each.finding.ranks; });
    if (same == mismatches.end()) {
      mismatches.push_back(std::move(next));
    } else if (same->survived && !next.survived) {
      same->survived = false;
      same->communicator = next.communicator;
    }
  }
  // After a mismatch in a collective, the messages may be out of step for that reason.
  if (auto unequal = mismatches.empty() ? find_unequal_messages(table, matching) : std::nullopt)
    mismatches.push_back(std::move(*unequal));
  return mismatches;
}

}  // namespace paceline::trace
