#include "trace/readers/flight_recorder/dump.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"
#include "stats/random.h"
#include "trace/readers/flight_recorder/backlog.h"
#include "trace/readers/flight_recorder/entry.h"
#include "trace/readers/reader.h"

namespace paceline::trace {
namespace {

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

}  // namespace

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
      if (name.empty()) continue;
      // Groups that were split off together can share a name.
      const std::string identity =
          fmt::format("{} {:x}", name, stats::mix(ranks.at(0).integer().value_or(0), ranks.text()));
      if (group_of_name_.contains(name)) continue;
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
      if (const auto entry = read_entry(items.at(at), written, table_)) entries.push_back(*entry);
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

void visit_dump(std::string_view bytes, const std::function<void(const Item&)>& visit) {
  std::string texts;
  const Document document =
      is_pickle(bytes) ? parse_pickle(bytes) : parse_json_document(without_byte_order_mark(bytes), texts);
  const Item root(document);
  if (!root["entries"].is_list() && !root["pg_config"].is_map()) {
    throw InputError("it has neither a list of `entries` nor a `pg_config`");
  }
  visit(root);
}

void DumpReader::add(int rank, std::string_view bytes, Nanoseconds written) {
  visit_dump(bytes, [&](const Item& root) { OneDump(*this, rank, root).read(written); });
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

}  // namespace paceline::trace
