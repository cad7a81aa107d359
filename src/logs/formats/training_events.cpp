#include <algorithm>
#include <cmath>

#include "logs/formats/formats.h"
#include "logs/scan/numbers.h"

namespace paceline::logs {
namespace {

/// A Metric is one of the figures that trainers print apart from their steps.
enum Metric : std::uint8_t { kSave, kLoad, kAllocated, kReserved, kMetrics };
constexpr std::array<std::string_view, kMetrics> kNames = {"checkpoint_save_s", "checkpoint_load_s",
                                                           "peak_allocated_gib", "peak_reserved_gib"};

/// An Event is a kind of line that gives one of those figures.
struct Event {
  std::string_view cue;
  Metric metric;
  double scale;
  /// The number follows this, where it does not follow the cue.
  std::string_view before_number;
  /// The line must also have this.
  std::string_view context;
};

constexpr Event kEvents[] = {
    // Megatron's timers are in milliseconds: `name: 12.3` or `name ....: (min, max)`.
    {"save-checkpoint", kSave, 1e-3},
    {"load-checkpoint", kLoad, 1e-3},
    {"| max allocated:", kAllocated, 1.0 / 1024, "", "memory (MB)"},
    {"| max reserved:", kReserved, 1.0 / 1024, "", "memory (MB)"},
    // TorchTitan
    {"Finished saving the checkpoint", kSave, 1, "in ", " seconds"},
    {"Finished loading the checkpoint", kLoad, 1, "in ", " seconds"},
    // NeMo
    {"Global Checkpoint Save", kSave, 1, "Save duration"},
    {"Global Checkpoint Load", kLoad, 1, "load_checkpoint"},
};
constexpr std::size_t kLoadTimer = 1;
constexpr std::size_t kLoaded = std::size(kEvents);

std::optional<double> value_of(const Event& event, std::string_view text) {
  const std::size_t start = text.find(event.before_number, event.cue.size());
  if (start == std::string_view::npos) return std::nullopt;
  text.remove_prefix(start + event.before_number.size());
  // Without the colon this is an argument, such as `--load-checkpoint 5`.
  const std::size_t filler = std::min(text.size(), text.find_first_not_of(" .:("));
  const bool timer = event.cue.ends_with("-checkpoint");
  if (timer && text.substr(0, filler).find(':') == std::string_view::npos) return std::nullopt;
  text.remove_prefix(filler);
  std::optional<double> value = take_number(text);
  // The slowest rank holds up the job.
  if (timer && skip(text, ", ")) value = take_number(text);
  return value >= 0 && std::isfinite(*value) ? std::optional(*value * event.scale) : std::nullopt;
}

/// A TrainingEventsReader reads the times of checkpoints, and peak memory.
class TrainingEventsReader : public LineReader {
 public:
  using LineReader::LineReader;

  std::vector<CueText> cues() const override {
    std::vector<CueText> cues = {{"successfully loaded checkpoint", kLoaded}};
    for (std::size_t i = 0; i < std::size(kEvents); ++i) cues.push_back({std::string(kEvents[i].cue), i});
    return cues;
  }

  void read(const Line& line, std::span<const Cue> cues) override {
    constexpr std::size_t kReach = 256;
    const std::string_view text = line.cut ? without_open_number(line.text) : line.text;
    for (const Cue& cue : cues) {
      if (cue.tag == kLoaded) {
        loaded_ = true;
      } else if (const Event& event = kEvents[cue.tag]; cue.position < text.size()) {
        const std::string_view around =
            text.substr(cue.position - std::min(cue.position, kReach), 2 * kReach);
        if (around.find(event.context) == std::string_view::npos) continue;
        const std::optional<double> value = value_of(event, text.substr(cue.position, kReach));
        if (value && cue.tag == kLoadTimer) load_timer_ = value;
        if (value && cue.tag != kLoadTimer) add(event.metric, *value);
      }
      // Megatron times the load even when there was nothing to load, and another rank says whether there was.
      if (loaded_ && load_timer_) {
        add(kLoad, *std::exchange(load_timer_, std::nullopt));
        loaded_ = false;
      }
    }
  }

  void finish(LogReport& report) override {
    for (std::size_t i = 0; i < kMetrics; ++i) {
      if (summaries_[i].empty()) continue;
      add_metric(report.all, kNames[i], summaries_[i]);
      add_metric(report.steady, kNames[i], summaries_[i]);
      const stats::Summary summary = summaries_[i].summary();
      report.metrics.emplace(kNames[i], i == kAllocated || i == kReserved ? summary.max : summary.median);
    }
  }

 private:
  void add(Metric metric, double value) {
    summaries_[metric].add(value);
    scan_.emit({.metric = kNames[metric], .value = value});
  }

  std::array<stats::Summarizer, kMetrics> summaries_;
  bool loaded_ = false;
  std::optional<double> load_timer_;
};

}  // namespace

std::unique_ptr<LineReader> training_events_reader(ScanContext& scan) {
  return std::make_unique<TrainingEventsReader>(scan);
}

}  // namespace paceline::logs
