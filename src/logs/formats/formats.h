#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "logs/line_reader.h"

// Every format reads every log, since one job may print several. To add one, write its file and list it here.
namespace paceline::logs {

std::unique_ptr<LineReader> mllog_reader(ScanContext& scan);
std::unique_ptr<LineReader> megatron_reader(ScanContext& scan);
std::unique_ptr<LineReader> nemo_reader(ScanContext& scan);
std::unique_ptr<LineReader> torchtitan_reader(ScanContext& scan);
std::unique_ptr<LineReader> nccl_tests_reader(ScanContext& scan);
std::unique_ptr<LineReader> osu_reader(ScanContext& scan);
std::unique_ptr<LineReader> ucc_reader(ScanContext& scan);
std::unique_ptr<LineReader> fio_reader(ScanContext& scan);
std::unique_ptr<LineReader> serving_reader(ScanContext& scan);
/// Checkpoint times and peak memory, which trainers print apart from their steps.
std::unique_ptr<LineReader> training_events_reader(ScanContext& scan);
std::unique_ptr<LineReader> performance_reader(ScanContext& scan);
std::unique_ptr<LineReader> custom_reader(ScanContext& scan);

/// The first reader in this list that finds figures names the log's format.
inline constexpr std::array kFormats = {
    mllog_reader, megatron_reader, nemo_reader,    torchtitan_reader,      nccl_tests_reader,  osu_reader,
    ucc_reader,   fio_reader,      serving_reader, training_events_reader, performance_reader, custom_reader};

/// A TableReader is the base of the readers for benchmarks that print tables. A `Table` has a `name` and a
/// count of `rows`.
template <typename Table>
class TableReader : public LineReader {
 public:
  using LineReader::LineReader;

  void end_file() override { end_table(); }

 protected:
  void open_table(const std::string& name) {
    end_table();
    table_ = Table{.name = name};
    ++count_;
    wants_every_line_ = true;
  }

  void end_table() {
    if (table_ && tables_.size() < kMaxParts) tables_.push_back(*table_);
    table_.reset();
    wants_every_line_ = false;
  }

  /// Adds the counts of tables and rows to the report. Returns false when there was no table.
  bool report_counts(const char* format, LogReport& report) const {
    if (count_ == 0) return false;
    report.formats.emplace_back(format);
    add_total(report, "tables", count_);
    add_total(report, "rows", total_.rows);
    return true;
  }

  /// The fields that every table has in a report's `parts`.
  static Value part_of(const Table& table) {
    return Value::map({{"kind", "table"}, {"name", null_if_empty(table.name)}, {"rows", table.rows}});
  }

  /// The table that is being read.
  std::optional<Table> table_;
  /// The first kMaxParts tables, of `count_` in all.
  std::vector<Table> tables_;
  std::int64_t count_ = 0;
  Table total_;
};

}  // namespace paceline::logs
