#pragma once

#include <optional>
#include <vector>

#include "logs/formats/formats.h"

namespace paceline::logs {

/// For a benchmark that prints tables. A `Table` has a `name` and a count of `rows`.
template <typename Table>
class TableReader : public LineReader {
 public:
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

  /// False when there was no table.
  bool report_counts(const char* format, LogReport& report) const {
    if (count_ == 0) return false;
    report.formats.emplace_back(format);
    add_total(report, "tables", count_);
    add_total(report, "rows", total_.rows);
    return true;
  }

  /// The fields that every table has in a report's `parts`.
  static Value part_of(const Table& table) {
    return Value::map({{"kind", "table"},
                       {"name", table.name.empty() ? Value() : Value(table.name)},
                       {"rows", table.rows}});
  }

  /// The one that is being read.
  std::optional<Table> table_;
  /// The first kMaxParts of `count_`.
  std::vector<Table> tables_;
  std::int64_t count_ = 0;
  Table total_;
};

}  // namespace paceline::logs
