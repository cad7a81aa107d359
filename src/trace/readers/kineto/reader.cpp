
#include "trace/readers/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "base/errors.h"
#include "base/text.h"
#include "trace/export/export.h"
#include "trace/readers/kineto/matching.h"
#include "trace/readers/kineto/profile.h"

namespace paceline::trace::kineto {
namespace {

/// The 3 of "rank3.json", "trace_rank-3.json" or "worker3_step_12.json".
std::optional<int> rank_of_file(const fs::path& file) {
  const std::string name = file.filename().string();
  const std::optional<int> rank = as_rank(rank_in_name(name));
  return rank ? rank : as_rank(rank_in_name(name, "worker"));
}

[[noreturn]] void refuse_as_two_jobs(const Profile& one, const Profile& other, const std::string& reason) {
  throw InputError(
      fmt::format("{} and {} are traces of different jobs ({}); name one file, or a folder that holds "
                  "one job's",
                  one.file, other.file, reason));
}

/// Newer files give their base after their events, where a cut file has lost it. It changes only a few times
/// a year.
void make_times_absolute(std::vector<Profile>& profiles, EventTable& table) {
  const auto with_base =
      std::ranges::find_if(profiles, [](const Profile& one) { return one.base_time.has_value(); });
  const Nanoseconds usual_base = with_base == profiles.end() ? 0 : *with_base->base_time;
  for (Profile& profile : profiles) {
    const Nanoseconds base = profile.base_time.value_or(profile.cut_short ? usual_base : 0);
    if (base > kLatestTime - profile.end) {
      table.warn(profile.file + ": baseTimeNanoseconds was ignored, as it puts events in the far future");
      continue;
    }
    const auto shift = [base](auto& timed) {
      timed.begin += base;
      timed.end += base;
    };
    shift(profile);
    for (Track& track : profile.tracks) std::ranges::for_each(track.spans, shift);
    for (Collective& collective : profile.found.collectives) shift(collective.operation);
  }
}

void settle_ranks(std::vector<Profile>& profiles, EventTable& table) {
  const Profile* sized = nullptr;
  std::set<int> taken;
  for (Profile& profile : profiles) {
    if (!profile.rank) profile.rank = rank_of_file(profile.file);
    if (profile.rank) taken.insert(*profile.rank);
    if (profile.world_size == 0) continue;
    if (sized != nullptr && sized->world_size != profile.world_size) {
      refuse_as_two_jobs(*sized, profile,
                         fmt::format("of {} and of {} ranks", sized->world_size, profile.world_size));
    }
    sized = &profile;
  }
  if (sized != nullptr) table.expect_ranks(sized->world_size);
  // A guess among ranks that are known could put the blame on the wrong one.
  std::erase_if(profiles, [&](const Profile& profile) {
    if (profile.rank || taken.empty()) return false;
    table.warn(profile.file + " was left out: neither it nor its name says which rank wrote it");
    return true;
  });
  if (!taken.empty()) return;
  std::map<std::pair<std::string, int>, int> by_process;
  for (Profile& profile : profiles) {
    profile.rank = by_process.try_emplace({profile.host, profile.pid}, by_process.size()).first->second;
  }
  if (by_process.size() > 1)
    table.warn("the traces do not say their ranks, which were numbered in the order of the files' names");
}

void add_to_rank(Profile& profile, Participant& participant, Rank& rank) {
  rank.host = profile.host;
  rank.pid = profile.pid;
  rank.cut_short |= profile.cut_short;
  RankCollectives& found = participant.found;
  for (Collective& collective : profile.found.collectives) {
    collective.place.track += rank.tracks.size();
    collective.group += found.groups.size();
    found.collectives.push_back(collective);
  }
  std::ranges::move(profile.found.groups, std::back_inserter(found.groups));
  std::ranges::move(profile.tracks, std::back_inserter(rank.tracks));
  if (!profile.configured_groups.empty())
    participant.configured_groups = std::move(profile.configured_groups);
}

std::map<int, Participant> add_ranks(std::vector<Profile>& profiles, EventTable& table) {
  std::ranges::stable_sort(profiles, {},
                           [](const Profile& profile) { return std::pair(*profile.rank, profile.begin); });
  std::map<int, Participant> participants;
  const Profile* previous = nullptr;
  for (Profile& profile : profiles) {
    if (previous != nullptr && previous->rank == profile.rank) {
      if (previous->pid != profile.pid && previous->pid != 0 && profile.pid != 0) {
        refuse_as_two_jobs(*previous, profile, fmt::format("two processes were rank {}", *profile.rank));
      }
      if (profile.begin < std::midpoint(previous->begin, previous->end)) {
        table.warn(
            fmt::format("{} was left out: it covers the same time as {}", profile.file, previous->file));
        continue;
      }
    }
    add_to_rank(profile, participants[*profile.rank], table.rank(*profile.rank));
    previous = &profile;
  }
  return participants;
}

bool is_kineto_file(const Candidate& file) {
  const auto has = [&](std::string_view text) { return file.head.find(text) != std::string_view::npos; };
  const std::string_view start = trim(file.head);
  if (!(start.starts_with('{') || start.starts_with('[')) || has(kExporterMark)) return false;
  return has("\"distributedInfo\"") || has("\"deviceProperties\"") || has("\"cpu_op\"") ||
         (has("\"traceEvents\"") &&
          (has("\"schemaVersion\"") || has("\"kernel\"") || has("\"External id\"")));
}

/// A rank may have several files, one for each stretch of profiling. Throws InputError when the files cannot
/// be of one job.
void read_kineto(const std::vector<fs::path>& files, const ReadOptions& options, EventTable& table) {
  std::vector<Profile> profiles;
  profiles.reserve(files.size());
  for (const fs::path& file : files) {
    try {
      ByteSource source(file);
      Profile profile = read_profile(source, options, table);
      if (profile.end == 0)
        table.warn(file.string() + " holds no events");
      else
        profiles.push_back(std::move(profile));
    } catch (const std::runtime_error& error) {
      table.warn(error.what());
    }
  }
  if (profiles.empty())
    throw InputError("no PyTorch profiler trace could be read: " + join(table.warnings(), "; "));
  make_times_absolute(profiles, table);
  settle_ranks(profiles, table);
  match_collectives(add_ranks(profiles, table), table);
}

}  // namespace
}  // namespace paceline::trace::kineto

const paceline::trace::Reader paceline::trace::kKinetoReader{
    .source = {.name = "pytorch-profiler", .noun = "A profile", .has_times = true, .sees_compute = true},
    .recognises = kineto::is_kineto_file,
    .read = kineto::read_kineto};
