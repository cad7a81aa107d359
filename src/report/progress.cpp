#include "report/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>

#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "engine/planners/planner.h"
#include "engine/verdicts/verdict.h"

namespace paceline::report {
namespace {

constexpr double kRedrawSeconds = 0.1;

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 10 ? size.ws_col : 80;
}

std::string label(const engine::RunState& state, std::size_t trial) {
  const engine::Trial& planned = state.trials()[trial];
  return fmt::format("{} #{}", state.case_at(planned.case_index).name, planned.number);
}

}  // namespace

Progress::Progress()
    : is_terminal_(isatty(STDERR_FILENO) == 1 && environment_variable("TERM") != "dumb"),
      started_(monotonic_seconds()) {}

Progress::~Progress() { clear(); }

void Progress::clear() {
  if (std::exchange(line_shown_, false)) std::fputs("\r\x1b[K", stderr);
}

std::string Progress::position(const engine::RunState& state) {
  if (engine::stops_early(state.experiment())) return fmt::format("[{}]", state.ended_count());
  if (most_trials_ == 0) most_trials_ = engine::most_trials(state.experiment());
  return fmt::format("[{}/{}]", state.ended_count(), most_trials_);
}

void Progress::running(const engine::RunState& state, const std::vector<std::size_t>& trials) {
  const double now = monotonic_seconds();
  if (!is_terminal_ || (line_shown_ && now - drawn_ < kRedrawSeconds)) return;
  drawn_ = now;
  std::string line = position(state) + " " + format_duration(std::floor(now - started_));
  if (failed_ > 0) line += fmt::format(", {} failed", failed_);
  if (errors_ > 0) line += ", " + count_of(errors_, "error");
  line += ", running";
  for (const std::size_t trial : trials) line += " " + label(state, trial);
  std::fputs(("\r" + shortened(printable(line), terminal_width() - 1) + "\x1b[K").c_str(), stderr);
  line_shown_ = true;
}

void Progress::ended(const engine::RunState& state, std::size_t trial) {
  const Outcome& outcome = *state.trials()[trial].outcome;
  const bool passed = outcome.status == TrialStatus::kPassed;
  if (!passed) ++(outcome.status == TrialStatus::kFailed ? failed_ : errors_);
  if (passed && is_terminal_) return;
  std::string line = fmt::format("{} {} {}", position(state), label(state, trial), name_of(outcome.status));
  if (const auto seconds = outcome.metric(kWallTimeMetric)) line += " in " + format_duration(*seconds);
  if (!passed)
    line += ": " + (outcome.findings.empty() ? outcome.evidence : headline(outcome.findings.front()));
  say(shortened(printable(line), is_terminal_ ? terminal_width() - 1 : 300));
}

void Progress::say(const std::string& message) {
  clear();
  std::fputs((printable(message) + "\n").c_str(), stderr);
}

}  // namespace paceline::report
