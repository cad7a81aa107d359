#include "trace/readers/flight_recorder/entry.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/text.h"

namespace paceline::trace {
namespace {

std::optional<std::uint64_t> element_size(std::string_view type) {
  static constexpr std::array<std::pair<std::string_view, std::uint64_t>, 16> kSizes = {{
      {"Float", 4},
      {"BFloat16", 2},
      {"Half", 2},
      {"Double", 8},
      {"Long", 8},
      {"Int", 4},
      {"Short", 2},
      {"Char", 1},
      {"Byte", 1},
      {"Bool", 1},
      {"UInt16", 2},
      {"UInt32", 4},
      {"UInt64", 8},
      {"ComplexHalf", 4},
      {"ComplexFloat", 8},
      {"ComplexDouble", 16},
  }};
  if (type.starts_with("Float8_") || type.starts_with("Float4_")) return 1;
  for (const auto& [name, size] : kSizes) {
    if (name == type) return size;
  }
  return std::nullopt;
}

std::uint64_t bytes_of(const Item& shapes, const Item& types) {
  if (shapes.size() == 0) return kUnknownBytes;
  std::uint64_t total = 0;
  for (std::size_t tensor = 0; tensor < shapes.size(); ++tensor) {
    auto bytes = element_size(types.at(tensor).text());
    const Item shape = shapes.at(tensor);
    for (std::size_t axis = 0; bytes && axis < shape.size(); ++axis) {
      const auto extent = shape.at(axis).integer().value_or(-1);
      if (extent < 0 || __builtin_mul_overflow(*bytes, extent, &*bytes)) bytes.reset();
    }
    if (!bytes || __builtin_add_overflow(total, *bytes, &total)) return kUnknownBytes;
  }
  return total;
}

/// From "nccl:send 0->3" or "nccl:recv 0<-3".
int peer_in(std::string_view name) {
  const auto arrow = name.find_last_of(">-");
  return arrow == name.npos ? kNoRank
                            : as_rank(parse_integer(trim(name.substr(arrow + 1)))).value_or(kNoRank);
}

OperationKind kind_of_entry(std::string_view name) {
  // NCCL's barrier is called "all_reduce_barrier".
  if (name.ends_with("barrier")) return OperationKind::kBarrier;
  return kind_from_name(name).value_or(OperationKind::kOtherCollective);
}

void read_call(const Item& item, std::string_view full_name, Entry& entry, EventTable& table) {
  using enum OperationKind;
  const std::string_view name = full_name.substr(0, full_name.find(' '));
  Call call{.kind = kind_of_entry(name), .name = table.names.intern(name)};
  call.uneven = call.kind == kAllToAll || name.ends_with("sparse_all_reduce");
  entry.is_message = is_point_to_point(call.kind) || item["is_p2p"].integer().value_or(0) != 0;
  entry.closes_batch = name.ends_with(":coalesced");
  if (is_point_to_point(call.kind)) entry.operation.peer = peer_in(full_name);

  if (call.kind != kBarrier) {
    // One rank's share is what it receives, in these.
    const bool output = call.kind == kReduceScatter || call.kind == kScatter || call.kind == kReceive;
    const Item types = item[output ? "output_dtypes" : "input_dtypes"];
    entry.operation.bytes = bytes_of(item[output ? "output_sizes" : "input_sizes"], types);
    if (element_size(types.at(0).text())) call.data_type = table.names.intern(types.at(0).text());
  }
  entry.operation.call = table.call_id(call);
}

void read_state(const Item& item, Nanoseconds written, Entry& entry, const EventTable& table) {
  Operation& operation = entry.operation;
  operation.begin = std::clamp<Nanoseconds>(item["time_created_ns"].integer().value_or(0), 0, kLatestTime);
  operation.timing = Timing::kEnqueue;
  // Gloo's entries stay "scheduled" for ever. NCCL's are retired unfinished when they time out.
  const bool retired = item["retired"].integer().value_or(0) != 0;
  const bool done = item["state"].text() == "completed" || (entry.is_gloo && retired);
  operation.state = done ? State::kCompleted : State::kUnfinished;

  const double age_ms = static_cast<double>(written - operation.begin) / 1e6;
  entry.may_have_timed_out = age_ms >= 0.9 * item["timeout_ms"].number().value_or(0);

  // The start on the device is unknown, and only a synchronising collective's bandwidth can do without it.
  const double duration = item["duration_ms"].number().value_or(0) * 1e6;
  if (done && duration > 0 && duration < static_cast<double>(kLatestTime - operation.begin) / 2 &&
      is_synchronising(table.kind_of(operation))) {
    operation.timing = Timing::kDevice;
    operation.end = operation.begin + static_cast<Nanoseconds>(duration);
  }
}

bool in_one_batch(const Entry& one, const Entry& next) {
  return one.group_name == next.group_name && one.group_id == next.group_id && !one.closes_batch &&
         !one.is_gloo && one.operation.state == State::kUnfinished && one.is_message == next.is_message &&
         one.messages == next.messages && one.operation.sequence == next.operation.sequence;
}

void settle_batches(std::vector<Entry>& entries) {
  std::size_t kept = 0;
  for (std::size_t first = 0; first < entries.size();) {
    std::size_t end = first + 1;
    while (end < entries.size() && !entries[end].closes_batch &&
           in_one_batch(entries[end - 1], entries[end])) {
      ++end;
    }
    const bool closed = !entries[first].closes_batch && end < entries.size() && entries[end].closes_batch &&
                        entries[end].group_name == entries[first].group_name &&
                        entries[end - 1].operation.state == State::kUnfinished;
    // A dump of unfinished entries alone leaves out the closing entry of a batch that did finish.
    const bool outlived = !closed && end - first > 1 && end < entries.size() && entries[first].messages > 0;
    const State state = closed ? entries[end].operation.state : State::kCompleted;
    for (std::size_t at = first; at < end; ++at) {
      Entry entry = entries[at];
      if (closed || outlived) entry.operation.state = state;
      entry.operation.with_previous = at > first;
      if (!(entry.closes_batch && entry.is_message)) entries[kept++] = entry;
    }
    first = closed ? end + 1 : end;
  }
  entries.resize(kept);
}

}  // namespace

std::optional<Entry> read_entry(const Item& item, Nanoseconds written, EventTable& table) {
  const std::string_view name = item["profiling_name"].text();
  auto sequence = item["collective_seq_id"].integer();
  if (!sequence) sequence = item["seq_id"].integer();
  Entry entry{.group_name = item["process_group"].at(0).text(),
              .group_description = item["process_group"].at(1).text(),
              .group_id = item["pg_id"].integer(),
              .messages = item["p2p_seq_id"].integer().value_or(0),
              .is_gloo = name.find("ccl:") == name.npos};
  if (name.empty() || entry.group_name.empty() || !sequence || *sequence < 0) return std::nullopt;
  entry.operation.sequence = static_cast<std::uint64_t>(*sequence);
  entry.follows_unlisted_messages = entry.is_gloo && item["op_id"].integer().value_or(*sequence) != *sequence;
  read_call(item, name, entry, table);
  read_state(item, written, entry, table);
  return entry;
}

void settle_states(std::vector<Entry>& entries) {
  settle_batches(entries);
  struct Later {
    bool exists = false;
    bool completed = false;
    bool retired = false;
  };
  std::map<std::string_view, Later> later_in_group;
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    Operation& operation = entry->operation;
    // A group counts its messages over all peers, so the two ends of one have different numbers.
    if (entry->is_message) {
      operation.sequence = kNoSequence;
      continue;
    }
    Later& later = later_in_group[entry->group_name];
    // A group's collectives run in order on one stream.
    if (!entry->is_gloo && later.completed) operation.state = State::kCompleted;
    // Gloo's worker threads retire entries after the program has gone on, and not always in order.
    if (entry->is_gloo && later.retired) operation.state = State::kCompleted;
    const bool retired = operation.state == State::kCompleted;
    // Gloo retires a failure just as it does a success.
    if (entry->is_gloo && operation.state == State::kCompleted &&
        (!later.exists || entry->may_have_timed_out)) {
      operation.state = State::kIssued;
    }
    later = {.exists = true, .completed = operation.state == State::kCompleted, .retired = retired};
  }
}

}  // namespace paceline::trace
