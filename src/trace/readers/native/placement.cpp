#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <tuple>

#include "base/text.h"
#include "trace/readers/native/process.h"

namespace paceline::trace::native {
namespace {

using recorder::CommunicatorEntry;
using recorder::Library;
using Identity = std::pair<Library, std::uint64_t>;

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

std::vector<std::size_t> in_order_of_start(std::span<const ProcessFile> files) {
  std::vector<std::size_t> order(files.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t at) { return files[at].header().first.realtime; });
  return order;
}

/// The largest NCCL communicator and its size. A tie goes to the one that most processes made first.
std::optional<std::pair<Identity, int>> largest_communicator(std::span<const ProcessFile> files) {
  struct Score {
    int size = 0;
    int members = 0;
    std::int64_t earliness = 0;
  };
  std::map<Identity, Score> scores;
  for (const ProcessFile& file : files) {
    std::int64_t number = 0;
    for (const CommunicatorEntry& entry : file.communicators()) {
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
  return best == scores.end() ? std::nullopt : std::optional(std::pair(best->first, best->second.size));
}

/// Placer gives each process's file its rank.
class Placer {
 public:
  Placer(std::span<const ProcessFile> files, EventTable& table)
      : files_(files), table_(table), order_(in_order_of_start(files)) {
    const bool any_communicates =
        std::ranges::any_of(files, [](const ProcessFile& file) { return !file.communicators().empty(); });
    for (const ProcessFile& file : files)
      processes_.push_back({.rank = kNoRank, .is_helper = any_communicates && file.communicators().empty()});
  }

  std::vector<Placement> place() {
    if (launcher_can_be_believed(files_)) {
      number_by_launcher();
    } else {
      number_by_largest_communicator();
    }
    for (const std::size_t at : order_) {
      if (Placement& process = processes_[at]; process.rank == kNoRank && !process.is_helper)
        process.rank = fresh_rank();
    }
    place_helpers();
    tell_jobs_apart();
    return std::move(processes_);
  }

 private:
  int fresh_rank() {
    table_.expect_ranks(table_.world_size + 1);
    return table_.world_size - 1;
  }

  void number_by_launcher() {
    for (std::size_t at = 0; at < files_.size(); ++at) {
      const recorder::Header& header = files_[at].header();
      processes_[at].rank = std::max(header.world_rank, kNoRank);
      table_.expect_ranks(std::max(header.world_size, header.world_rank + 1));
    }
  }

  void number_by_largest_communicator() {
    const auto [largest, size] = *largest_communicator(files_);
    table_.expect_ranks(size);
    for (const std::size_t at : order_) {
      Placement& process = processes_[at];
      process.is_renumbered = true;
      const bool several = holds_several_ranks(files_[at]);
      for (const CommunicatorEntry& entry : files_[at].communicators()) {
        if (!is_shared_nccl(entry) || Identity(entry.library, entry.identity) != largest) continue;
        if (process.rank == kNoRank || entry.rank < process.rank) process.rank = entry.rank;
        if (several) process.rank_of_device[device_key(entry)] = entry.rank;
      }
      for (const CommunicatorEntry& entry : files_[at].communicators()) {
        if (!several || !is_shared_nccl(entry) || process.rank_of_device.contains(device_key(entry)))
          continue;
        const int rank = process.rank_of_device[device_key(entry)] = fresh_rank();
        if (process.rank == kNoRank) process.rank = rank;
      }
    }
    table_.notes.emplace_back(
        "The launcher gave no rank to each GPU, so ranks are those of the largest NCCL communicator.");
  }

  void place_helpers() {
    std::map<std::string, int> lowest_on_host;
    for (std::size_t at = 0; at < files_.size(); ++at) {
      const Placement& process = processes_[at];
      if (process.is_helper) continue;
      int& lowest = lowest_on_host.try_emplace(text_of(files_[at].header().host), process.rank).first->second;
      lowest = std::min(lowest, process.rank);
    }
    for (std::size_t at = 0; at < files_.size(); ++at) {
      Placement& process = processes_[at];
      if (process.rank != kNoRank) continue;
      const auto neighbour = lowest_on_host.find(text_of(files_[at].header().host));
      process.rank = (neighbour != lowest_on_host.end() ? neighbour : lowest_on_host.begin())->second;
    }
  }

  void tell_jobs_apart() {
    std::map<std::tuple<std::uint64_t, int, int>, int> starts;
    std::map<int, Placement*> latest;
    std::vector<int> repeated;
    for (const std::size_t at : order_) {
      Placement& process = processes_[at];
      if (process.is_helper) continue;
      const recorder::Header& header = files_[at].header();
      process.job = fmt::format("{:x}/{}/{}", header.job, header.world_size,
                                starts[{header.job, header.world_size, process.rank}]++);
      Placement* earlier = std::exchange(latest[process.rank], &process);
      if (earlier == nullptr) continue;
      earlier->is_superseded = true;
      repeated.push_back(process.rank);
    }
    if (repeated.empty()) return;
    table_.notes.push_back(
        fmt::format("More than one process was rank {}, as after a restart or a second launch. All are "
                    "counted; how a rank ended is how its last one did.",
                    range_list(repeated)));
  }

  std::span<const ProcessFile> files_;
  EventTable& table_;
  std::vector<std::size_t> order_;
  std::vector<Placement> processes_;
};

}  // namespace

int Placement::rank_in(const CommunicatorEntry& entry) const {
  const bool is_nccl = entry.library == Library::kNccl || entry.library == Library::kNcclDevice;
  const auto found = is_nccl ? rank_of_device.find(device_key(entry)) : rank_of_device.end();
  return found == rank_of_device.end() ? rank : found->second;
}

std::vector<Placement> place_processes(std::span<const ProcessFile> files, EventTable& table) {
  return Placer(files, table).place();
}

}  // namespace paceline::trace::native
