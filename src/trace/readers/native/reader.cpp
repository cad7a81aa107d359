// This reader takes the files of Paceline's own recorder, also while the job runs. recorder/layout.h has
// their layout.

#include "trace/readers/reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "trace/live/process_file.h"
#include "trace/readers/native/process.h"
#include "trace/readers/native/records.h"

namespace paceline::trace {
namespace {

using namespace native;
using recorder::RecordKind;

/// Loss is something that the recorder says it missed, with the warning for it.
struct Loss {
  recorder::HeaderFlag flag;
  /// The rank's last record is then not its last call.
  bool cuts_short;
  std::string_view text;
};

constexpr Loss kLosses[] = {
    {recorder::kLostThreads, true,
     "some threads' calls are missing, for lack of room or as over 128 threads made calls at once"},
    {recorder::kLostPages, true,
     "part of its file could not be written, as when a disk fills up or the file is cut"},
    {recorder::kLostCommunicators, true,
     "calls on some communicators are missing, for lack of room or as it made over 65,535"},
    {recorder::kUnknownMpi, true,
     "its MPI is of neither Open MPI's family nor MPICH's, so MPI calls were not recorded"},
    {recorder::kLostNotes, false, "some names are missing, for lack of room or as it used over 4,096"},
    {recorder::kLostRequests, false, "it had too many requests at once for the end of each to be seen"},
    {recorder::kLostSamples, false, "some stack samples are missing"},
    {recorder::kLostDeviceEvents, false, "some of NCCL's device events came too late to be matched"},
};

/// LaneFacts is what reading a process's lanes shows beside its events.
struct LaneFacts {
  std::uint64_t dropped = 0;
  std::uint64_t damaged = 0;
  std::vector<Nanoseconds> watched_calls;
};

LaneFacts read_lanes(Process& process, Symbols& symbols) {
  CallReader calls(process);
  DeviceReader device(process);
  StackReader stacks(process, symbols);
  LaneFacts facts;
  for (std::size_t lane = 0; lane < process.file.lanes().size(); ++lane) {
    bool has_only_samples = true;
    calls.begin_lane(lane);
    const std::uint64_t dropped = process.file.read_records(lane, [&](const recorder::Record& record) {
      const bool is_sound = record.kind == RecordKind::kFrames ||
                            (record.kind != RecordKind::kNone && record.kind <= RecordKind::kProxyStep &&
                             static_cast<std::size_t>(record.function) < recorder::kFunctionCount &&
                             process.clock.time(record.begin) != kNoTime);
      if (!is_sound) {
        ++facts.damaged;
      } else if (record.kind == RecordKind::kSample || record.kind == RecordKind::kFrames) {
        if (process.options.timeline) stacks.add(record);
      } else {
        has_only_samples = false;
        record.kind >= RecordKind::kLaunch ? device.add(record) : calls.add(record);
      }
    });
    calls.end_lane();
    if (!has_only_samples || text_of(process.file.lanes()[lane].thread_name) != "paceline")
      facts.dropped += dropped;
  }
  calls.finish();
  facts.watched_calls = device.finish();
  stacks.finish();
  return facts;
}

/// The GPU's operations first, then the calls, each by time. Diagnosis takes the first that is unfinished as
/// the one that a rank is stuck in, and the last as its last act.
void put_in_order(Rank& rank) {
  const auto key = [](const Operation& operation) {
    return operation.timing == Timing::kDevice ? Nanoseconds{-1} : operation.begin;
  };
  if (std::ranges::is_sorted(rank.operations, {}, key)) return;
  std::vector<std::uint32_t> order(rank.operations.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::uint32_t at) { return key(rank.operations[at]); });
  rank.operations = mapped(order, [&](std::uint32_t at) { return rank.operations[at]; });
  std::vector<std::uint32_t> moved_to(order.size());
  for (std::size_t place = 0; place < order.size(); ++place)
    moved_to[order[place]] = static_cast<std::uint32_t>(place);
  for (Wait& wait : rank.waits) wait.operation = moved_to[wait.operation];
  for (Track& track : rank.tracks) {
    for (Span& span : track.spans) {
      if (span.operation != kNoOperation) span.operation = moved_to[span.operation];
    }
  }
}

/// JobReader puts all of a job's files into the table.
class JobReader {
 public:
  JobReader(const ReadOptions& options, EventTable& table) : options_(options), table_(table) {}

  void read(const std::vector<fs::path>& paths) {
    open_fronts(paths);
    const std::vector<Placement> placements = place_processes(fronts_, table_);
    const std::vector<Clock> clocks = make_clocks(fronts_);
    add_device_communicators(clocks, placements);
    for (std::size_t at = 0; at < fronts_.size(); ++at) {
      // Opened anew, since a running job's ring has moved on meanwhile.
      if (std::optional<ProcessFile> file = open(fronts_[at].path(), ProcessFile::Depth::kTables)) {
        Process process(*file, clocks[at], placements[at], options_, table_);
        read_process(process);
      }
    }
    complete_members(table_);
    coverage_.finish();
    for (auto& [number, rank] : table_.ranks) put_in_order(rank);
    mark_lost_records();
    for (const auto& [text, ranks] : complaints_)
      table_.warn(fmt::format("rank {}: {}", range_list(ranks), text));
    add_notes();
  }

 private:
  std::optional<ProcessFile> open(const fs::path& path, ProcessFile::Depth depth) {
    try {
      return ProcessFile(path, depth);
    } catch (const InputError& error) {
      problems_.emplace_back(error.what());
      table_.warn(error.what());
      return std::nullopt;
    }
  }

  void open_fronts(const std::vector<fs::path>& paths) {
    for (const fs::path& path : paths) {
      if (const std::optional<Unwritten> unwritten = as_unwritten(path)) {
        problems_.push_back(
            with_errno(path.string() + ": this process could write no trace", unwritten->error));
        table_.warn(problems_.back());
        if (unwritten->rank) unwritten_ranks_.push_back(*unwritten->rank);
      } else if (std::optional<ProcessFile> front = open(path, ProcessFile::Depth::kFront)) {
        newest_heartbeat_ = std::max(newest_heartbeat_, last_heartbeat(front->header()).realtime);
        front->close();
        fronts_.push_back(std::move(*front));
      }
    }
    if (fronts_.empty()) throw InputError(problems_.empty() ? "there is no trace file" : problems_.front());
  }

  /// Version 3 of the profiler plugin never says how large a communicator is, so every file must have named
  /// its member before the first is read.
  void add_device_communicators(const std::vector<Clock>& clocks, const std::vector<Placement>& placements) {
    for (std::size_t at = 0; at < fronts_.size(); ++at) {
      const auto lacks_size = [](const recorder::CommunicatorEntry& entry) {
        return entry.size == 0 && entry.rank >= 0;
      };
      if (std::ranges::none_of(fronts_[at].communicators(), lacks_size)) continue;
      if (std::optional<ProcessFile> file = open(fronts_[at].path(), ProcessFile::Depth::kTables)) {
        const Process process(*file, clocks[at], placements[at], options_, table_);
      }
    }
  }

  /// Returns whether the rank's record stops early.
  bool complain(const ProcessFile& file, const LaneFacts& facts, int rank) {
    bool cut_short = file.is_cut() || facts.damaged > 0;
    if (file.is_cut())
      complaints_["its file is cut short or damaged; what could be read is used"].push_back(rank);
    if (facts.damaged > 0) complaints_["some records are damaged, and are left out"].push_back(rank);
    if (file.has(recorder::kOutOfRoom)) {
      complaints_[with_errno("its file could not grow", file.header().write_error) +
                  "; the newest events were kept"]
          .push_back(rank);
    }
    for (const Loss& loss : kLosses) {
      if (!file.has(loss.flag)) continue;
      complaints_[std::string(loss.text)].push_back(rank);
      cut_short = cut_short || loss.cuts_short;
    }
    return cut_short;
  }

  void read_process(Process& process) {
    const Placement& placement = process.placement;
    const recorder::Header& header = process.file.header();
    std::map<int, std::size_t> operations_before{
        {placement.rank, table_.rank(placement.rank).operations.size()}};
    for (const auto& [device, rank] : placement.rank_of_device)
      operations_before[rank] = table_.rank(rank).operations.size();
    const LaneFacts facts = read_lanes(process, symbols_);
    add_totals(process);
    coverage_.add(process, operations_before, facts.watched_calls);
    const bool cut_short = complain(process.file, facts, placement.rank);
    const Ending ending = ending_of(header, process.clock, newest_heartbeat_);
    if (facts.dropped > 0 && !cut_short && !process.file.has(recorder::kKeepsEverything))
      wrapped_ranks_.push_back(placement.rank);

    for (const auto& [number, first_operation] : operations_before) {
      Rank& rank = table_.rank(number);
      if (!placement.is_helper) rank.dropped += facts.dropped;
      if (placement.is_superseded && ending.fate != Fate::kRunning) {
        // What an earlier life left open holds nobody up now.
        for (Operation& operation : std::span(rank.operations).subspan(first_operation)) {
          if (operation.state == State::kUnfinished) operation.state = State::kFailed;
        }
        rank.not_begun.reset();
      }
      const bool is_stand_in = placement.is_helper || placement.is_superseded;
      if (is_stand_in && rank.pid != 0) continue;
      rank.host = valid_utf8(text_of(header.host));
      rank.pid = header.pid;
      rank.ending = ending;
      rank.cut_short = cut_short;
    }
  }

  /// A file that cannot be read may be that of any rank that has none.
  void mark_lost_records() {
    std::vector<int> lost =
        problems_.size() > unwritten_ranks_.size() ? table_.missing_ranks() : std::vector<int>();
    extend(lost, unwritten_ranks_);
    for (const int rank : lost) table_.rank(rank).cut_short = table_.rank(rank).record_is_lost = true;
  }

  void add_notes() {
    if (!wrapped_ranks_.empty()) {
      table_.notes.push_back(
          fmt::format("The ring of rank {} kept only the newest events; counts and bytes are exact all the "
                      "same. --full keeps every event.",
                      range_list(wrapped_ranks_)));
    }
    const std::vector<int> missing = table_.missing_ranks();
    if (missing.empty()) return;
    table_.warn(
        fmt::format("rank {}: no file. It made no traced call, could not write to this folder, or did not "
                    "get the tracer's variables from its launcher",
                    range_list(missing)));
  }

  const ReadOptions& options_;
  EventTable& table_;
  Symbols symbols_;
  Coverage coverage_{table_};
  std::vector<ProcessFile> fronts_;
  std::int64_t newest_heartbeat_ = 0;
  std::vector<std::string> problems_;
  /// The ranks that each warning is about, so that it is given once for all of them.
  std::map<std::string, std::vector<int>> complaints_;
  std::vector<int> unwritten_ranks_;
  std::vector<int> wrapped_ranks_;
};

bool is_native_file(const Candidate& file) {
  return file.head.starts_with(std::string_view(recorder::kMagic, sizeof(recorder::kMagic))) ||
         file.path.extension() == recorder::kFileExtension || as_unwritten(file.path).has_value();
}

void read_native(const std::vector<fs::path>& files, const ReadOptions& options, EventTable& table) {
  JobReader(options, table).read(files);
}

}  // namespace

const Reader kNativeReader{kRecorderTraits, is_native_file, read_native};

}  // namespace paceline::trace
