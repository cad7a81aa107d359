#include "driver/display.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <map>
#include <set>

#include "base/lists.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "engine/planners/planner.h"
#include "engine/run_folder.h"
#include "engine/verdicts/verdict.h"

namespace paceline::driver {
namespace {

constexpr double kRedrawSeconds = 0.1;
constexpr double kOutputPauseSeconds = 0.5;

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 10 ? size.ws_col : 80;
}

std::string label(const engine::RunState& state, std::size_t trial) {
  const engine::Trial& planned = state.trials()[trial];
  const auto hosts =
      mapped(planned.hosts, [&](std::size_t host) { return state.experiment().fleet()->hosts[host].name; });
  return fmt::format("{} #{}{}", state.case_at(planned.case_index).name, planned.number,
                     hosts.empty() ? "" : " on " + some_names(hosts, ","));
}

/// A Display shows progress on standard error. A terminal gets one live line, with the trials that went wrong
/// above it; anything else gets a plain line for each trial.
class Display : public engine::Observer {
 public:
  Display(const Options& options, fs::path folder) : options_(options), folder_(std::move(folder)) {}
  Display(const Display&) = delete;
  Display& operator=(const Display&) = delete;
  ~Display() override { clear_line(); }

  void running(const engine::RunState& state, const std::vector<std::size_t>& trials) override {
    if (options_.observer != nullptr) options_.observer->running(state, trials);
    // The jobs' output would tear the progress line, which is redrawn in place.
    if (!options_.live_output && shows_progress()) draw_line(state, trials);
    if (!options_.live_output || monotonic_seconds() - updated_ < kOutputPauseSeconds) return;
    updated_ = monotonic_seconds();
    for (const std::size_t trial : trials) print_new_output(state, trial);
  }

  void hung(const engine::RunState& state, std::size_t trial, const Finding& finding) override {
    if (options_.observer != nullptr) options_.observer->hung(state, trial, finding);
    say(fmt::format("{} stands still, and is left running: {}{}", label(state, trial), headline(finding),
                    finding.hosts.empty() ? "" : " on " + some_names(finding.hosts)));
    say("  " + finding.evidence);
  }

  void ended(const engine::RunState& state, std::size_t trial) override {
    if (options_.observer != nullptr) options_.observer->ended(state, trial);
    if (options_.live_output) print_new_output(state, trial);
    if (!shows_progress()) return;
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

  void say(const std::string& message) override {
    clear_line();
    std::fputs((printable(message) + "\n").c_str(), stderr);
  }

 private:
  bool shows_progress() const { return options_.display != Options::Display::kNews; }

  void clear_line() {
    if (std::exchange(line_shown_, false)) std::fputs("\r\x1b[K", stderr);
  }

  std::string position(const engine::RunState& state) {
    if (engine::stops_early(state.experiment())) return fmt::format("[{}]", state.ended_count());
    if (most_trials_ == 0) most_trials_ = engine::most_trials(state.experiment());
    return fmt::format("[{}/{}]", state.ended_count(), most_trials_);
  }

  void draw_line(const engine::RunState& state, const std::vector<std::size_t>& trials) {
    const double now = monotonic_seconds();
    if (!is_terminal_ || (line_shown_ && now - updated_ < kRedrawSeconds)) return;
    updated_ = now;
    std::string line = position(state) + " " + format_duration(std::floor(now - started_));
    if (failed_ > 0) line += fmt::format(", {} failed", failed_);
    if (errors_ > 0) line += ", " + count_of(errors_, "error");
    line += ", running";
    for (const std::size_t trial : trials) line += " " + label(state, trial);
    std::fputs(("\r" + shortened(printable(line), terminal_width() - 1) + "\x1b[K").c_str(), stderr);
    line_shown_ = true;
  }

  /// Until the trial has ended only whole lines are printed, so that no secret is cut in two.
  void print_new_output(const engine::RunState& state, std::size_t trial) {
    const engine::Trial& shown = state.trials()[trial];
    const Masks masks = masks_of(state.experiment().secrets);
    std::set<std::pair<fs::file_time_type, fs::path>> files;
    std::error_code gone;
    for (const fs::path& file : folder_entries(folder_ / engine::trial_folder(state, trial))) {
      if (file.extension() == ".out" || file.extension() == ".err")
        files.emplace(fs::last_write_time(file, gone), file);
    }
    for (const auto& [time, file] : files) {
      std::FILE* out = file.extension() == ".out" ? stdout : stderr;
      std::streamoff& printed = printed_[{file, shown.attempts}];
      std::ifstream stream(file);
      stream.seekg(printed);
      for (std::string line; std::getline(stream, line) && (shown.outcome || !stream.eof());) {
        if (std::exchange(last_printed_, file) != file && shows_progress())
          say("==> " + file.lexically_relative(folder_).string() + " <==");
        printed += std::ssize(line) + 1;
        fmt::print(out, "{}\n", masked(line, masks));
      }
      std::fflush(out);
    }
  }

  const Options& options_;
  fs::path folder_;
  bool is_terminal_ = isatty(STDERR_FILENO) == 1 && environment_variable("TERM") != "dumb";
  bool line_shown_ = false;
  double started_ = monotonic_seconds();
  /// When the live line, or else the jobs' output, was last brought up to date.
  double updated_ = 0;
  std::size_t most_trials_ = 0;
  int failed_ = 0;
  int errors_ = 0;
  /// How many bytes of each file have been printed. Each attempt at a trial starts its files afresh.
  std::map<std::pair<fs::path, int>, std::streamoff> printed_;
  fs::path last_printed_;
};

}  // namespace

std::unique_ptr<engine::Observer> make_display(const Options& options, const fs::path& folder) {
  return std::make_unique<Display>(options, folder);
}

}  // namespace paceline::driver
