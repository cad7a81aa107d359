#include "trace/readers/load.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "base/documents/byte_source.h"
#include "base/text.h"
#include "base/unicode.h"
#include "trace/readers/flight_recorder/dump.h"

namespace paceline::trace {
namespace {

constexpr std::size_t kHeadSize = 4096;
constexpr std::size_t kLargestWholeFile = 256 * kMebibyte;
/// Room for a folder for each host inside a profiler's own folders, without walking a whole file system.
constexpr int kDeepestFolder = 4;
constexpr const char* kUtf16Advice =
    "it is UTF-16, as after an editor has saved it; use the original, or convert it with `iconv -f UTF-16 -t "
    "UTF-8`";

/// Found holds the files below a path, sorted by what they are.
struct Found {
  std::map<const Reader*, std::vector<fs::path>> files;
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

const Reader* reader_of(const Candidate& file) {
  const auto* found =
      std::ranges::find_if(kReaders, [&](const Reader* each) { return each->recognises(file); });
  return found == kReaders.end() ? nullptr : *found;
}

/// Whether the file would be a trace, had an editor not saved it as UTF-16.
bool is_resaved_trace(const Candidate& file) {
  if (!is_utf16(file.head)) return false;
  std::string ascii(file.head.substr(2));
  std::erase(ascii, '\0');
  return reader_of({file.path, ascii}) != nullptr;
}

Found find_traces(const fs::path& path) {
  Found found;
  for (const fs::path& file : files_under(path)) {
    std::string head;
    try {
      // A bare "-" would mean standard input.
      head = ByteSource(file == "-" ? "./-" : file).read_start(kHeadSize);
    } catch (const InputError& error) {
      found.unreadable.emplace_back(error.what());
      continue;
    }
    const Candidate candidate{file, is_utf16(head) ? std::string_view(head) : without_byte_order_mark(head)};
    if (const Reader* reader = reader_of(candidate)) {
      found.files[reader].push_back(file);
    } else if (is_resaved_trace(candidate)) {
      found.unreadable.push_back(file.string() + ": " + kUtf16Advice);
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
  std::string message = path.string() +
                        ": found no Paceline trace, flight-recorder dump, NPKit dump or PyTorch profiler "
                        "trace, and no stacks or RAS report";
  if (found.other_pickle) {
    message +=
        fmt::format("; {} is a pickle of something else, and was not loaded", found.other_pickle->string());
  }
  throw NoTrace(message);
}

std::vector<fs::path> folders_in(const fs::path& path) {
  std::vector<fs::path> folders = folder_entries(path);
  std::error_code vanished;
  std::erase_if(folders, [&](const fs::path& entry) { return !fs::is_directory(entry, vanished); });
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
  const Reader* first = nullptr;
  for (const Reader* reader : kReaders) {
    if (!found.files.contains(reader)) continue;
    std::vector<fs::path> files = found.files.at(reader);
    if (first == nullptr) {
      first = reader;
      table.source = reader->source;
      reader->read(files, options, table);
      continue;
    }
    if (reader->supplement != nullptr) files = reader->supplement(std::move(files), table);
    if (files.empty()) continue;
    table.notes.push_back(
        fmt::format("Left aside {} of another kind ({}), such as {}. Give their own path to read them.",
                    count_of(std::ssize(files), "file"), reader->source.name, files.front().string()));
  }
  if (first == nullptr) fail_for_lack_of_traces(path, found);
  read_telemetry(found.telemetry, options, table);
  for (Communicator& communicator : table.communicators) {
    if (communicator.name.empty()) communicator.name = communicator.identity;
  }
  for (const std::string& message : found.unreadable) table.warn(message);
  if (!options.npkit_header.empty() && first != &kNpkitReader)
    table.warn("--npkit-header was ignored, as this is no NPKit dump");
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

std::optional<int> rank_of_trace(const fs::path& file, std::string_view word) {
  const std::string name = file.filename().string();
  if (const std::optional<int> rank = rank_in_name(name, word)) return as_rank(*rank);
  const std::string lower = lowercase(name);
  const std::size_t at = lower.rfind(word);
  if (at == lower.npos) return std::nullopt;
  std::string before = lower.substr(0, at);
  std::erase_if(before, [](char letter) { return letter == '_' || letter == '-'; });
  if (before.ends_with("node") || before.ends_with("machine")) return std::nullopt;
  return as_rank(rank_in_name(lower.substr(at), word));
}

bool read_each(std::vector<fs::path> files, EventTable& table,
               const std::function<void(const fs::path&, std::string_view)>& read) {
  std::ranges::sort(files, [](const fs::path& one, const fs::path& other) {
    return strverscmp(one.c_str(), other.c_str()) < 0;
  });
  bool are_all_read = true;
  for (const fs::path& file : files) {
    try {
      read(file, without_byte_order_mark(ByteSource(file).read_all(kLargestWholeFile)));
    } catch (const InputError& error) {
      const std::string message = error.what();
      table.warn(message.starts_with(file.string()) ? message : file.string() + ": " + message);
      are_all_read = false;
    }
  }
  return are_all_read;
}

std::string_view without_byte_order_mark(std::string_view text) {
  if (is_utf16(text)) throw InputError(kUtf16Advice);
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

}  // namespace paceline::trace
