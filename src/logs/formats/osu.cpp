// The OSU micro-benchmarks: a title, a header that carries the units, and a row for each size.
#include <algorithm>

#include "base/text.h"
#include "logs/formats/formats.h"
#include "logs/scan/numbers.h"
#include "logs/scan/prefixes.h"

namespace paceline::logs {
namespace {

/// An OsuTag says which kind of line a cue has found.
enum OsuTag : std::size_t { kTitle, kColumnNames };

/// A Measure is one kind of result column, with the names of its samples and of its best value.
struct Measure {
  /// In the header.
  std::string_view mark;
  std::string_view sample;
  std::string_view headline;
};

constexpr std::array<Measure, 3> kMeasures = {{{"(us)", "latency_us", "min_latency_us"},
                                               {"mb/s", "bandwidth_mbps", "peak_bandwidth_mbps"},
                                               {"messages/s", "messages_per_s", "peak_messages_per_s"}}};

/// A Layout says what the columns of one table hold.
struct Layout {
  /// A barrier has no size.
  bool sized = false;
  /// The measures of the first columns after the size.
  std::vector<std::size_t> measures;
};

/// The first column is the test's result. Later ones are its minimum, maximum or parts, except for the
/// message rate.
Layout layout_of(std::string_view header) {
  const std::string lower = lowercase(header);
  Layout layout{.sized = lower.find("size") != std::string_view::npos};
  const auto place = [&](const Measure& measure) { return lower.find(measure.mark); };
  const auto first = std::ranges::min_element(kMeasures, {}, place);
  if (place(*first) == std::string_view::npos) return layout;
  layout.measures.push_back(static_cast<std::size_t>(first - kMeasures.begin()));
  if (first == kMeasures.begin() + 1 && place(kMeasures[2]) != std::string_view::npos)
    layout.measures.push_back(2);
  return layout;
}

class OsuReader : public TableReader {
 public:
  using TableReader::TableReader;

  std::vector<CueText> cues() const override {
    return {{" Test v", kTitle},
            {"OSU MPI", kTitle},
            {"OSU NCCL", kTitle},
            {"Latency(us)", kColumnNames},
            {"Latency (us)", kColumnNames},
            {"Bandwidth (MB/s)", kColumnNames},
            {"Bandwidth(MB/s)", kColumnNames},
            {"Messages/s", kColumnNames},
            {"Overall(us)", kColumnNames}};
  }

  void read(const Line& line, std::span<const Cue> cues) override {
    const std::string_view message = split_prefixes(line.text).message;
    if (cues.empty()) {
      read_row(message, line);
    } else if (const std::size_t osu = message.find("OSU ");
               osu != std::string_view::npos && cues.front().tag == kTitle) {
      end_table();
      title_ = excerpt(message.substr(osu), 0);
    } else if (message.starts_with("# Size") || (!title_.empty() && cues.front().tag == kColumnNames)) {
      start_table(layout_of(message));
    }
  }

  void end_file() override {
    end_table();
    title_.clear();
  }

  void finish(LogReport& report) override {
    const Names figures = {kMeasures[0].headline, kMeasures[1].headline, kMeasures[2].headline};
    if (report_tables("osu", figures, report, /*with_nulls=*/false)) report_best(figures, report);
  }

 private:
  void start_table(Layout layout) {
    if (layout.measures.empty()) return;
    open_table(title_);
    layout_ = std::move(layout);
    last_size_ = -1;
  }

  void read_row(std::string_view message, const Line& line) {
    if (message.empty() || !is_digit(message.front())) return;
    split_words(message, words_);
    const std::size_t first = layout_.sized ? 1 : 0;
    const std::optional<std::int64_t> size = layout_.sized ? whole_number(words_[0]) : 0;
    // A table has no footer, so the numbers that a script prints after it must be told from rows.
    if (!size || *size <= last_size_) return;
    const std::span<const std::string_view> cells = std::span(words_).subspan(first);
    const std::size_t wanted = layout_.measures.size();
    const auto is_result = [&](std::string_view word) {
      // Results have two decimals, which shows whether the last one in a file is whole.
      const std::size_t point = word.find('.');
      const bool at_cut = line.cut && word.end() == line.text.end();
      return point != std::string_view::npos && finite_number(word) && (!at_cut || word.size() - point > 2);
    };
    if (cells.size() < wanted || !std::ranges::all_of(cells.first(wanted), is_result)) {
      if (line.cut || (!cells.empty() && is_digit(cells.front().front()))) scan_.skip(line);
      return;
    }

    last_size_ = *size;
    const std::optional<std::int64_t> bytes = layout_.sized ? size : std::nullopt;
    add_row(bytes, {});
    Value row = Value::map({{"table", count_}, {"size_bytes", bytes}});
    for (std::size_t i = 0; i < wanted; ++i) {
      const Measure& measure = kMeasures[layout_.measures[i]];
      const double value = *finite_number(cells[i]);
      keep_best(measure.headline, value);
      scan_.emit({.part = count_, .size_bytes = bytes, .metric = measure.sample, .value = value});
      row.set(measure.sample, value);
    }
    if (scan_.options().on_row) scan_.options().on_row("osu", row);
    if (std::ranges::count(cells, "Fail") > 0) {
      scan_.causes().add(scan_.evidence(Cause::kWrongResults, SignatureRole::kCause, line));
    }
  }

  std::vector<std::string_view> words_;
  std::string title_;
  Layout layout_;
  std::int64_t last_size_ = -1;
};

}  // namespace

std::unique_ptr<LineReader> osu_reader(ScanContext& scan) { return std::make_unique<OsuReader>(scan); }

}  // namespace paceline::logs
