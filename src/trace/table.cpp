#include "trace/table.h"

#include <algorithm>

#include "base/errors.h"
#include "base/text.h"

namespace paceline::trace {
namespace {

constexpr std::size_t kMaxWarnings = 40;

template <typename Item, typename Id>
Id intern(const Item& item, std::vector<Item>& items, std::map<Item, Id>& ids) {
  const auto [place, added] = ids.try_emplace(item, static_cast<Id>(items.size()));
  if (added) items.push_back(item);
  return place->second;
}

}  // namespace

Rank& EventTable::rank(int number) {
  if (number < 0) throw InputError("a rank cannot be " + std::to_string(number));
  expect_ranks(std::int64_t{number} + 1);
  return ranks[number];
}

const Rank& EventTable::record_of(int number) const {
  static const Rank kNoRecord;
  const auto found = ranks.find(number);
  return found != ranks.end() ? found->second : kNoRecord;
}

std::vector<int> EventTable::missing_ranks() const {
  std::vector<int> missing;
  for (int number = 0; number < world_size; ++number) {
    if (!ranks.contains(number)) missing.push_back(number);
  }
  return missing;
}

void EventTable::expect_ranks(std::int64_t count) {
  if (count > kMaxRanks) {
    throw InputError("a job of " + std::to_string(count) + " ranks is beyond the limit of " +
                     std::to_string(kMaxRanks));
  }
  if (count > world_size) world_size = static_cast<int>(count);
}

CommunicatorId EventTable::communicator_id(std::string_view identity) {
  if (const auto found = communicator_ids_.find(identity); found != communicator_ids_.end()) {
    return found->second;
  }
  const auto id = static_cast<CommunicatorId>(communicators.size());
  communicators.push_back({.identity = std::string(identity)});
  communicator_ids_.emplace(identity, id);
  return id;
}

CallId EventTable::call_id(const Call& call) {
  if (calls_.size() > std::numeric_limits<CallId>::max() && !call_ids_.contains(call)) {
    throw InputError("more than " + std::to_string(calls_.size()) + " different kinds of call");
  }
  return intern(call, calls_, call_ids_);
}

SpanTypeId EventTable::span_type_id(const SpanType& type) {
  return intern(type, span_types_, span_type_ids_);
}

std::uint32_t EventTable::frame_id(const StackFrame& frame) { return intern(frame, frames_, frame_ids_); }

void EventTable::warn(std::string message) {
  if (std::ranges::find(warnings_, message) != warnings_.end()) return;
  if (warnings_.size() < kMaxWarnings) {
    warnings_.push_back(std::move(message));
  } else {
    ++warnings_left_out_;
  }
}

std::vector<std::string> EventTable::warnings() const {
  std::vector<std::string> all = warnings_;
  if (warnings_left_out_ > 0) all.push_back("and " + count_of(warnings_left_out_, "more warning"));
  return all;
}

}  // namespace paceline::trace
