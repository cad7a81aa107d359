#include "logs/log_files.h"

#include <algorithm>
#include <tuple>

#include "base/errors.h"
#include "base/text.h"
#include "logs/scan/pattern.h"

namespace paceline::logs {
namespace {

/// A job's folder also holds its scripts, which are full of the words that signatures look for.
bool has_log_name(const fs::path& path) {
  static const Pattern name(
      R"((?i)(?:^[^.]+|\.(?:log|out|err|txt|output|stdout|stderr|[oe]\d*|\d+)(?:[._-][\d_-]+)?)(?:\.gz|\.zst|\.zstd)?$)");
  static const Pattern other(R"(^(?:\.|core(?:\.\d+)?$|Makefile$|Dockerfile$|requirements))");
  std::string storage;
  const std::string file = path.filename().string();
  const std::string_view text = matchable(file, storage);
  return name.is_in(text) && !other.is_in(text);
}

/// `rank-3.out`, `train_rank03.log`, or Open MPI's `rank.3/stdout`.
std::optional<int> rank_in_name(const fs::path& path) {
  static const Pattern rank(
      R"((?i)(?:^|[^a-z])(?P<other>(?:node|local|machine)[-_]?)?rank[-_.]?(?P<rank>\d{1,7})(?:\D|$))");
  for (const fs::path& part : {path.filename(), path.parent_path().filename()}) {
    std::string storage;
    const std::string name = part.string();
    const std::optional<Pattern::Match> match = rank.find(matchable(name, storage));
    if (match && !match->groups.contains("other")) return std::stoi(match->groups.at("rank"));
  }
  return std::nullopt;
}

}  // namespace

FoundLogs find_logs(const fs::path& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return {{{path, rank_in_name(path)}}};
  if (fs::exists(path / "journal.jsonl", error)) {
    throw InputError(path.string() +
                     ": is a whole run, whose trials must not be read as one job; use `paceline report`, "
                     "or name one folder under trials/");
  }

  FoundLogs found;
  std::size_t entries = 0;
  for (fs::recursive_directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    if (++entries > kMaxFolderEntries) {
      throw InputError(path.string() + ": holds more than " + count_of(kMaxFolderEntries, "file") +
                       "; name the logs");
    }
    std::error_code unreadable;
    if (entry->path().filename().string().starts_with('.')) entry.disable_recursion_pending();
    if (!entry->is_regular_file(unreadable)) continue;
    if (has_log_name(entry->path())) {
      found.files.push_back({entry->path(), rank_in_name(entry->path())});
    } else {
      ++found.others;
    }
  }
  if (error) throw InputError(path.string() + ": cannot be listed: " + error.message());
  if (found.files.empty()) {
    throw InputError(path.string() +
                     ": holds no logs (*.log, *.out, *.err, *.txt, or names with no extension)");
  }
  std::ranges::sort(found.files, {}, [](const LogFile& file) { return std::tie(file.rank, file.path); });
  return found;
}

}  // namespace paceline::logs
