#include "trace/readers/flight_recorder/dump.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "base/unicode.h"
#include "recorder/variables.h"
#include "stats/random.h"

namespace paceline::trace {
namespace {

/// Entry is one of a dump's entries, on its way to being an operation.
struct Entry {
  /// Without its communicator.
  Operation operation;
  /// Its place among the dump's entries.
  std::size_t index = 0;
  std::string_view group_name;
  std::string_view group_description;
  /// The group's number within this rank alone.
  std::optional<std::int64_t> group_id;
  /// How many sends and receives the group had seen; a batch counts once.
  std::int64_t messages = 0;
  bool is_message = false;
  /// Or of any other back end than NCCL and its kin, which alone are known to follow work on a device.
  bool is_gloo = false;
  /// Gloo's sends and receives get no entries, but do move the group's `op_id`.
  bool follows_unlisted_messages = false;
  /// Stands for the entries before it, which were launched together and have no state of their own.
  bool closes_batch = false;
  /// The dump was written late enough for it to have run into its time limit.
  bool may_have_timed_out = false;
};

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

/// Nothing when the entry lacks its name, group or number.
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

/// Corrects the states that PyTorch leaves misleading, and drops the entries that only close a batch.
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

/// With TORCH_NCCL_TRACE_CPP_STACK, the frames of C++ are mixed in.
std::vector<inspect::Frame> python_frames(const Item& items) {
  std::vector<inspect::Frame> frames;
  for (std::size_t at = 0; at < items.size(); ++at) {
    const std::string_view file = items.at(at)["filename"].text();
    if (!file.ends_with(".py") && !file.starts_with('<')) continue;
    const auto line = std::clamp<std::int64_t>(items.at(at)["line"].integer().value_or(0), 0,
                                               std::numeric_limits<int>::max());
    frames.push_back({std::string(items.at(at)["name"].text()), std::string(file), static_cast<int>(line)});
  }
  return frames;
}

constexpr std::size_t kEntriesWithFrames = 8;
constexpr std::size_t kMostMembers = std::size_t{32} * kMaxRanks;
constexpr std::string_view kDefaultGroup = "0";

/// From "[0, 2]" or a list. Empty when any of it is not a rank.
std::vector<int> ranks_in(const Item& ranks) {
  std::vector<std::optional<std::int64_t>> numbers;
  const std::string_view text = trim(ranks.text());
  if (text.size() > 2) {
    for (const auto piece : split(text.substr(1, text.size() - 2), ','))
      numbers.push_back(parse_integer(trim(piece)));
  }
  for (std::size_t at = 0; at < ranks.size(); ++at) numbers.push_back(ranks.at(at).integer());
  std::vector<int> members;
  for (const auto& number : numbers) {
    if (!as_rank(number)) return {};
    members.push_back(static_cast<int>(*number));
  }
  return members;
}

/// From the numbers of the work that each group last queued, started and finished. Nothing when all is
/// finished.
std::optional<Backlog::Stage> stage_in(const Item& groups) {
  bool is_unfinished = false;
  bool shows_starts = false;
  bool has_started = false;
  bool is_muddled = false;
  for (std::size_t at = 0; at < groups.size(); ++at) {
    const auto last = [&](std::string_view key) { return groups.at(at)[key].integer().value_or(-1); };
    const std::int64_t queued = last("last_enqueued_collective");
    const std::int64_t started = last("last_started_collective");
    const std::int64_t finished = last("last_completed_collective");
    shows_starts = shows_starts || started >= 0;
    if (queued == finished) continue;
    is_unfinished = true;
    // A group numbers its messages and its collectives apart, and reports whichever came last.
    const bool is_in_order = queued > finished && queued >= started;
    is_muddled = is_muddled || !is_in_order;
    has_started = has_started || (is_in_order && started > finished);
  }
  if (!is_unfinished) return std::nullopt;
  if (has_started) return Backlog::Stage::kStarted;
  return shows_starts && !is_muddled ? Backlog::Stage::kNoneStarted : Backlog::Stage::kUnknown;
}

}  // namespace

/// OneDump puts one rank's dump into the table.
class DumpReader::OneDump {
 public:
  OneDump(DumpReader& reader, int number, const Item& root)
      : reader_(reader), table_(reader.table_), number_(number), root_(root) {}

  void read(Nanoseconds written) {
    read_groups();
    const std::vector<Entry> entries = read_entries(written);
    Rank& rank = table_.rank(number_);
    rank.operations.reserve(entries.size());
    for (const Entry& entry : entries) {
      const CommunicatorId id = group_named(entry.group_name, entry.group_description);
      if (entry.group_id) group_of_id_[*entry.group_id] = id;
      if (entry.is_message || entry.messages > 0 || entry.follows_unlisted_messages)
        reader_.groups_[id].has_messages = true;
      rank.hides_messages = rank.hides_messages || entry.follows_unlisted_messages;
      rank.operations.push_back(entry.operation);
      rank.operations.back().communicator = id;
    }
    if (rank.ending.heartbeat == 0 && !entries.empty() && written >= entries.back().operation.begin)
      rank.ending.last_alive = written;
    const std::int64_t records =
        root_["entries"].at(root_["entries"].size() - 1)["record_id"].integer().value_or(0);
    if (records >= static_cast<std::int64_t>(root_["entries"].size())) {
      rank.dropped = static_cast<std::uint64_t>(records) + 1 - root_["entries"].size();
    }
    read_call_stacks(entries, rank);
    read_size_of_newest_group();
    read_progress(rank);
    rank.backlog = backlog_in(root_, written);
  }

 private:
  void read_groups() {
    const Item groups = root_["pg_config"];
    for (std::size_t at = 0; at < groups.size(); ++at) {
      const std::string_view name = groups.key_at(at).text();
      const Item ranks = groups.at(at)["ranks"];
      if (name.empty() || group_of_name_.contains(name)) continue;
      // Groups that were split off together can share a name.
      const std::string identity =
          fmt::format("{} {:x}", name, stats::mix(ranks.at(0).integer().value_or(0), ranks.text()));
      const CommunicatorId id = add_group(name, groups.at(at)["desc"].text(), identity);
      listed_.emplace_back(name, id);
      if (!reader_.groups_[id].members_are_listed) list_members(id, ranks_in(ranks));
    }
  }

  void list_members(CommunicatorId id, std::vector<int> members) {
    if (members.empty() || members.size() > kMostMembers - reader_.members_kept_) return;
    reader_.members_kept_ += members.size();
    table_.expect_ranks(std::ranges::max(members) + 1);
    table_.communicators[id].members = std::move(members);
    reader_.groups_[id].members_are_listed = true;
  }

  CommunicatorId add_group(std::string_view name, std::string_view description, std::string_view identity) {
    const CommunicatorId id = table_.communicator_id(identity);
    std::string& shown = table_.communicators[id].name;
    shown = "group " + shortened(name, 64);
    if (!description.empty() && description != "undefined") shown += " (" + shortened(description, 100) + ")";
    reader_.groups_[id].is_default = name == kDefaultGroup;
    return group_of_name_[name] = id;
  }

  CommunicatorId group_named(std::string_view name, std::string_view description) {
    if (const auto known = group_of_name_.find(name); known != group_of_name_.end()) return known->second;
    const CommunicatorId id = add_group(name, description, name);
    table_.communicators[id].members.push_back(number_);
    return id;
  }

  std::vector<Entry> read_entries(Nanoseconds written) {
    const Item items = root_["entries"];
    std::vector<Entry> entries;
    for (std::size_t at = 0; at < items.size(); ++at) {
      std::optional<Entry> entry = read_entry(items.at(at), written, table_);
      if (!entry) continue;
      entry->index = at;
      entries.push_back(*entry);
    }
    if (entries.size() < items.size()) {
      const auto lost = static_cast<std::int64_t>(items.size() - entries.size());
      table_.warn(fmt::format("rank {}: left out {} without a name, group or number", number_,
                              count_of(lost, "operation")));
      table_.rank(number_).cut_short = true;
    }
    settle_states(entries);
    return entries;
  }

  /// A finding points at the newest entries or at the oldest unfinished ones, so only those keep their
  /// frames.
  void read_call_stacks(const std::vector<Entry>& entries, Rank& rank) {
    std::size_t unfinished = 0;
    for (std::size_t at = 0; at < entries.size(); ++at) {
      const bool is_oldest_open =
          entries[at].operation.state == State::kUnfinished && ++unfinished <= kEntriesWithFrames;
      if (!is_oldest_open && at + kEntriesWithFrames < entries.size()) continue;
      const std::vector<inspect::Frame> frames =
          python_frames(root_["entries"].at(entries[at].index)["frames"]);
      if (!frames.empty()) rank.call_stacks[at] = table_.looks.stacks.stack_id(frames);
    }
  }

  /// Gloo's one nameless group counts from 0 to the size of the group that the rank joined last.
  void read_size_of_newest_group() {
    const std::size_t size = ranks_in(root_["pg_config"][""]["ranks"]).size();
    table_.expect_ranks(static_cast<std::int64_t>(size));
    if (group_of_id_.empty()) return;
    std::size_t& least = reader_.groups_[group_of_id_.rbegin()->second].least_size;
    least = least == 0 ? size : std::min(least, size);
  }

  /// A dump ties a group's local number to its name only in entries. But both count up as groups are made.
  void pair_ids_with_names(std::vector<std::int64_t> ids) {
    const auto is_numbered = [](const auto& group) { return parse_integer(group.first).has_value(); };
    if (ids.size() != listed_.size() || !std::ranges::all_of(listed_, is_numbered)) return;
    std::ranges::sort(ids);
    std::ranges::sort(listed_, {}, [](const auto& group) { return *parse_integer(group.first); });
    std::map<std::int64_t, CommunicatorId> paired = group_of_id_;
    for (std::size_t at = 0; at < ids.size(); ++at) {
      if (paired.try_emplace(ids[at], listed_[at].second).first->second != listed_[at].second) return;
    }
    group_of_id_ = std::move(paired);
  }

  void read_progress(Rank& rank) {
    const Item status = root_["pg_status"];
    std::vector<std::int64_t> ids;
    ids.reserve(status.size());
    for (std::size_t at = 0; at < status.size(); ++at)
      ids.push_back(status.key_at(at).integer().value_or(-1));
    pair_ids_with_names(ids);
    for (std::size_t at = 0; at < status.size(); ++at) {
      const auto group = group_of_id_.find(ids[at]);
      const std::int64_t last = status.at(at)["last_enqueued_collective"].integer().value_or(-1);
      if (group != group_of_id_.end() && last >= 0) {
        rank.progress.push_back({group->second, static_cast<std::uint64_t>(last)});
      }
    }
  }

  DumpReader& reader_;
  EventTable& table_;
  int number_;
  Item root_;
  std::map<std::string_view, CommunicatorId> group_of_name_;
  std::map<std::int64_t, CommunicatorId> group_of_id_;
  std::vector<std::pair<std::string_view, CommunicatorId>> listed_;
};

void DumpReader::add(int rank, std::string_view bytes, Nanoseconds written) {
  const Document dump = parse_dump(bytes);
  OneDump(*this, rank, Item(dump)).read(written);
}

void DumpReader::finish() {
  const auto world = static_cast<std::size_t>(table_.world_size);
  const bool lacks_a_traced_rank = std::ranges::any_of(table_.ranks, [](const auto& each) {
    return each.second.cut_short && each.second.ending.heartbeat > 0;
  });
  for (const auto& [id, group] : groups_) {
    std::vector<int>& members = table_.communicators[id].members;
    if (group.members_are_listed || world > kMostMembers - members_kept_) continue;
    std::ranges::sort(members);
    // As large as the world, the size may well be the world's, after which this group was made without the
    // rank. But a rank that left no dump may as well be a member.
    const bool is_larger =
        group.least_size > members.size() && (group.least_size < world || lacks_a_traced_rank);
    if (group.is_default) {
      members.resize(world);
      for (std::size_t rank = 0; rank < world; ++rank) members[rank] = static_cast<int>(rank);
    } else if (is_larger) {
      members.resize(group.least_size, kNoRank);
    }
    members_kept_ += members.size();
  }
  for (auto& [number, rank] : table_.ranks) {
    std::erase_if(rank.progress,
                  [&](const Progress& each) { return groups_[each.communicator].has_messages; });
  }
}

std::optional<Backlog> backlog_in(const Item& dump, Nanoseconds written) {
  if (const std::string_view seen = dump[recorder::kStageKey].text(); !seen.empty()) {
    if (seen == recorder::kStartedStage) return Backlog{Backlog::Stage::kStarted};
    return Backlog{seen == recorder::kNoneStartedStage ? Backlog::Stage::kNoneStarted
                                                       : Backlog::Stage::kUnknown};
  }
  const std::optional<Backlog::Stage> stage = stage_in(dump["pg_status"]);
  if (!stage) return std::nullopt;
  const Item entries = dump["entries"];
  if (entries.size() == 0) return Backlog{*stage};
  // Work on several streams can finish out of order, which leaves the numbers apart with nothing left to do.
  bool is_unfinished = false;
  Nanoseconds last_move = 0;
  for (std::size_t at = 0; at < entries.size(); ++at) {
    const Item entry = entries.at(at);
    if (entry["profiling_name"].text().find("ccl:") == std::string_view::npos) return std::nullopt;
    is_unfinished = is_unfinished || entry["state"].text() != "completed";
    last_move = std::max(last_move, entry["time_created_ns"].integer().value_or(0));
    if (entry["retired"].integer().value_or(0) != 0)
      last_move = std::max(last_move, entry["time_discovered_completed_ns"].integer().value_or(0));
  }
  if (!is_unfinished) return std::nullopt;
  return Backlog{*stage, std::max(written, last_move) - last_move};
}

}  // namespace paceline::trace
