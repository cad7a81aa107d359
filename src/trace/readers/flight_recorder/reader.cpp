#include "trace/readers/reader.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/documents/byte_source.h"
#include "base/errors.h"
#include "base/text.h"
#include "recorder/variables.h"
#include "trace/readers/flight_recorder/dump.h"

namespace paceline::trace {
namespace {

constexpr std::size_t kLargestDump = 256 * kMebibyte;
constexpr std::string_view kDigits = "0123456789";

/// Only a dump's name tells its rank: the number after "rank", or else the last number.
std::optional<int> rank_of(const fs::path& file) {
  if (const std::optional<int> rank = rank_of_trace(file)) return rank;
  const std::string name = file.filename().string();
  const std::size_t last = name.find_last_of(kDigits);
  if (last == name.npos) return std::nullopt;
  const std::size_t first = name.find_last_not_of(kDigits, last) + 1;
  return as_rank(parse_integer(name.substr(first, last + 1 - first)));
}

Nanoseconds time_written(const fs::path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) return 0;
  return std::clamp<Nanoseconds>(status.st_mtim.tv_sec, 0, kLatestTime / kSecond - 1) * kSecond +
         status.st_mtim.tv_nsec;
}

/// The tracer keeps its dump for just as long as the watchdog finds the work unfinished, after a second's
/// wait.
Nanoseconds age_of_kept_dump(const Rank& rank, Nanoseconds written, Nanoseconds last_call) {
  const Nanoseconds last_alive = std::max(rank.ending.last_alive, last_call);
  // A copy of the file is younger than the job.
  const Nanoseconds since =
      written > last_alive + kSecond ? last_call : std::max(last_call, written - kSecond);
  return last_alive - since;
}

bool is_flight_recorder_file(const Candidate& file) {
  const bool pickle = is_pickle(file.head);
  if (!pickle && !trim(file.head).starts_with('{')) return false;
  const auto has = [&](std::string_view key) {
    return file.head.find(pickle ? std::string(key) : fmt::format("\"{}\"", key)) != file.head.npos;
  };
  // The profiler's traces list the process groups too.
  return has("pg_status") || has("profiling_name") || has("collective_seq_id") ||
         (has("pg_config") && !has("distributedInfo"));
}

/// `folder` is one of the two that the tracer keeps dumps in.
bool is_kept_by_tracer(const fs::path& file, std::string_view folder) {
  return file.parent_path().filename() == folder && file.filename().string().starts_with("rank_") &&
         file.extension() == ".json";
}

/// `table` may already hold how each rank began and ended, from the tracer.
void read_flight_recorder(const std::vector<fs::path>& files, const ReadOptions& /*options*/,
                          EventTable& table) {
  DumpReader reader(table);
  std::map<int, fs::path> file_of_rank;
  std::string first_error;
  for (const fs::path& file : files) {
    const std::optional<int> rank = rank_of(file);
    if (rank && file_of_rank.contains(*rank)) {
      const fs::path& other = file_of_rank[*rank];
      // One dump saved in both forms.
      if (other.parent_path() / other.stem() == file.parent_path() / file.stem()) continue;
      throw InputError(
          fmt::format("{} and {} are both dumps of rank {}; keep each job's dumps in a folder of their own",
                      other.string(), file.string(), *rank));
    }
    try {
      if (!rank) throw InputError("a dump's rank is only in its name, so name it like rank_0");
      reader.add(*rank, ByteSource(file).read_all(kLargestDump), time_written(file));
      file_of_rank[*rank] = file;
    } catch (const InputError& error) {
      const std::string message = file.string() + ": " + error.what();
      if (first_error.empty()) first_error = message;
      table.warn(message);
      // The rank lived to write a file, so its silence must not count against it.
      if (rank) table.rank(*rank).cut_short = true;
    }
  }
  if (file_of_rank.empty()) throw InputError(first_error);
  bool is_traced_and_wrapped = false;
  for (auto& [number, rank] : table.ranks) {
    if (!file_of_rank.contains(number)) rank.cut_short = true;
    is_traced_and_wrapped = is_traced_and_wrapped || (rank.dropped > 0 && rank.ending.heartbeat > 0);
  }
  reader.finish();
  if (is_traced_and_wrapped) {
    table.notes.emplace_back(
        "PyTorch kept only each rank's newest operations, and the counts are of those. "
        "TORCH_FR_BUFFER_SIZE sets how many.");
  }
  if (std::ranges::any_of(table.ranks, [](const auto& each) { return !each.second.operations.empty(); }))
    return;
  table.notes.emplace_back(
      "The dumps hold no operations: either none was unfinished, or TORCH_FR_BUFFER_SIZE "
      "(earlier TORCH_NCCL_TRACE_BUFFER_SIZE) was 0.");
}

/// Adds what the dumps show and the tracer's own record lacks, and returns the dumps that added nothing.
std::vector<fs::path> add_dumps_to_trace(std::vector<fs::path> dumps, EventTable& table) {
  const auto kept_in = [](std::string_view folder) {
    return [folder](const fs::path& file) { return is_kept_by_tracer(file, folder); };
  };
  // Where the tracer cannot see Gloo's calls, it records only each rank's life, and leaves the operations to
  // the flight recorder.
  if (std::ranges::all_of(table.ranks, [](const auto& each) { return each.second.operations.empty(); })) {
    std::erase_if(dumps, kept_in(recorder::kNcclDumpFolder));
    if (dumps.empty()) return {};
    table.source = kFlightRecorderReader.source;
    read_flight_recorder(dumps, {}, table);
    return {};
  }
  // The tracer's dumps of Gloo only repeat the calls that it recorded.
  const auto is_gloo = [&](const Call& call) { return table.names[call.name].starts_with("gloo:"); };
  const auto others = std::ranges::stable_partition(dumps, kept_in(recorder::kGlooDumpFolder));
  std::vector<fs::path> left = read_backlogs({others.begin(), others.end()}, table);
  if (std::ranges::none_of(table.calls(), is_gloo)) left.insert(left.end(), dumps.begin(), others.begin());
  return left;
}

}  // namespace

std::vector<fs::path> read_backlogs(const std::vector<fs::path>& files, EventTable& table) {
  std::vector<fs::path> unused;
  for (const fs::path& file : files) {
    const auto found = table.ranks.find(rank_of(file).value_or(kNoRank));
    if (found == table.ranks.end()) {
      unused.push_back(file);
      continue;
    }
    Rank& rank = found->second;
    const Nanoseconds written = time_written(file);
    Nanoseconds last_call = 0;
    for (const Operation& operation : rank.operations) {
      if (operation.state == State::kIssued) last_call = std::max(last_call, operation.begin);
    }
    std::optional<Backlog> backlog;
    try {
      const std::string bytes = ByteSource(file).read_all(kLargestDump);
      const Document dump = parse_dump(bytes);
      backlog = backlog_in(Item(dump), written);
      if (backlog && !Item(dump)[recorder::kStageKey].text().empty())
        backlog->lasted = age_of_kept_dump(rank, written, last_call);
    } catch (const InputError& error) {
      // A running job removes its dump as soon as it moves.
      if (fs::exists(file)) table.warn(file.string() + ": " + error.what());
      continue;
    }
    // What a rank has queued since a dump was written shows that the dump is out of date.
    if (!backlog || last_call == 0 || last_call > written + kSecond || rank.ending.is_clean_exit()) {
      if (!is_kept_by_tracer(file, recorder::kNcclDumpFolder)) unused.push_back(file);
    } else if (!rank.backlog || backlog->lasted > rank.backlog->lasted) {
      rank.backlog = backlog;
    }
  }
  return unused;
}

const Reader kFlightRecorderReader{.source = {.name = "flight-recorder",
                                              .noun = "A flight recorder",
                                              .sees_the_end = true,
                                              .is_snapshot = true},
                                   .recognises = is_flight_recorder_file,
                                   .read = read_flight_recorder,
                                   .supplement = add_dumps_to_trace};

}  // namespace paceline::trace
