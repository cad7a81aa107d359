#include "trace/readers/load.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/documents/byte_source.h"
#include "base/text.h"
#include "recorder/variables.h"
#include "trace/readers/flight_recorder/reader.h"
#include "trace/readers/kineto/reader.h"
#include "trace/readers/native/reader.h"
#include "trace/readers/npkit/reader.h"
#include "trace/readers/telemetry/reader.h"

namespace paceline::trace {
namespace {

constexpr std::size_t kHeadSize = 4096;
/// Room for a folder for each host inside a profiler's own folders, without walking a whole file system.
constexpr int kDeepestFolder = 4;

struct Format {
  Source source;
  bool (*recognises)(const Candidate&);
  void (*read)(const std::vector<fs::path>&, const ReadOptions&, EventTable&);
};

/// Of several in one folder the first is read, as it says most about a fault.
constexpr std::array kFormats = {
    Format{Source::kNative, is_native_file, read_native},
    Format{Source::kFlightRecorder, is_flight_recorder_file, read_flight_recorder},
    Format{Source::kKineto, is_kineto_file, read_kineto},
    Format{Source::kNpkit, is_npkit_file, read_npkit},
};

struct Found {
  std::array<std::vector<fs::path>, kFormats.size()> files;
  std::vector<fs::path> telemetry;
  std::vector<std::string> unreadable;
  std::optional<fs::path> other_pickle;
};

std::vector<fs::path> files_under(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) throw InputError(path.string() + ": " + error.message());
  if (fs::is_regular_file(status)) return {path};
  if (!fs::is_directory(status)) throw InputError(path.string() + ": a trace must be a file or a folder");

  std::vector<fs::path> files;
  fs::recursive_directory_iterator entry(path, fs::directory_options::skip_permission_denied, error);
  for (; !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    if (entry.depth() >= kDeepestFolder) entry.disable_recursion_pending();
    std::error_code vanished;
    if (entry->is_regular_file(vanished)) files.push_back(entry->path());
  }
  if (error) throw InputError(path.string() + ": " + error.message());
  std::ranges::sort(files);
  return files;
}

std::string head_of(const fs::path& file) {
  // A bare "-" would mean standard input.
  ByteSource source(file == "-" ? "./-" : file);
  std::string head(kHeadSize, '\0');
  std::size_t size = 0;
  while (size < head.size()) {
    const std::size_t more = source.read(head.data() + size, head.size() - size);
    if (more == 0) break;
    size += more;
  }
  head.resize(size);
  return head;
}

Found find_traces(const fs::path& path) {
  Found found;
  for (const fs::path& file : files_under(path)) {
    std::string head;
    try {
      head = head_of(file);
    } catch (const InputError& error) {
      found.unreadable.emplace_back(error.what());
      continue;
    }
    const Candidate candidate{file, head};
    const auto* format =
        std::ranges::find_if(kFormats, [&](const Format& each) { return each.recognises(candidate); });
    if (format != kFormats.end()) {
      found.files[static_cast<std::size_t>(format - kFormats.begin())].push_back(file);
    } else if (is_telemetry_file(candidate)) {
      found.telemetry.push_back(file);
    } else if (is_pickle(head)) {
      found.other_pickle = file;
    }
  }
  return found;
}

[[noreturn]] void fail_for_lack_of_traces(const fs::path& path, const Found& found) {
  if (!found.unreadable.empty()) throw InputError(found.unreadable.front());
  std::string message =
      path.string() + ": found no Paceline trace, flight-recorder dump, NPKit dump or PyTorch profiler trace";
  if (found.other_pickle) {
    message +=
        fmt::format("; {} is a pickle of something else, and was not loaded", found.other_pickle->string());
  }
  throw NoTrace(message);
}

/// Where the tracer cannot see Gloo's calls, it records each rank's life, and leaves the operations to the
/// flight recorder.
bool holds_only_lives(const EventTable& table) {
  return table.source == Source::kNative &&
         std::ranges::all_of(table.ranks, [](const auto& each) { return each.second.operations.empty(); });
}

/// Takes from the dumps what the tracer's own record lacks, and returns those that are left.
std::vector<fs::path> add_to_calls(std::vector<fs::path> dumps, EventTable& table) {
  // The tracer's dumps of Gloo only repeat the calls that it recorded.
  const auto is_gloo = [&](const Call& call) { return table.names[call.name].starts_with("gloo:"); };
  const auto others = std::ranges::stable_partition(
      dumps, [](const fs::path& file) { return is_kept_by_tracer(file, recorder::kGlooDumpFolder); });
  std::vector<fs::path> left = read_backlogs({others.begin(), others.end()}, table);
  if (std::ranges::none_of(table.calls(), is_gloo)) left.insert(left.end(), dumps.begin(), others.begin());
  return left;
}

std::vector<fs::path> folders_in(const fs::path& path) {
  std::vector<fs::path> folders;
  std::error_code error;
  for (fs::directory_iterator entry(path, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    std::error_code vanished;
    if (entry->is_directory(vanished)) folders.push_back(entry->path());
  }
  std::ranges::sort(folders, {}, [](const fs::path& folder) {
    return std::pair(parse_integer(folder.filename().string()), folder);
  });
  return folders;
}

}  // namespace

EventTable load(const fs::path& path, const ReadOptions& options) {
  if (const auto trials = trials_in(path); trials.size() > 1) {
    throw InputError(fmt::format("{} holds {} trials; name one, such as {}", path.string(), trials.size(),
                                 trials.front().path.string()));
  }
  const Found found = find_traces(path);
  EventTable table;
  bool is_read = false;
  for (std::size_t at = 0; at < kFormats.size(); ++at) {
    std::vector<fs::path> files = found.files[at];
    const bool are_dumps = kFormats[at].source == Source::kFlightRecorder;
    const bool completes_it = are_dumps && holds_only_lives(table);
    if (are_dumps && !completes_it) files = add_to_calls(std::move(files), table);
    if (are_dumps && is_read && completes_it)
      std::erase_if(files,
                    [](const fs::path& file) { return is_kept_by_tracer(file, recorder::kNcclDumpFolder); });
    if (files.empty()) continue;
    if (is_read && !completes_it) {
      table.notes.push_back(
          fmt::format("Left aside {} of another kind ({}), such as {}. Give their own path to read them.",
                      count_of(static_cast<std::int64_t>(files.size()), "file"), name_of(kFormats[at].source),
                      files.front().string()));
      continue;
    }
    table.source = kFormats[at].source;
    kFormats[at].read(files, options, table);
    is_read = true;
  }
  if (!is_read) fail_for_lack_of_traces(path, found);
  read_telemetry(found.telemetry, options, table);
  for (Communicator& communicator : table.communicators) {
    if (communicator.name.empty()) communicator.name = communicator.identity;
  }
  for (const std::string& message : found.unreadable) table.warn(message);
  return table;
}

std::vector<TrialFolder> trials_in(const fs::path& path) {
  std::vector<TrialFolder> trials;
  for (const fs::path& case_folder : folders_in(path / "trials")) {
    for (const fs::path& folder : folders_in(case_folder)) {
      if (!parse_integer(folder.filename().string())) continue;
      trials.push_back({(case_folder.filename() / folder.filename()).string(), folder});
    }
  }
  return trials;
}

}  // namespace paceline::trace
