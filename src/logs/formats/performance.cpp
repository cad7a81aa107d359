// `performance: 123.4 NAME`, by which any program reports a number.
#include <fmt/format.h>

#include <algorithm>

#include "logs/formats/formats.h"
#include "logs/formats/named_values.h"
#include "logs/scan/numbers.h"

namespace paceline::logs {
namespace {

constexpr std::string_view kPerformanceMark = "performance:";
constexpr std::size_t kMostNames = 200;
constexpr std::size_t kLongestName = 100;

bool in_name(char c) {
  return is_letter(c) || is_digit(c) || c == '_' || c == '/' || c == '.' || c == '-' || c == '%';
}

class PerformanceReader : public LineReader {
 public:
  using LineReader::LineReader;

  std::vector<CueText> cues() const override { return {{std::string(kPerformanceMark)}}; }

  void read(const Line& line, std::span<const Cue> cues) override {
    bool follows_record = false;
    for (std::size_t i = 0; i < cues.size(); ++i) {
      const std::size_t begin = cues[i].position;
      const bool last = i + 1 == cues.size();
      const std::string_view record =
          line.text.substr(begin, last ? line.text.size() : cues[i + 1].position - begin);
      // Ranks that share a pipe write one record straight after another.
      const bool in_word = begin > 0 && (line.text[begin - 1] == '_' || is_letter(line.text[begin - 1]));
      follows_record =
          record.starts_with(kPerformanceMark) && (!in_word || follows_record) &&
          read_record(record.substr(kPerformanceMark.size()), {line.text, line.number, line.cut && last});
    }
  }

  void end_file() override {
    for (NamedValues& values : metrics_) values.end_file();
  }

  void finish(LogReport& report) override {
    if (!metrics_.empty()) report.formats.emplace_back("performance");
    for (const NamedValues& values : metrics_) values.report(report);
  }

 private:
  bool read_record(std::string_view text, const Line& line) {
    const std::optional<double> value = take_number(text);
    // Some scripts write `14164/s, samples_per_second`.
    if (text.starts_with("/s")) text.remove_prefix(2);
    if (text.starts_with(',')) text.remove_prefix(1);
    const bool spaced = !text.empty() && is_blank(text.front());
    text = without_leading_blanks(text);
    std::string_view name(text.begin(), std::ranges::find_if_not(text, in_name));
    const bool at_cut = line.cut && name.size() == text.size();
    while (name.ends_with('.')) name.remove_suffix(1);

    const auto is_longer = [&](const NamedValues& known) { return known.name().starts_with(name); };
    auto known = std::ranges::find(metrics_, name, &NamedValues::name);
    const bool named = spaced && !name.empty() && is_letter(name.front()) && name.size() <= kLongestName;
    if (!value || !named || (at_cut && known == metrics_.end() && std::ranges::any_of(metrics_, is_longer))) {
      if (value || (spaced && !text.empty() && is_digit(text.front()))) scan_.skip(line);
      return false;
    }
    if (known == metrics_.end()) {
      if (metrics_.size() == kMostNames) {
        scan_.remark("names",
                     fmt::format("Only the first {} metric names are read; {} was not.", kMostNames, name));
        return true;
      }
      known = metrics_.insert(known, {std::string(name), Reduction::kLast, scan_.options().settings});
    }
    known->add(*value, line, scan_);
    return true;
  }

  std::vector<NamedValues> metrics_;
};

}  // namespace

std::unique_ptr<LineReader> performance_reader(ScanContext& scan) {
  return std::make_unique<PerformanceReader>(scan);
}

}  // namespace paceline::logs
