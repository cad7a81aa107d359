#include "trace/live/live.h"

#include <algorithm>

#include "base/errors.h"
#include "base/units.h"
#include "trace/live/process_file.h"

namespace paceline::trace {
namespace {

using native::ProcessFile;

void add_open_calls(const ProcessFile& file, LiveProgress& progress) {
  const recorder::Header& header = file.header();
  const native::Clock clock(header.first, native::last_heartbeat(header), file.has(recorder::kCounterTicks));
  const Nanoseconds now = clock.time(native::last_heartbeat(header).ticks);
  for (const recorder::LaneHeader& lane : file.lanes()) {
    const Nanoseconds polled = clock.time(lane.polled);
    const bool is_in_a_call = lane.progress % 2 == 1 || (polled != kNoTime && polled + kSecond > now);
    if (!is_in_a_call) continue;
    progress.waiting = true;
    if (lane.connecting_at != 0 && lane.connecting_at == lane.progress) progress.connecting = true;
  }
}

/// A process that may be at work unseen must not let the count stand still, or its waiting peers would be
/// stopped as hung.
void assume_progress(LiveProgress& progress) {
  progress.count += static_cast<std::uint64_t>(monotonic_seconds() * 1000);
}

/// Whether some ranks can keep replaying a graph among themselves, unseen, while the others wait for them.
bool may_replay_unseen(const ProcessFile& file) {
  const auto& entries = file.communicators();
  int ranks = file.header().world_size;
  for (const recorder::CommunicatorEntry& entry : entries) ranks = std::max(ranks, entry.size);
  std::size_t number = 0;
  return std::ranges::any_of(entries, [&](const recorder::CommunicatorEntry& entry) {
    ++number;
    const auto reports_it = [&](const recorder::CommunicatorEntry& kernels) {
      return (kernels.flags & recorder::kReportsKernels) != 0 && kernels.parent == number &&
             kernels.distrust == recorder::Distrust::kNone;
    };
    return (entry.flags & (recorder::kHasGraphs | recorder::kFreed)) == recorder::kHasGraphs &&
           entry.size < ranks && std::ranges::none_of(entries, reports_it);
  });
}

void add_process(const ProcessFile& file, PartialProgress& progress) {
  LiveProgress& own = progress.own;
  const bool alive = native::is_alive(file.header());
  ++own.processes;
  for (const recorder::LaneHeader& lane : file.lanes()) own.count += lane.progress;
  if (alive) add_open_calls(file, own);
  if (alive && may_replay_unseen(file)) assume_progress(own);
  for (const recorder::CommunicatorEntry& entry : file.communicators()) {
    const bool in_use = alive && (entry.flags & recorder::kFreed) == 0;
    const bool goes_on = entry.library == recorder::Library::kGloo &&
                         native::beside_work(file.header()) == BesideWork::kGoesOn;
    own.waiting = own.waiting || (in_use && entry.running_channels != 0 && !goes_on);
    if (entry.library != recorder::Library::kNccl) continue;
    progress.issued[entry.identity].add(
        {.size = entry.size,
         .members_seen = 1,
         .fewest_collectives = entry.collectives,
         .most_collectives = in_use ? entry.collectives : 0,
         .is_in_use = in_use,
         .sends_less_receives = entry.sends - entry.receives + (std::uint64_t{entry.message_balance} << 32)});
  }
}

/// An empty `boot_id` stands for any machine.
PartialProgress probe(const fs::path& folder, std::string_view boot_id, std::set<fs::path>& foreign) {
  PartialProgress progress;
  for (const fs::path& path : files_in(folder)) {
    if (path.extension() != recorder::kFileExtension || foreign.contains(path)) continue;
    try {
      const ProcessFile file(path, ProcessFile::Depth::kFront);
      const std::string origin = native::text_of(file.header().boot_id);
      if (boot_id.empty() || origin.empty() || origin == boot_id) {
        add_process(file, progress);
      } else {
        foreign.insert(path);
      }
    } catch (const InputError&) {
      // Its header is just being written, or the file was emptied.
      assume_progress(progress.own);
    }
  }
  return progress;
}

}  // namespace

std::vector<fs::path> files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error);
       !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    std::error_code vanished;
    if (entry->is_regular_file(vanished)) files.push_back(entry->path());
  }
  return files;
}

std::uintmax_t bytes_in(const fs::path& folder) {
  std::uintmax_t bytes = 0;
  for (const fs::path& file : files_in(folder)) bytes += size_or_zero(file);
  return bytes;
}

void Issued::add(const Issued& others) {
  size = std::max(size, others.size);
  members_seen += others.members_seen;
  fewest_collectives = std::min(fewest_collectives, others.fewest_collectives);
  most_collectives = std::max(most_collectives, others.most_collectives);
  is_in_use = is_in_use || others.is_in_use;
  sends_less_receives += others.sends_less_receives;
}

bool Issued::is_unmatched() const {
  return most_collectives > fewest_collectives ||
         (is_in_use && members_seen == size && sends_less_receives != 0);
}

void PartialProgress::add(const PartialProgress& others) {
  own.processes += others.own.processes;
  own.count += others.own.count;
  own.waiting = own.waiting || others.own.waiting;
  own.connecting = own.connecting || others.own.connecting;
  for (const auto& [identity, members] : others.issued) issued[identity].add(members);
}

LiveProgress PartialProgress::whole() const {
  LiveProgress progress = own;
  progress.waiting = progress.waiting ||
                     std::ranges::any_of(issued, [](const auto& each) { return each.second.is_unmatched(); });
  return progress;
}

LiveProgress probe_progress(const fs::path& folder) {
  std::set<fs::path> none;
  return probe(folder, "", none).whole();
}

PartialProgress probe_this_machine(const fs::path& folder, std::set<fs::path>& foreign) {
  return probe(folder, native::own_boot_id(), foreign);
}

Value to_value(const PartialProgress& progress) {
  Value issued = Value::list();
  for (const auto& [identity, each] : progress.issued) {
    issued.push(Value::List{identity, each.size, each.members_seen, each.fewest_collectives,
                            each.most_collectives, each.is_in_use, each.sends_less_receives});
  }
  return Value::map({{"processes", progress.own.processes},
                     {"count", progress.own.count},
                     {"waiting", progress.own.waiting},
                     {"connecting", progress.own.connecting},
                     {"issued", issued}});
}

PartialProgress partial_progress_from(const Value& value) {
  const auto small = [](const Value& number) { return static_cast<int>(number.integer()); };
  const auto large = [](const Value& number) { return static_cast<std::uint64_t>(number.integer()); };
  PartialProgress progress{{small(value["processes"]), large(value["count"]), value["waiting"].boolean(),
                            value["connecting"].boolean()}};
  for (const Value& row : value["issued"].items()) {
    progress.issued[large(row[std::size_t{0}])] = {small(row[1]), small(row[2]),    large(row[3]),
                                                   large(row[4]), row[5].boolean(), large(row[6])};
  }
  return progress;
}

}  // namespace paceline::trace
