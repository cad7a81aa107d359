// This reads fio's usual output, which has a summary of the reads, writes and trims of each job or group.
#include <cmath>
#include <map>

#include "base/text.h"
#include "logs/formats/formats.h"
#include "logs/scan/pattern.h"

namespace paceline::logs {
namespace {

/// Gives the factor of a prefix such as k or M.
double prefix_factor(const std::string& prefix, double base) {
  return prefix.empty() ? 1 : std::pow(base, std::string_view("kmgt").find(lowercase(prefix)[0]) + 1);
}

/// A FioTotal adds up one operation over jobs that ran at the same time.
struct FioTotal {
  double mib_per_s = 0;
  double iops = 0;
  /// The mean latency weighs each job by its IOPS. Jobs that printed no latency are in neither sum.
  double weighted_latency = 0;
  double weight = 0;
};

class FioReader : public LineReader {
 public:
  using LineReader::LineReader;

  std::vector<CueText> cues() const override {
    return {{": IOPS="}, {"lat (nsec)"}, {"lat (usec)"}, {"lat (msec)"}, {"(groupid="}, {"Run status group"}};
  }

  void read(const Line& line, std::span<const Cue> /*cues*/) override {
    static const Pattern heading(
        R"(\b(?P<name>read|write|trim) ?: IOPS=(?P<iops>\d+(?:\.\d+)?)(?P<times>[kMG])?, BW=(?P<bw>\d+(?:\.\d+)?)(?P<unit>(?P<prefix>[kKMGT])?(?P<binary>i)?B/s))");
    static const Pattern latency(R"(\bc?lat \((?P<unit>[num]sec)\): min.*avg= *(?P<avg>\d+(?:\.\d+)?),)");
    static const Pattern group(R"(\(groupid=(\d+)|Run status group)");
    const std::string_view text = matchable(line.text, storage_);
    const auto number = [](const std::string& digits) { return parse_number(digits).value_or(0); };
    if (auto delay = latency.find(text); delay && !row_.is_null()) {
      // The whole latency follows the completion latency, and so replaces it.
      const std::string& unit = delay->groups["unit"];
      const double average = number(delay->groups["avg"]);
      row_.set("latency", average).set("latency_unit", unit);
      row_.set("latency_us", average * (unit == "nsec" ? 1e-3 : unit == "msec" ? 1e3 : 1));
    } else if (auto match = heading.find(text)) {
      end_row();
      auto& part = match->groups;
      const double unit = prefix_factor(part["prefix"], part["binary"].empty() ? 1000 : 1024);
      row_ = Value::map({{"operation", part["name"]},
                         {"iops", number(part["iops"]) * prefix_factor(part["times"], 1000)},
                         {"bandwidth", number(part["bw"])},
                         {"bandwidth_unit", part["unit"]},
                         {"mib_per_s", number(part["bw"]) * unit / kMebibyte}});
    } else if (text.find(": IOPS=") != std::string_view::npos) {
      // The latencies that follow are not those of the summary above. A "mixed" one only repeats the others.
      end_row();
      if (text.find("mixed: ") == std::string_view::npos) scan_.skip(line);
    } else if (auto next = group.find(text);
               next && std::exchange(group_, next->groups[""]) != next->groups[""]) {
      end_group();
    }
  }

  /// Each file is a rank's, and the ranks ran side by side.
  void end_file() override {
    end_group();
    for (const auto& [operation, last] : std::exchange(in_file_, {})) {
      FioTotal& total = totals_[operation];
      total = {total.mib_per_s + last.mib_per_s, total.iops + last.iops,
               total.weighted_latency + last.weighted_latency, total.weight + last.weight};
    }
  }

  void finish(LogReport& report) override {
    if (totals_.empty()) return;
    report.formats.emplace_back("fio");
    for (const auto& [operation, total] : totals_) {
      add_headline(report, operation + "_mib_per_s", total.mib_per_s);
      add_headline(report, operation + "_iops", total.iops);
      if (total.weight > 0)
        add_headline(report, operation + "_latency_us", total.weighted_latency / total.weight);
    }
  }

 private:
  void end_row() {
    const Value row = std::exchange(row_, {});
    if (row.is_null()) return;
    const std::string operation = row["operation"].text();
    const double weight = row["latency_us"].is_null() ? 0 : row["iops"].number();
    FioTotal& total = in_group_[operation];
    total = {total.mib_per_s + row["mib_per_s"].number(), total.iops + row["iops"].number(),
             total.weighted_latency + weight * row["latency_us"].number(), total.weight + weight};
    ++count_;
    for (const char* figure : {"mib_per_s", "iops", "latency_us"}) {
      if (!row[figure].is_null())
        scan_.emit({.part = count_, .metric = operation + "_" + figure, .value = row[figure].number()});
    }
    if (scan_.options().on_row) scan_.options().on_row("fio", row);
  }

  /// Groups may have run one after another, so their rates must not be added up.
  void end_group() {
    end_row();
    for (const auto& [operation, total] : std::exchange(in_group_, {})) {
      if (!in_file_.insert_or_assign(operation, total).second)
        scan_.remark("results", "fio's output has several groups or runs; each figure is the last one's.");
    }
  }

  std::string storage_;
  std::string group_;
  /// The summary that is being read, whose latency may still follow.
  Value row_;
  std::int64_t count_ = 0;
  std::map<std::string, FioTotal> in_group_, in_file_, totals_;
};

}  // namespace

std::unique_ptr<LineReader> fio_reader(ScanContext& scan) { return std::make_unique<FioReader>(scan); }

}  // namespace paceline::logs
