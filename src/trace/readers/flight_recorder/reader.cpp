#include "trace/readers/flight_recorder/reader.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/documents/byte_source.h"
#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"
#include "recorder/variables.h"
#include "trace/readers/flight_recorder/backlog.h"
#include "trace/readers/flight_recorder/dump.h"

namespace paceline::trace {
namespace {

constexpr std::size_t kLargestDump = 256 * kMebibyte;
constexpr std::string_view kDigits = "0123456789";

/// The number after "rank" in the file's name, or else its last.
std::optional<int> rank_of(const fs::path& file) {
  const std::string name = lowercase(file.filename().string());
  std::size_t first = name.npos;
  if (const auto word = name.rfind("rank"); word != name.npos) {
    first = name.find_first_not_of("_-.= ", word + 4);
  }
  if (first == name.npos || kDigits.find(name[first]) == kDigits.npos) {
    const auto last = name.find_last_of(kDigits);
    if (last == name.npos) return std::nullopt;
    first = name.find_last_not_of(kDigits, last) + 1;
  }
  const auto number = parse_integer(name.substr(first, name.find_first_not_of(kDigits, first) - first));
  return number && *number < kMaxRanks ? std::optional(static_cast<int>(*number)) : std::nullopt;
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

}  // namespace

bool is_pickle(std::string_view head) {
  return head.size() > 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5;
}

bool is_flight_recorder_file(const Candidate& file) {
  const bool pickle = is_pickle(file.head);
  const std::string head = pickle ? std::string(file.head) : normalize_text(file.head);
  if (!pickle && !trim(head).starts_with('{')) return false;
  const auto has = [&](std::string_view key) {
    return head.find(pickle ? std::string(key) : fmt::format("\"{}\"", key)) != head.npos;
  };
  // The profiler's traces list the process groups too.
  return has("pg_status") || has("profiling_name") || has("collective_seq_id") ||
         (has("pg_config") && !has("distributedInfo"));
}

bool is_kept_by_tracer(const fs::path& file, std::string_view folder) {
  return file.parent_path().filename() == folder && file.filename().string().starts_with("rank_") &&
         file.extension() == ".json";
}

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
      visit_dump(ByteSource(file).read_all(kLargestDump), [&](const Item& dump) {
        backlog = backlog_in(dump, written);
        if (backlog && !dump[recorder::kStageKey].text().empty())
          backlog->lasted = age_of_kept_dump(rank, written, last_call);
      });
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

}  // namespace paceline::trace
