#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "base/text.h"
#include "trace/readers/native/process.h"

namespace paceline::trace::native {
namespace {

using recorder::CommunicatorEntry;
using recorder::Library;
using Identity = std::pair<Library, std::uint64_t>;
/// Each process's file and its placement, in the order in which they started.
using Processes = std::vector<std::pair<const ProcessFile*, Placement*>>;

/// NCCL's communicators differ between jobs, unlike MPI's.
bool is_shared_nccl(const CommunicatorEntry& entry) {
  return (entry.library == Library::kNccl || entry.library == Library::kNcclDevice) && entry.rank >= 0 &&
         (entry.flags & recorder::kAnonymous) == 0;
}

/// Where the GPU is not known, the rank stands in for it.
int device_key(const CommunicatorEntry& entry) { return entry.device >= 0 ? entry.device : entry.rank; }

bool holds_several_ranks(const ProcessFile& file) {
  std::map<Identity, int> ranks;
  return std::ranges::any_of(file.communicators(), [&](const CommunicatorEntry& entry) {
    return is_shared_nccl(entry) &&
           ranks.try_emplace({entry.library, entry.identity}, entry.rank).first->second != entry.rank;
  });
}

bool launcher_can_be_believed(std::span<const ProcessFile> files) {
  std::map<std::pair<Identity, int>, int> positions;
  for (const ProcessFile& file : files) {
    for (const CommunicatorEntry& entry : file.communicators()) {
      if (!is_shared_nccl(entry)) continue;
      const int rank = file.header().world_rank;
      if (rank < 0 ||
          positions.try_emplace({{entry.library, entry.identity}, rank}, entry.rank).first->second !=
              entry.rank)
        return false;
    }
  }
  return true;
}

/// The largest NCCL communicator, which must exist, and its size. A tie goes to the one that most processes
/// made first.
std::pair<Identity, int> largest_communicator(const Processes& processes) {
  struct Score {
    int size = 0;
    int members = 0;
    std::int64_t earliness = 0;
  };
  std::map<Identity, Score> scores;
  for (const auto& [file, process] : processes) {
    std::int64_t number = 0;
    for (const CommunicatorEntry& entry : file->communicators()) {
      ++number;
      if (!is_shared_nccl(entry)) continue;
      Score& score = scores[{entry.library, entry.identity}];
      score.size = std::max({score.size, entry.size, entry.rank + 1});
      score.members += 1;
      score.earliness -= number;
    }
  }
  const auto best = std::ranges::max_element(scores, {}, [](const auto& each) {
    return std::tuple(each.second.size, each.second.members, each.second.earliness);
  });
  return {best->first, best->second.size};
}

int fresh_rank(EventTable& table) {
  table.expect_ranks(table.world_size + 1);
  return table.world_size - 1;
}

void number_by_launcher(const Processes& processes, EventTable& table) {
  for (const auto& [file, process] : processes) {
    const recorder::Header& header = file->header();
    process->rank = std::max(header.world_rank, kNoRank);
    table.expect_ranks(std::max(header.world_size, header.world_rank + 1));
  }
}

void number_by_largest_communicator(const Processes& processes, EventTable& table) {
  const auto [largest, size] = largest_communicator(processes);
  table.expect_ranks(size);
  for (const auto& [file, process] : processes) {
    process->is_renumbered = true;
    const bool several = holds_several_ranks(*file);
    for (const CommunicatorEntry& entry : file->communicators()) {
      if (!is_shared_nccl(entry) || Identity(entry.library, entry.identity) != largest) continue;
      if (process->rank == kNoRank || entry.rank < process->rank) process->rank = entry.rank;
      if (several) process->rank_of_device[device_key(entry)] = entry.rank;
    }
    for (const CommunicatorEntry& entry : file->communicators()) {
      if (!several || !is_shared_nccl(entry) || process->rank_of_device.contains(device_key(entry))) continue;
      const int rank = process->rank_of_device[device_key(entry)] = fresh_rank(table);
      if (process->rank == kNoRank) process->rank = rank;
    }
  }
  table.notes.emplace_back(
      "The launcher gave no rank to each GPU, so ranks are those of the largest NCCL communicator.");
}

/// A process that communicates gets a rank of its own, and a helper the lowest on its host.
void place_the_rest(const Processes& processes, EventTable& table) {
  std::map<std::string, int> lowest_on_host;
  for (const auto& [file, process] : processes) {
    if (process->is_helper) continue;
    if (process->rank == kNoRank) process->rank = fresh_rank(table);
    int& lowest = lowest_on_host.try_emplace(text_of(file->header().host), process->rank).first->second;
    lowest = std::min(lowest, process->rank);
  }
  for (const auto& [file, process] : processes) {
    if (process->rank != kNoRank) continue;
    const auto neighbour = lowest_on_host.find(text_of(file->header().host));
    process->rank = (neighbour != lowest_on_host.end() ? neighbour : lowest_on_host.begin())->second;
  }
}

void tell_jobs_apart(const Processes& processes, EventTable& table) {
  std::map<std::tuple<std::uint64_t, int, int>, int> starts;
  std::map<int, Placement*> latest;
  std::vector<int> repeated;
  for (const auto& [file, process] : processes) {
    if (process->is_helper) continue;
    const recorder::Header& header = file->header();
    process->job = fmt::format("{:x}/{}/{}", header.job, header.world_size,
                               starts[{header.job, header.world_size, process->rank}]++);
    Placement* earlier = std::exchange(latest[process->rank], process);
    if (earlier == nullptr) continue;
    earlier->is_superseded = true;
    repeated.push_back(process->rank);
  }
  if (repeated.empty()) return;
  table.notes.push_back(
      fmt::format("More than one process was rank {}, as after a restart or a second launch. All are "
                  "counted; how a rank ended is how its last one did.",
                  range_list(repeated)));
}

}  // namespace

int Placement::rank_in(const CommunicatorEntry& entry) const {
  const bool is_nccl = entry.library == Library::kNccl || entry.library == Library::kNcclDevice;
  const auto found = is_nccl ? rank_of_device.find(device_key(entry)) : rank_of_device.end();
  return found == rank_of_device.end() ? rank : found->second;
}

std::vector<Placement> place_processes(std::span<const ProcessFile> files, EventTable& table) {
  const bool any_communicates =
      std::ranges::any_of(files, [](const ProcessFile& file) { return !file.communicators().empty(); });
  std::vector<Placement> placements(files.size());
  Processes processes;
  for (std::size_t at = 0; at < files.size(); ++at) {
    placements[at].is_helper = any_communicates && files[at].communicators().empty();
    processes.emplace_back(&files[at], &placements[at]);
  }
  std::ranges::stable_sort(processes, {},
                           [](const auto& each) { return each.first->header().first.realtime; });
  if (launcher_can_be_believed(files)) {
    number_by_launcher(processes, table);
  } else {
    number_by_largest_communicator(processes, table);
  }
  place_the_rest(processes, table);
  tell_jobs_apart(processes, table);
  return placements;
}

}  // namespace paceline::trace::native
