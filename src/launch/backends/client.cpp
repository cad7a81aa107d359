#include "launch/backends/client.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"

namespace paceline::launch {
namespace {

constexpr double kCallSeconds = 120;
constexpr double kShortestPause = 0.25;
constexpr double kLongestAbsence = 600;

}  // namespace

void require_programs(const std::vector<std::string>& programs, const std::string& target) {
  const auto missing = std::ranges::find_if(programs, [](const auto& name) { return !find_program(name); });
  if (missing != programs.end())
    throw RunError("the target " + target + " needs the program " + *missing + ", which is not on PATH");
}

Captured ask(SpawnRequest request) { return run_captured(std::move(request), kCallSeconds); }

Captured ask_with_input(std::vector<std::string> command, std::string_view input) {
  const Descriptor memory(memfd_create("input", MFD_CLOEXEC));
  write_all(memory.get(), input, "the input of " + command[0]);
  lseek(memory.get(), 0, SEEK_SET);
  return ask({.arguments = std::move(command), .input = memory.get()});
}

std::string last_words(std::string_view text, std::size_t longest_line) {
  constexpr std::size_t kLines = 3;
  std::vector<std::string> lines;
  for (const std::string_view line : split(text, '\n')) {
    if (!trim(line).empty()) lines.push_back(shortened(printable(trim(line)), longest_line));
    if (lines.size() > kLines) lines.erase(lines.begin());
  }
  return join(lines, "; ");
}

std::string last_words(const Captured& failed, std::size_t longest_line) {
  if (failed.timed_out) return "no answer within " + format_duration(kCallSeconds);
  return trim(failed.err).empty() ? "it " + failed.status.describe() : last_words(failed.err, longest_line);
}

std::string last_words_in(const fs::path& file) {
  constexpr std::size_t kTail = 4096;
  const std::string words = last_words(read_file_end(file, kTail));
  return words.empty() ? "" : ": " + words;
}

bool Pace::is_due() const { return monotonic_seconds() >= asked_ + pause_; }

void Pace::hurry() {
  if (!away_since_) pause_ = std::min(pause_, kShortestPause);
}

void Pace::slow_down() {
  asked_ = monotonic_seconds();
  pause_ = std::clamp(pause_ * 1.4, kShortestPause, longest_pause_);
}

void Pace::answered(std::vector<std::string>& news) {
  has_answered_ = true;
  if (std::exchange(away_since_, std::nullopt)) {
    news.push_back(who_ + " is back");
    pause_ = 0;
  }
  slow_down();
}

void Pace::failed(const std::string& why, std::vector<std::string>& news) {
  slow_down();
  if (!has_answered_ || asked_ - away_since_.value_or(asked_) > kLongestAbsence)
    throw RunError(who_ + " cannot be asked: " + why);
  if (away_since_) return;
  away_since_ = asked_;
  news.push_back(who_ + " does not answer; waiting up to " + format_duration(kLongestAbsence) + ": " + why);
}

}  // namespace paceline::launch
