#include "trace/readers/kineto/groups.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"

namespace paceline::trace::kineto {
namespace {

/// A few bytes of a file can claim a group of a million ranks, many times over.
constexpr std::int64_t kMostMembers = std::int64_t{16} * kMaxRanks;

Group completed(Group group, const std::vector<Group>& configured) {
  const auto config = std::ranges::find(configured, group.name, &Group::name);
  if (config == configured.end() || (group.size != 0 && group.size != config->size)) return group;
  group.size = config->size;
  if (group.members.empty()) group.members = config->members;
  if (group.description.empty()) group.description = config->description;
  return group;
}

}  // namespace

Groups::Groups(const std::map<int, Participant>& participants, EventTable& table)
    : participants_(participants), table_(table) {
  std::set<std::pair<std::string, int>> seen;
  std::vector<int> everyone;
  everyone.reserve(participants.size());
  for (const auto& participant : participants) everyone.push_back(participant.first);
  for (const auto& [rank, participant] : participants) {
    only_one_group_ &= participant.configured_groups.size() == 1;
    for (const Group& group : participant.configured_groups) {
      if (!seen.emplace(group.name, group.members.empty() ? kNoRank : group.members.front()).second) continue;
      std::vector<int> present = group.size == table.world_size ? everyone : group.members;
      std::erase_if(present, [&](int member) { return !participants.contains(member); });
      std::ranges::sort(present);
      const auto [place, added] = by_present_members_.try_emplace(std::move(present), &group);
      if (!added && place->second != nullptr && place->second->size != group.size) place->second = nullptr;
    }
  }
}

bool Groups::afford(int size) { return (members_made_ += size) <= kMostMembers; }

std::vector<int> Groups::members_of(const Group& group) const {
  const auto in_world = [&](std::int64_t rank) { return rank < table_.world_size; };
  if (!group.members.empty() && std::ranges::all_of(group.members, in_world)) return group.members;
  const bool is_world = group.size == table_.world_size;
  const int first = is_world ? 0 : group.first.value_or(0);
  const int stride = is_world ? 1 : group.first ? group.stride.value_or(0) : 0;
  const bool regular = stride > 0 && in_world(first + std::int64_t{stride} * (group.size - 1));
  std::vector<int> members;
  members.reserve(static_cast<std::size_t>(group.size));
  for (int place = 0; place < group.size; ++place)
    members.push_back(regular ? first + place * stride : kNoRank);
  return members;
}

CommunicatorId Groups::add(const std::string& identity, const std::string& name, std::vector<int> members) {
  const CommunicatorId id = table_.communicator_id(identity);
  table_.communicators[id] = {identity, name, std::move(members)};
  return id;
}

std::optional<CommunicatorId> Groups::named(int rank, const Group& mention) {
  const std::vector<Group>& configured = participants_.at(rank).configured_groups;
  if (mention.name.empty() && !only_one_group_) return std::nullopt;
  const Group group = mention.name.empty() ? configured.front() : completed(mention, configured);
  // Groups that were split off together may share a name.
  const int first = group.size == table_.world_size ? 0
                    : group.members.empty()         ? group.first.value_or(kNoRank)
                                                    : group.members.front();
  const std::string identity = fmt::format("group {} from rank {}", group.name, first);
  const std::size_t known = table_.communicators.size();
  const CommunicatorId id = table_.communicator_id(identity);
  if (id < known) return id;
  const bool described = !group.description.empty() && group.description != "undefined";
  return add(identity, "group " + group.name + (described ? " (" + group.description + ")" : ""),
             afford(group.size) ? members_of(group) : std::vector<int>());
}

std::optional<CommunicatorId> Groups::inferred(const std::string& label, const std::vector<int>& ranks,
                                               int size) {
  Group group{.size = size};
  if (!by_present_members_.empty()) {
    const auto configured = by_present_members_.find(ranks);
    if (configured == by_present_members_.end()) return std::nullopt;
    if (configured->second != nullptr) group = *configured->second;
  } else if (std::ssize(participants_) == table_.world_size && ranks.size() > 1 && size == 0) {
    group.size = static_cast<int>(ranks.size());
  }
  if (group.size == std::ssize(ranks) && group.members.empty()) group.members = ranks;
  std::vector<int> members = afford(group.size) ? members_of(group) : std::vector<int>();
  if (members.size() >= ranks.size() && members.front() == kNoRank) std::ranges::copy(ranks, members.begin());
  const std::string name =
      fmt::format("{} on rank{} {}", label, ranks.size() > 1 ? "s" : "", range_list(ranks));
  return add(name, name, std::move(members));
}

CommunicatorId Groups::unknown() { return table_.communicator_id("an unknown group"); }

}  // namespace paceline::trace::kineto
