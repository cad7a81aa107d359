// MLPerf: `:::MLLOG {"time_ms": 1, "key": "run_stop", "value": null, "metadata": {"status": "success"}}`.
// Fields are found by name, since Python writes NaN where a JSON parser would refuse the line.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "logs/formats/formats.h"
#include "logs/scan/numbers.h"

namespace paceline::logs {
namespace {

constexpr std::string_view kMark = ":::MLLOG";

std::string_view string_after(std::string_view event, std::string_view key) {
  const std::string_view text = text_after(event, key).value_or("");
  return text.starts_with('"') ? text.substr(1, text.find('"', 1) - 1) : "";
}

/// The events whose last value is worth keeping, and its name here.
constexpr std::pair<std::string_view, std::string_view> kKept[] = {
    {"eval_accuracy", "last_eval_accuracy"},
    {"train_loss", "last_train_loss"},
    {"overall_throughput", "overall_throughput"},
    {"result_samples_per_second", "samples_per_s"},
    {"result_tokens_per_second", "tokens_per_s"},
    {"result_completed_samples_per_sec", "samples_per_s"},
    {"result_completed_tokens_per_second", "tokens_per_s"},
};

class MllogReader : public LineReader {
 public:
  using LineReader::LineReader;

  std::vector<CueText> cues() const override { return {{std::string(kMark)}}; }

  void read(const Line& line, std::span<const Cue> cues) override {
    for (std::size_t i = 0; i < cues.size(); ++i) {
      const std::size_t end = i + 1 < cues.size() ? cues[i + 1].position : line.text.size();
      const std::string_view event = line.text.substr(cues[i].position, end - cues[i].position);
      if (!without_leading_blanks(event.substr(std::min(event.size(), kMark.size()))).starts_with('{'))
        continue;
      const std::string_view key = string_after(event, "key");
      if (key.empty() || std::ranges::count(event, '}') < std::ranges::count(event, '{')) {
        scan_.skip(line);
      } else {
        read_event(key, event, line);
      }
    }
  }

  void finish(LogReport& report) override {
    if (events_ == 0) return;
    report.formats.emplace_back("mllog");
    add_total(report, "events", events_);
    if (!status_.empty()) add_total(report, "status", status_);
    if (seconds_) add_total(report, "time_to_train_s", *seconds_);
    if (status_ == "success") {
      add_headline(report, "time_to_train_s", seconds_);
    } else if (!status_.empty()) {
      scan_.remark("status", fmt::format("The run ended as \"{}\", so its time is no score.", status_));
    } else if (start_ms_) {
      scan_.remark("status", "The run has no run_stop event, so it has no time to train.");
    }
    for (const auto& [name, value] : last_values_) add_headline(report, name, value);
  }

 private:
  void read_event(std::string_view key, std::string_view event, const Line& line) {
    ++events_;
    if (key == "run_start") {
      start_ms_ = number_after(event, "time_ms");
      seconds_.reset();
      status_.clear();
    } else if (key == "run_stop" && status_.empty()) {
      status_ = excerpt(string_after(event, "status"), 0);
      const std::optional<double> stop_ms = number_after(event, "time_ms");
      if (start_ms_ && stop_ms >= start_ms_ && std::isfinite(*stop_ms - *start_ms_)) {
        seconds_ = (*stop_ms - *start_ms_) / 1000;
      }
      start_ms_.reset();
    } else if (key == "block_stop" || key == "eval_stop") {
      scan_.causes().note_progress();
    }

    for (const auto& [kept, name] : kKept) {
      const std::optional<double> value = key == kept ? number_after(event, "value") : std::nullopt;
      if (!value) continue;
      scan_.emit({.metric = kept, .value = *value});
      if (std::isfinite(*value)) {
        last_values_[name] = *value;
      } else {
        last_values_.erase(name);
        scan_.causes().add(scan_.evidence(Cause::kNan, SignatureRole::kCause, line));
      }
    }
  }

  std::int64_t events_ = 0;
  std::optional<double> start_ms_;
  std::optional<double> seconds_;
  std::string status_;
  std::map<std::string_view, double> last_values_;
};

}  // namespace

std::unique_ptr<LineReader> mllog_reader(ScanContext& scan) { return std::make_unique<MllogReader>(scan); }

}  // namespace paceline::logs
