#include "trace/readers/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <numeric>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "trace/readers/npkit/dump.h"

namespace paceline::trace::npkit {
namespace {

/// Survey holds what can be learnt of a dump before knowing what its ids mean.
struct Survey {
  using Counts = std::array<std::int64_t, kEventIds>;

  /// Records by id.
  Counts gpu{};
  Counts cpu{};
  /// GPU files by the ids of their first two records.
  std::map<std::pair<std::uint8_t, std::uint8_t>, std::int64_t> gpu_beginnings;
  /// The first record's time in each CPU file, and by id in each GPU file as if it were a CPU time.
  Nanoseconds earliest_cpu = kLatestTime;
  std::map<std::uint8_t, Nanoseconds> earliest_gpu_first;
  bool looks_like_amd = false;

  /// How many records contradict this numbering.
  std::int64_t misfits(const Events& events) const {
    std::int64_t count = 0;
    for (std::size_t id = 0; id < kEventIds; ++id) {
      const Event& event = events[id];
      if (event.role == Role::kUnknown || event.on_cpu) count += gpu[id];
      if (!event.on_cpu) count += cpu[id];
      if (event.role == Role::kExit) count += std::max<std::int64_t>(gpu[id] - gpu[event.entry], 0);
    }
    return count;
  }

  /// The time of the earliest record that has one, or 0.
  Nanoseconds start(const Events& events) const {
    Nanoseconds earliest = earliest_cpu;
    for (const auto& [id, time] : earliest_gpu_first) {
      if (events[id].role == Role::kSyncCpu) earliest = std::min(earliest, time);
    }
    return earliest == kLatestTime ? 0 : earliest;
  }
};

/// AMD's GPUs count time at one of two fixed rates, far below any NVIDIA clock.
constexpr double kHighestAmdKilohertz = 100'000;

/// Returns the first two records, or the only one twice.
std::optional<std::array<Record, 2>> count_ids(const fs::path& path, Survey::Counts& counts,
                                               EventTable& table) {
  std::optional<std::array<Record, 2>> first;
  read_records(path, table, [&](std::span<const Record> records) {
    if (!first) first = {records[0], records[records.size() > 1 ? 1 : 0]};
    for (const Record& record : records) ++counts[record.id()];
  });
  return first;
}

Survey survey_dump(const Dump& dump, EventTable& table) {
  Survey survey;
  for (const auto& [rank, files] : dump) {
    const Clocks& clocks = files.clocks;
    const auto lower = [&](Nanoseconds& earliest, const Record& record) {
      const Nanoseconds time = clocks.cpu_time(record.timestamp);
      if (time != kNoTime) earliest = std::min(earliest, time);
    };
    if (clocks.gpu_rate_has_decimals ||
        (clocks.gpu_kilohertz && *clocks.gpu_kilohertz <= kHighestAmdKilohertz)) {
      survey.looks_like_amd = true;
    }
    for (const auto& [buffer, path] : files.gpu) {
      if (const auto first = count_ids(path, survey.gpu, table)) {
        const auto [one, two] = *first;
        ++survey.gpu_beginnings[{one.id(), two.id()}];
        lower(survey.earliest_gpu_first.try_emplace(one.id(), kLatestTime).first->second, one);
      }
    }
    for (const auto& [channel, path] : files.cpu) {
      if (const auto first = count_ids(path, survey.cpu, table)) lower(survey.earliest_cpu, first->front());
    }
  }
  return survey;
}

const Flavour& likeliest_flavour(const Survey& survey) {
  const auto cost = [&](const Flavour& flavour) {
    // The synchronising pair that a GPU file begins with says more than all that follows it.
    std::int64_t synchronised = 0;
    for (const auto& [ids, files] : survey.gpu_beginnings) {
      const Events& events = flavour.events;
      if (events[ids.first].role == Role::kSyncCpu && events[ids.second].role == Role::kSyncGpu)
        synchronised += files;
    }
    // RCCL's table is the largest of three that begin alike, so it must not win on a few stray ids. MSCCL++
    // runs on both vendors' GPUs.
    const bool for_amd = flavour.name == "rccl";
    const bool wrong_vendor = flavour.name != "mscclpp" && for_amd != survey.looks_like_amd;
    const std::int64_t misfits = survey.misfits(flavour.events);
    return std::pair(-synchronised, wrong_vendor ? 2 * misfits + 1 : misfits);
  };
  return *std::ranges::min_element(built_in_flavours(), {}, cost);
}

[[noreturn]] void explain_empty_dump(const fs::path& folder, const EventTable& table) {
  std::string message = "the NPKit dump in " + folder.string() + " holds no events. ";
  for (const std::string& warning : table.warnings()) message += "\n  warning: " + warning;
  throw InputError(
      std::string(trim(message)) +
      "\nThe likely reasons:\n"
      "  - The events that were compiled in (-DENABLE_NPKIT_EVENT_<NAME>) lie on code that did not\n"
      "    run. LL128 events need that protocol (NCCL_PROTO=LL128), and ring events that algorithm.\n"
      "  - Only network events were compiled in, and all ranks were on one host.\n"
      "  - Only -DENABLE_NPKIT was given, with no event.\n"
      "  - A later communicator, which did no work, overwrote the files of the one that did.");
}

/// One file means nothing without the clocks beside it, so it stands for its whole dump.
std::vector<fs::path> whole_dump_in(const fs::path& folder) {
  std::error_code vanished;
  return those(folder_entries(folder), [&](const fs::path& file) {
    return has_dump_name(file) && fs::is_regular_file(file, vanished);
  });
}

fs::path header_beside(const fs::path& folder) {
  for (const char* name : {"npkit_event.h", "npkit_event.hpp"}) {
    std::error_code ignored;
    if (fs::is_regular_file(folder / name, ignored)) return folder / name;
  }
  return {};
}

Events choose_events(const fs::path& header, const Survey& survey, EventTable& table) {
  const Flavour& likeliest = likeliest_flavour(survey);
  if (header.empty()) {
    table.notes.push_back(
        fmt::format("Assumed the NPKit flavour {} ({}). To be sure of the events' names, put the "
                    "library's npkit_event.h beside the dump or export with --npkit-header.",
                    likeliest.name, likeliest.library));
    return likeliest.events;
  }
  Events events = parse_event_header(read_file(header, kMebibyte), header.string());
  table.notes.push_back("NPKit's events are named from " + header.string() + ".");
  if (survey.misfits(events) > 0 && survey.misfits(likeliest.events) == 0) {
    table.warn(fmt::format("{} does not fit this dump, which looks like the flavour {} ({})", header.string(),
                           likeliest.name, likeliest.library));
  }
  return events;
}

/// Each part in the first buffer that has any is one collective, since block 0 works on all of them. The
/// parts in other buffers widen the collective during which they ran.
void add_collectives(const std::vector<CollectivePart>& parts, Rank& rank, EventTable& table) {
  if (parts.empty()) return;
  const CommunicatorId communicator = table.communicator_id("npkit");
  std::vector<std::pair<Nanoseconds, Nanoseconds>> leading;
  for (const auto& [track, place, kind, bytes] : parts) {
    Span& span = track->spans[place];
    if (track == parts.front().track) {
      span.operation = static_cast<std::uint32_t>(rank.operations.size());
      leading.emplace_back(span.begin, span.end);
      rank.operations.push_back(
          Operation{.begin = span.begin,
                    .end = span.end,
                    .bytes = bytes,
                    .sequence = span.operation,
                    .communicator = communicator,
                    .call = table.call_id({.kind = kind, .name = table.names.intern(name_of(kind))}),
                    .timing = Timing::kDevice});
      continue;
    }
    const Nanoseconds middle = std::midpoint(span.begin, span.end);
    const auto later = std::upper_bound(leading.begin(), leading.end(), std::pair(middle, kLatestTime));
    if (later == leading.begin() || std::prev(later)->second < span.begin) continue;
    Operation& operation = rank.operations[static_cast<std::size_t>(later - leading.begin() - 1)];
    operation.begin = std::min(operation.begin, span.begin);
    operation.end = std::max(operation.end, span.end);
  }
}

void describe_communicator(EventTable& table) {
  if (table.communicators.empty()) {
    if (table.ranks.size() < 2) return;
    table.notes.emplace_back(
        "The dump has no span of a whole collective (such as ALL_REDUCE_RING), so ranks "
        "cannot be compared, and each host keeps its own clock.");
    return;
  }
  Communicator& communicator = table.communicators.front();
  communicator.name = "the communicator";
  communicator.members.resize(static_cast<std::size_t>(table.world_size));
  std::iota(communicator.members.begin(), communicator.members.end(), 0);
  // Every rank records from the communicator's creation, so only a lost record or file can shift the count.
  if (!table.warnings().empty()) communicator.numbering = Numbering::kByPosition;
}

void warn_of(const Faults& faults, EventTable& table) {
  const auto warn_if = [&](std::int64_t count, std::string_view noun, const std::string& rest) {
    if (count > 0) table.warn(count_of(count, noun) + " " + rest);
  };
  std::vector<std::string> ids;
  for (const int id : faults.unknown_ids) {
    constexpr std::size_t kMostListed = 8;
    ids.push_back(ids.size() < kMostListed ? fmt::format("0x{:02X}", id) : "...");
    if (ids.size() > kMostListed) break;
  }
  warn_if(faults.unknown_records, "record",
          "had an unknown id (" + join(ids, ", ") +
              "); give the npkit_event.h of the library that wrote the dump");
  warn_if(faults.open_spans, "span", "had no exit and stayed open");
  warn_if(faults.exits_without_entry, "exit", "had no entry and went unused");
  warn_if(faults.impossible_times, "record", "had an impossible time and went unused");
  warn_if(faults.full_buffers, "buffer", "filled up, after which NPKit recorded nothing more there");
  warn_if(faults.files_without_sync, "GPU file",
          "had events with no TIME_SYNC_CPU record before them. Their durations are right, but they are "
          "placed at the start of the trace; compile in TIME_SYNC_CPU and TIME_SYNC_GPU");
}

bool is_npkit_file(const Candidate& file) { return has_dump_name(file.path); }

/// Names events from `options.npkit_header`, else from a header that lies among the dump's files, else from
/// the built-in flavour that fits best.
void read_npkit(const std::vector<fs::path>& files, const ReadOptions& options, EventTable& table) {
  const fs::path folder = files.front().has_parent_path() ? files.front().parent_path() : ".";
  const Dump dump = open_dump(files.size() == 1 ? whole_dump_in(folder) : files, table);
  const Survey survey = survey_dump(dump, table);
  const Events events = choose_events(
      options.npkit_header.empty() ? header_beside(folder) : options.npkit_header, survey, table);

  SpanReader reader(events, survey.start(events), table);
  bool has_events = false;
  for (const auto& [number, own] : dump) {
    Rank& rank = table.rank(number);
    std::vector<CollectivePart> parts;
    for (const auto& [buffer, path] : own.gpu) {
      extend(parts, reader.read_gpu_file(path, buffer, own.clocks, rank));
    }
    for (const auto& [channel, path] : own.cpu) reader.read_cpu_file(path, channel, own.clocks, rank);
    add_collectives(parts, rank, table);
    has_events |= std::ranges::any_of(rank.tracks, [](const Track& track) { return !track.spans.empty(); });
    if (!options.timeline) rank.tracks.clear();
  }
  warn_of(reader.faults(), table);
  if (!has_events) explain_empty_dump(folder, table);
  describe_communicator(table);
}

}  // namespace
}  // namespace paceline::trace::npkit

const paceline::trace::Reader paceline::trace::kNpkitReader{
    .source = {.name = "npkit", .noun = "A profile", .has_times = true, .exports_begins_and_ends = true},
    .recognises = npkit::is_npkit_file,
    .read = npkit::read_npkit};
