#include "trace/readers/native/coverage.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

#include "base/text.h"
#include "trace/live/life.h"

namespace paceline::trace::native {

using namespace recorder;

namespace {

std::string_view reason_to_stop(const Membership& kernels) {
  if (kernels.has_false_times)
    return "are left out, because NCCL gave its operations the times of earlier ones";
  switch (kernels.entry->distrust) {
    case Distrust::kNone:
      return "";
    case Distrust::kSendToSelf:
      return "end at a rank's first send to itself, as in an all-to-all, after which NCCL reports them "
             "wrongly";
    case Distrust::kGraphsBesideCalls:
      return "end where graphs and ordinary calls took turns, after which NCCL reports them wrongly";
    case Distrust::kGraph:
      return "end at the first graph capture, since this NCCL could hang on reporting a graph unless "
             "NCCL_ALLGATHERV_ENABLE=0 is set";
    default:
      return "end at a broadcast, since this NCCL could hang on reporting them after it unless "
             "NCCL_ALLGATHERV_ENABLE=0 is set";
  }
}

bool is_queued_call(const Operation& operation) {
  return operation.timing == Timing::kEnqueue && operation.state == State::kIssued;
}

/// NCCL launches no kernel for such work, or none that could wait.
bool needs_no_peer(const EventTable& table, int rank, const Operation& call) {
  const Communicator& communicator = table.communicators[call.communicator];
  if (is_point_to_point(table.kind_of(call))) return communicator.rank_at(call.peer) == rank;
  return call.bytes == 0 || communicator.members.size() == 1;
}

/// One busy look in the last eight may be a thread that only wakes now and then.
bool is_busy(const LaneHeader& lane) { return std::popcount(lane.busy_looks & 0xff) > 1; }

}  // namespace

void Coverage::add(const Process& process, const std::map<int, std::size_t>& first_operations,
                   const std::vector<Nanoseconds>& watched_calls) {
  std::set<CommunicatorId> reported;
  for (const Membership& kernels : process.memberships()) {
    if (kernels.entry->library != Library::kNcclDevice) continue;
    const Membership* calls = process.membership(kernels.entry->parent);
    if (const std::string_view reason = reason_to_stop(kernels); !reason.empty()) {
      Stopped& stopped = stopped_.try_emplace(kernels.id, reason).first->second;
      if (calls != nullptr) stopped.calls = calls->id;
    }
    if (calls != nullptr && (kernels.entry->flags & kReportsKernels) != 0) reported.insert(calls->id);
  }
  for (const auto& [number, first] : first_operations) {
    Rank& rank = table_.rank(number);
    const auto own = std::span(rank.operations).subspan(first);
    // A file of release 0.1.0 links no kernel to its call. Any kernel then stands for all calls but
    // broadcasts.
    const bool has_unlinked_kernels = reported.empty() && std::ranges::any_of(own, [](const Operation& each) {
                                        return each.timing == Timing::kDevice;
                                      });
    // A GPU does one communicator's work in order, so a watched call also answers for the calls before it.
    std::set<CommunicatorId> answered_for;
    for (Operation& call : std::views::reverse(own)) {
      if (!is_queued_call(call)) continue;
      const bool is_reported = has_unlinked_kernels || reported.contains(call.communicator);
      if (has_unlinked_kernels ? table_.kind_of(call) != OperationKind::kBroadcast
                               : std::ranges::binary_search(watched_calls, call.begin))
        answered_for.insert(call.communicator);
      call.watched = answered_for.contains(call.communicator) || needs_no_peer(table_, number, call) ||
                     (is_reported && call.captured);
      if (!call.watched) (is_reported ? with_unreported_calls_ : without_kernels_).insert(number);
    }
    rank.is_host_busy = std::ranges::any_of(process.file.lanes(), is_busy);
    if (!own.empty()) rank.beside_work = beside_work(process.file.header());
    if (process.file.has(kOneSidedWork) || process.file.has(kLostDeviceEvents))
      with_unreported_calls_.insert(number);
  }
}

void Coverage::withdraw(CommunicatorId kernels, const Stopped& stopped, Rank& rank) const {
  rank.has_unseen_work = true;
  if (rank.not_begun && rank.not_begun->communicator == kernels) rank.not_begun.reset();
  for (Operation& operation : rank.operations) {
    if (operation.communicator == stopped.calls.value_or(operation.communicator)) operation.watched = false;
    if (operation.communicator != kernels || operation.state == State::kCompleted) continue;
    operation.state = State::kIssued;
    operation.sequence = kNoSequence;
  }
}

void Coverage::finish() {
  std::map<std::string_view, std::vector<std::string>> names_by_reason;
  for (const auto& [id, stopped] : stopped_) {
    names_by_reason[stopped.reason].push_back(table_.communicators[id].name);
    for (const int member : table_.communicators[id].members) {
      if (table_.ranks.contains(member)) withdraw(id, stopped, table_.rank(member));
    }
  }
  for (const auto& [reason, names] : names_by_reason) {
    const std::string more = names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "";
    table_.notes.push_back(fmt::format("The GPU's times on {}{} {}.", names.front(), more, reason));
  }
  // One reason is enough for a rank.
  const auto note = [&](const std::set<int>& ranks, fmt::format_string<std::string> text) {
    std::vector<int> unexplained;
    for (const int rank : ranks) {
      if (!std::exchange(table_.rank(rank).has_unseen_work, true)) unexplained.push_back(rank);
    }
    if (!unexplained.empty()) table_.notes.push_back(fmt::format(text, range_list(unexplained)));
  };
  note(without_kernels_,
       "There are no GPU times of rank {}. They need NCCL 2.28.3 or later, and `kernels` among the NCCL "
       "events.");
  note(with_unreported_calls_,
       "NCCL reported no kernel for the latest work of rank {}, as it does not for some broadcasts, copy "
       "engines, symmetric memory or one-sided calls.");
}

}  // namespace paceline::trace::native
