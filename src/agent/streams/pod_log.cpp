#include "agent/streams/pod_log.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <map>
#include <optional>

#include "agent/streams/output_feed.h"
#include "base/process.h"
#include "base/text.h"

namespace paceline::agent {
namespace {

/// Holds the folder of the trial whose output goes to the log. A Paceline that the job itself runs has other
/// folders, and so stays out.
constexpr const char* kLoggedFolderVariable = "PACELINE_LOGGED_FOLDER";

fs::path log_link(const fs::path& folder) { return folder.string() + ".log"; }

/// A LoggedPiece is one line of the log, read back.
struct LoggedPiece {
  std::string name;
  std::int64_t offset = 0;
  std::string bytes;
};

std::optional<LoggedPiece> read_logged_piece(std::string_view line) {
  const std::size_t colon = line.find(':');
  if (colon == std::string_view::npos || !is_output_name(line.substr(0, colon))) return std::nullopt;
  const std::size_t mark = line.find_first_of(":+", colon + 1);
  if (mark == std::string_view::npos || mark + 2 > line.size()) return std::nullopt;
  const auto offset = parse_integer(line.substr(colon + 1, mark - colon - 1));
  const bool is_whole = line[mark] == ':';
  if (offset.value_or(-1) < 0 || (!is_whole && !line.ends_with('\\'))) return std::nullopt;
  LoggedPiece piece{std::string(line.substr(0, colon)), *offset, std::string(line.substr(mark + 2))};
  if (is_whole) {
    piece.bytes += '\n';
  } else if (!piece.bytes.empty()) {
    piece.bytes.pop_back();
  }
  return piece;
}

}  // namespace

void offer_pod_log(const fs::path& folder) {
  // A larger pipe takes a burst, such as the stack traces of all ranks, without a wait.
  fcntl(STDOUT_FILENO, F_SETPIPE_SZ, static_cast<int>(kMebibyte));
  std::error_code failure;
  fs::create_symlink("/proc/" + std::to_string(getpid()) + "/fd/1", log_link(folder), failure);
  if (!failure) setenv(kLoggedFolderVariable, folder.c_str(), 1);
}

PodLog::PodLog(const fs::path& file) : name_(file.filename()) {
  if (environment_variable(kLoggedFolderVariable) != file.parent_path().string()) return;
  log_ = Descriptor(open(log_link(file.parent_path()).c_str(), O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC));
}

void PodLog::write(std::string_view text) {
  // All agents of a pod write to one pipe, which keeps a write in one piece up to PIPE_BUF bytes.
  constexpr std::size_t kLongestPiece = PIPE_BUF - NAME_MAX - 32;
  if (!log_.is_open()) return;
  std::string lines;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, std::min(text.find('\n'), kLongestPiece));
    // A container runtime drops a carriage return at the end of a line.
    const bool is_whole = text.substr(piece.size()).starts_with('\n') && !piece.ends_with('\r');
    std::string line = name_ + ":" + std::to_string(offset_) + (is_whole ? ": " : "+ ");
    line.append(piece).append(is_whole ? "\n" : "\\\n");
    if (lines.size() + line.size() > PIPE_BUF) put(std::exchange(lines, ""));
    lines += line;
    const std::size_t taken = piece.size() + (is_whole ? 1 : 0);
    offset_ += static_cast<std::int64_t>(taken);
    text.remove_prefix(taken);
  }
  if (!lines.empty()) put(lines);
}

void PodLog::put(const std::string& lines) {
  // The job is being timed, so it may lose only a moment and a hundredth of its time to the log.
  constexpr double kMomentSeconds = 0.25;
  constexpr double kShareOfTime = 0.01;
  pollfd room{log_.get(), POLLOUT, 0};
  while (::write(log_.get(), lines.data(), lines.size()) < 0 && errno == EAGAIN) {
    const double now = monotonic_seconds();
    const double allowed = kMomentSeconds + kShareOfTime * (now - opened_at_) - seconds_waited_;
    if (allowed <= 0) return;
    poll(&room, 1, static_cast<int>(allowed * 1000) + 1);
    seconds_waited_ += monotonic_seconds() - now;
  }
}

void restore_output(std::string_view log, const fs::path& folder) {
  struct Restored {
    /// How much of the pod's file is accounted for.
    std::int64_t known = 0;
    std::string addition;
  };
  std::map<std::string, Restored> files;
  for (const std::string_view line : split(log, '\n')) {
    const auto piece = read_logged_piece(line);
    if (!piece) continue;
    const auto [entry, is_new] = files.try_emplace(piece->name);
    auto& [known, addition] = entry->second;
    if (is_new) known = static_cast<std::int64_t>(size_or_zero(folder / piece->name));
    if (piece->offset > known) {
      addition +=
          "\n[paceline: " + count_of(piece->offset - known, "byte") + " of output lost with the pod]\n";
      known = piece->offset;
    }
    const std::int64_t repeated = known - piece->offset;
    if (repeated >= std::ssize(piece->bytes)) continue;
    addition += piece->bytes.substr(repeated);
    known = piece->offset + std::ssize(piece->bytes);
  }
  for (const auto& [name, restored] : files)
    write_output_at(folder / name, static_cast<std::int64_t>(size_or_zero(folder / name)), restored.addition);
}

}  // namespace paceline::agent
