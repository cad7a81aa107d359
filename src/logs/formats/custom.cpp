// The user's own patterns. One named `step_time_ms` gives steps, with warm-up, repeats and restarts handled.
#include <fmt/format.h>

#include <deque>

#include "base/text.h"
#include "logs/formats/formats.h"
#include "logs/formats/named_values.h"
#include "logs/scan/numbers.h"
#include "logs/step_series.h"

namespace paceline::logs {
namespace {

class CustomReader : public PatternReader {
 public:
  explicit CustomReader(ScanContext& scan)
      : PatternReader(scan), settings_(scan.options().settings.metrics), steps_(scan, "custom") {
    for (const MetricPattern& metric : settings_) {
      add_pattern(owned_.emplace_back(metric.pattern));
      values_.emplace_back(metric.name, metric.reduce, scan.options().settings);
    }
  }

  void read(const Line& line, std::span<const Cue> cues) override {
    const std::string_view text = matchable(line.text, storage_);
    for (const std::size_t index : candidates(cues)) {
      std::size_t from = 0;
      while (std::optional<Pattern::Match> match = patterns_[index]->find(text, from)) {
        from = std::max(match->end, match->begin + 1);
        read_match(index, *match, text, line);
      }
    }
  }

  void end_file() override {
    steps_.end_file();
    next_step_ = 1;
    for (NamedValues& values : values_) values.end_file();
  }

  void finish(LogReport& report) override {
    if (!steps_.empty()) replace_steps(report);
    std::vector<std::string> missing;
    for (std::size_t i = 0; i < values_.size(); ++i) {
      values_[i].report(report);
      if (gives_steps(i) ? steps_.empty() : values_[i].empty()) missing.push_back(values_[i].name());
    }
    if (missing.size() < values_.size()) report.formats.emplace_back("custom");
    if (!missing.empty())
      scan_.remark("unmatched", fmt::format("No line gave a number for {}.", join(missing, ", ")));
  }

 private:
  bool gives_steps(std::size_t index) const {
    return settings_[index].name == kQuantityNames[kStepTimeMs] &&
           settings_[index].reduce == Reduction::kMedian;
  }

  /// The user's steps replace those of a known format.
  void replace_steps(LogReport& report) {
    LogReport own;
    steps_.finish(own);
    for (const auto& [from, to] : {std::pair{&own.all, &report.all}, {&own.steady, &report.steady}}) {
      for (const Value::Entry& entry : from->totals.entries()) to->totals.set(entry.key, entry.value);
      std::erase_if(to->metrics,
                    [](const auto& metric) { return metric.name == kQuantityNames[kStepTimeMs]; });
      to->metrics.insert(to->metrics.begin(), from->metrics.begin(), from->metrics.end());
    }
    for (const auto& [name, value] : own.metrics) report.metrics[name] = value;
    report.step_times_ms = std::move(own.step_times_ms);
    report.parts.insert(report.parts.end(), own.parts.begin(), own.parts.end());
  }

  void read_match(std::size_t index, Pattern::Match& match, std::string_view text, const Line& line) {
    const std::string& spelt = match.groups[match.groups.contains("value") ? "value" : ""];
    std::string_view rest = trim(spelt);
    const std::optional<double> value = take_number(rest);
    const bool at_cut = line.cut && text.substr(0, match.end).ends_with(spelt) &&
                        match.end > without_open_number(text).size();
    // `([\d.]+)` takes only the start of `1,255.4` or `1.0E+03`, and a part of a number is a wrong number.
    std::string_view whole = text.substr(match.begin, match.end - match.begin).ends_with(spelt)
                                 ? text.substr(match.end - spelt.size())
                                 : std::string_view(spelt);
    const std::optional<double> longer = take_number(whole);
    if (!value || !rest.empty() || at_cut) {
      scan_.skip(line);
      return;
    }
    const double number = longer.value_or(*value) * settings_[index].scale;
    if (!gives_steps(index)) {
      values_[index].add(number, line, scan_);
      return;
    }
    Step step{.number = whole_number(match.groups["step"]).value_or(next_step_++)};
    step.set(kStepTimeMs, number);
    if (step.has(kStepTimeMs)) steps_.add(step, line);
  }

  const std::vector<MetricPattern>& settings_;
  std::deque<Pattern> owned_;
  std::vector<NamedValues> values_;
  StepSeries steps_;
  std::int64_t next_step_ = 1;
};

}  // namespace

std::unique_ptr<LineReader> custom_reader(ScanContext& scan) { return std::make_unique<CustomReader>(scan); }

}  // namespace paceline::logs
