#include "trace/readers/native/process.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "base/unicode.h"

namespace paceline::trace::native {

using namespace recorder;

namespace {

/// Each member of each communicator takes four bytes, and a damaged file can claim many.
constexpr std::size_t kMostMembersInFile = std::size_t{1} << 25;

std::optional<OperationKind> kind_of(Role role, std::uint8_t flags) {
  using enum OperationKind;
  // In the order of Role.
  constexpr OperationKind kKinds[] = {
      kBarrier,  kBroadcast, kReduce,  kAllReduce, kGather,          kScatter, kAllGather, kReduceScatter,
      kAllToAll, kSend,      kReceive, kScan,      kOtherCollective, kProbe,   kSetup,     kFinalize};
  static_assert(std::size(kKinds) == static_cast<std::size_t>(Role::kWaitAll));
  if (role >= Role::kWaitAll) return std::nullopt;
  return role == Role::kSend && (flags & kReceives) != 0 ? kReceive : kKinds[static_cast<std::size_t>(role)];
}

std::string display_name(const CommunicatorEntry& entry, std::string_view given) {
  std::string text = printable(given);
  const bool is_own_name = entry.library == Library::kDeclared || entry.library == Library::kGloo;
  if (!text.empty() && (is_own_name || text.starts_with("MPI_COMM_"))) return text;
  const std::string tag = fmt::format("{:06x}", entry.identity >> 40);
  if (entry.library == Library::kNcclDevice) {
    return fmt::format("communicator 0x{:x}{}", entry.identity, text.empty() ? "" : " (" + text + ")");
  }
  return text.empty() ? "communicator " + tag : fmt::format("communicator {} (from {})", tag, text);
}

template <typename T, std::size_t kSize>
const T* item_for(const T (&items)[kSize], std::uint8_t code) {
  return code >= 1 && code <= kSize ? &items[code - 1] : nullptr;
}

constexpr int kLargestSizeBits = 56;
/// First calls that took longer than this were connecting, which is no part of the cost of queueing.
constexpr Nanoseconds kLongestQueueing = 10 * kMillisecond;

/// Sums the lanes, since one may have taken back what another added.
auto merged_rows(ProcessFile& file) {
  std::map<std::pair<std::uint64_t, std::uint64_t>, TotalRow> merged;
  for (std::size_t lane = 0; lane < file.lanes().size(); ++lane) {
    for (const TotalRow& row : file.totals(lane)) {
      const auto [found, is_new] = merged.try_emplace({std::bit_cast<std::uint64_t>(row.key), row.size}, row);
      if (is_new) continue;
      for (const auto sum : {&TotalRow::calls, &TotalRow::bytes, &TotalRow::sent, &TotalRow::received,
                             &TotalRow::ticks, &TotalRow::first_use_ticks})
        found->second.*sum += row.*sum;
    }
  }
  return merged;
}

void set_sizes(Total& total, const TotalRow& row) {
  if ((row.key.flags & kTotalRest) != 0) {
    total.least_bytes = total.most_bytes = kUnknownBytes;
  } else if ((row.key.flags & kTotalRange) != 0) {
    const int bits = static_cast<int>(std::min<std::uint64_t>(row.size, kLargestSizeBits));
    total.most_bytes = (std::uint64_t{1} << bits) - 1;
    total.least_bytes = (std::uint64_t{1} << bits) / 2;
  } else {
    total.least_bytes = total.most_bytes =
        std::bit_width(row.size) > kLargestSizeBits ? kUnknownBytes : row.size;
  }
}

Timing timing_of(const TotalKey& key) {
  const Library library = info_of(key.function).library;
  if (library == Library::kNcclDevice) return Timing::kDevice;
  if (library == Library::kNccl) return Timing::kEnqueue;
  const Role role = info_of(key.function).role;
  if (library == Library::kGloo && role != Role::kSend && role != Role::kReceive) return Timing::kEnqueue;
  return (key.flags & kRequest) != 0 ? Timing::kRequest : Timing::kBlocking;
}

/// Without the GPU's rate, its time is summed from the operations that are left.
Nanoseconds device_time(Process& process, const TotalRow& row, const Membership& member, const Total& total) {
  if (const auto rate = process.device_rate(row.key.communicator)) {
    return static_cast<Nanoseconds>(
        std::min(static_cast<double>(row.ticks) * *rate, static_cast<double>(kLatestTime)));
  }
  const NameId name = process.table.calls()[total.call].name;
  Nanoseconds time = 0;
  for (const Operation& operation : process.table.rank(member.rank).operations) {
    if (operation.communicator == member.id && process.table.call_of(operation).name == name &&
        operation.end != kNoTime && operation.bytes >= total.least_bytes &&
        operation.bytes <= total.most_bytes) {
      time = std::min(time + (operation.end - operation.begin), kLatestTime - 1);
    }
  }
  return time;
}

void add_row(Process& process, const TotalRow& row) {
  if (row.calls == 0 && row.bytes == 0) return;
  const std::optional<CallId> call = process.call_id(row.key.function, row.key.flags, 0, 0);
  if (!call) return;
  Total total = {.call = *call,
                 .timing = timing_of(row.key),
                 .members = static_cast<int>(std::min<std::uint32_t>(row.key.members, kMaxRanks)),
                 .calls = row.calls,
                 .sent = row.sent,
                 .received = row.received,
                 .time = process.clock.duration(row.ticks)};
  set_sizes(total, row);
  // PyTorch does not tell the tracer which rank is the root.
  if (info_of(row.key.function).library == Library::kGloo && has_root(process.table.calls()[*call].kind))
    total.sent = total.received = kUnknownBytes;
  const Nanoseconds connecting = process.clock.duration(row.first_use_ticks);
  if (connecting > kLongestQueueing) total.time = std::max<Nanoseconds>(total.time - connecting, 0);
  const Membership* member = process.membership(row.key.communicator);
  if (member != nullptr) {
    if (member->has_false_times) return;
    if ((row.key.flags & kTotalDeviceClock) != 0) total.time = device_time(process, row, *member, total);
    // Version 3 of the plugin does not know the size, which only all files together show.
    total.members = static_cast<int>(process.table.communicators[member->id].members.size());
    const Role role = info_of(row.key.function).role;
    if (member->entry->size == 0 && (role == Role::kAllGather || role == Role::kReduceScatter)) {
      const recorder::Traffic traffic =
          even_traffic(role, row.bytes, static_cast<std::uint64_t>(total.members), false);
      total.sent = traffic.sent;
      total.received = traffic.received;
    }
  }
  process.table.rank(member != nullptr ? member->rank : process.placement.rank).totals.push_back(total);
}

}  // namespace

Process::Process(ProcessFile& its_file, const Clock& its_clock, const Placement& its_placement,
                 const ReadOptions& read_options, EventTable& event_table)
    : file(its_file), clock(its_clock), placement(its_placement), options(read_options), table(event_table) {
  std::size_t claimed = 0;
  for (const CommunicatorEntry& entry : file.communicators()) {
    const std::size_t number = memberships_.size() + 1;
    const bool is_nccl = entry.library == Library::kNccl || entry.library == Library::kNcclDevice;
    const bool is_shared = (entry.flags & kAnonymous) == 0 && entry.rank >= 0;
    // Each process of a job may have an MPI world of its own, all alike.
    const bool is_private = !is_shared || entry.size == 1;
    const std::string scope = is_private ? file.path().string() + "/" + std::to_string(number)
                              : is_nccl  ? ""
                                         : placement.job;
    const CommunicatorId id = table.communicator_id(
        fmt::format("{}:{:016x}:{}", static_cast<int>(entry.library), entry.identity, scope));
    Communicator& communicator = table.communicators[id];
    if (communicator.members.empty())
      communicator.name = display_name(entry, file.note(NoteKind::kCommunicatorName, number));
    if (entry.library == Library::kNcclDevice) communicator.numbering = Numbering::kCountedByKind;
    memberships_.push_back(
        {&entry, id, placement.rank_in(entry), table.names.intern(communicator.name), is_shared});

    if (!usual_device_rate_) usual_device_rate_ = nanoseconds_per_device_tick(entry, clock);

    const auto size = static_cast<std::size_t>(std::max(entry.size, entry.rank + 1));
    if (size > communicator.members.size()) {
      claimed += size - communicator.members.size();
      if (claimed > kMostMembersInFile) {
        table.warn(file.path().string() +
                   ": its communicators have more members than can be true, so some are left out");
        continue;
      }
      communicator.members.resize(size, kNoRank);
      if (!placement.is_renumbered) add_members(number, communicator);
    }
    if (entry.rank >= 0)
      communicator.members[static_cast<std::size_t>(entry.rank)] = memberships_.back().rank;
  }
  name_calls_as_kernels();
}

/// One NCCL communicator is two in the table. Both take the name that NCCL's own logs use.
void Process::name_calls_as_kernels() {
  for (const Membership& kernels : memberships_) {
    if (kernels.entry->library != Library::kNcclDevice || membership(kernels.entry->parent) == nullptr)
      continue;
    Membership& calls = memberships_[kernels.entry->parent - 1];
    calls.name = kernels.name;
    table.communicators[calls.id].name = table.names[kernels.name];
  }
}

void Process::add_members(std::size_t number, Communicator& communicator) {
  std::vector<int>& members = communicator.members;
  if ((file.communicators()[number - 1].flags & kWholeJob) != 0 && std::ssize(members) <= table.world_size) {
    std::iota(members.begin(), members.end(), 0);
    return;
  }
  std::size_t position = 0;
  for (std::string_view runs = file.note(NoteKind::kMembers, number); runs.size() >= sizeof(MemberRun);
       runs.remove_prefix(sizeof(MemberRun))) {
    MemberRun run;
    std::memcpy(&run, runs.data(), sizeof(run));
    for (std::int64_t step = 0; step < run.count && position < members.size(); ++step, ++position) {
      const std::int64_t rank = run.first + step * run.stride;
      if (rank >= 0 && rank < table.world_size) members[position] = static_cast<int>(rank);
    }
  }
}

const Membership* Process::membership(std::uint64_t number) const {
  return number == 0 || number > memberships_.size() ? nullptr : &memberships_[number - 1];
}

int Process::rank_of(const Record& record) const {
  const Membership* member = membership(record.communicator);
  return member != nullptr ? member->rank : placement.rank;
}

NameId Process::name(std::uint64_t number) {
  const std::string_view text = file.note(NoteKind::kName, number);
  return table.names.intern(text.empty() ? "(no name)" : text);
}

std::optional<double> Process::device_rate(std::uint64_t number) const {
  const Membership* member = membership(number);
  const std::optional<double> own =
      member != nullptr ? nanoseconds_per_device_tick(*member->entry, clock) : std::nullopt;
  return own ? own : usual_device_rate_;
}

std::uint32_t Process::track(int rank, TrackKind kind, std::int64_t id, const std::string& name, int device) {
  std::deque<Track>& tracks = table.rank(rank).tracks;
  const auto [found, is_new] = tracks_.try_emplace({rank, kind, id}, tracks.size());
  if (is_new) tracks.push_back({.kind = kind, .id = id, .device = device, .name = name});
  return found->second;
}

std::optional<CallId> Process::call_id(Function function, std::uint8_t flags, std::uint8_t type,
                                       std::uint8_t reduction, bool two_groups) {
  flags &= kUneven | kReceives;
  const std::uint64_t key = std::uint64_t{two_groups} << 32 | std::uint64_t{flags} << 24 |
                            std::uint64_t{type} << 16 | std::uint64_t{reduction} << 8 |
                            static_cast<std::uint8_t>(function);
  const auto [found, is_new] = call_ids_.try_emplace(key);
  if (!is_new) return found->second;
  const FunctionInfo& info = info_of(function);
  std::optional<OperationKind> kind = kind_of(info.role, flags);
  if (!kind) return std::nullopt;
  // Between two groups, no collective need wait for the members of its own.
  if (two_groups && *kind < OperationKind::kOtherCollective) kind = OperationKind::kOtherCollective;
  std::string name = function_name(info);
  const bool does_both = function >= Function::k_MPI_Sendrecv && function <= Function::k_MPI_Startall;
  if (does_both) name += kind == OperationKind::kSend ? " (send)" : " (receive)";
  return found->second =
             table.call_id({.kind = *kind,
                            .name = table.names.intern(name),
                            .data_type = table.names.intern(type_name(info.library, type)),
                            .reduction = table.names.intern(reduction_name(info.library, reduction)),
                            .uneven = (flags & kUneven) != 0});
}

std::optional<Operation> Process::operation_of(const Record& record) {
  const Membership* member = membership(record.communicator);
  if (member == nullptr) return std::nullopt;
  const std::optional<CallId> call = call_id(record.function, record.flags, record.type, record.reduction,
                                             (member->entry->flags & kTwoGroups) != 0);
  if (!call) return std::nullopt;
  const OperationKind kind = table.calls()[*call].kind;
  const bool has_peer = has_root(kind) || is_point_to_point(kind);
  const Library library = info_of(record.function).library;
  const bool has_tag = is_point_to_point(kind) && (library == Library::kMpi || library == Library::kGloo);
  // Sizes past this would overflow sums, and no machine has such a buffer.
  constexpr std::uint64_t kLargestSize = std::uint64_t{1} << 56;
  return Operation{.bytes = (record.flags & kUnknownSize) != 0 || record.bytes > kLargestSize ? kUnknownBytes
                                                                                              : record.bytes,
                   .sequence = member->is_shared ? record.sequence : kNoSequence,
                   .communicator = member->id,
                   .peer = has_peer ? std::max(record.peer, kNoRank) : kNoRank,
                   .tag = has_tag ? std::max(record.tag, kNoTag) : kNoTag,
                   .call = *call,
                   .with_previous = (record.flags & kWithPrevious) != 0,
                   .captured = (record.flags & kCaptured) != 0};
}

std::string function_name(const FunctionInfo& info) {
  std::string name = info.name;
  if (info.library == Library::kGloo) name[name.find('_')] = ':';
  return info.library == Library::kNcclDevice ? "nccl" + name : name;
}

std::string_view type_name(Library library, std::uint8_t type) {
  if (library == Library::kMpi)
    return item_for(kMpiTypes, type) != nullptr ? item_for(kMpiTypes, type)->name : "";
  return item_for(kNcclTypes, type) != nullptr ? item_for(kNcclTypes, type)->name : "";
}

std::string_view reduction_name(Library library, std::uint8_t reduction) {
  if (library == Library::kMpi)
    return item_for(kMpiReductions, reduction) != nullptr ? item_for(kMpiReductions, reduction)->name : "";
  return item_for(kNcclReductions, reduction) != nullptr ? *item_for(kNcclReductions, reduction) : "";
}

void complete_members(EventTable& table) {
  for (Communicator& communicator : table.communicators) {
    std::vector<int>& members = communicator.members;
    if (std::ssize(members) != table.world_size) continue;
    int position = 0;
    const bool is_in_order =
        std::ranges::all_of(members, [&](int rank) { return rank == position++ || rank == kNoRank; });
    if (is_in_order) std::iota(members.begin(), members.end(), 0);
  }
}

void add_totals(Process& process) {
  for (const auto& [key, row] : merged_rows(process.file)) add_row(process, row);
  for (const Membership& member : process.memberships()) {
    Rank& rank = process.table.rank(member.rank);
    if (member.is_shared && member.entry->collectives > 0)
      rank.progress.push_back({member.id, member.entry->collectives - 1});
    // The totals of a process with several ranks are all its first rank's, and the others must not count
    // again.
    if (rank.totals.empty() && !rank.operations.empty())
      rank.totals.push_back({.call = rank.operations.front().call});
  }
}

}  // namespace paceline::trace::native
