#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/documents/csv.h"
#include "base/secrets.h"
#include "base/value.h"

// Reads tables in the form of MAD's perf.csv, in which a program reports several figures: one in each row,
// under the columns `model`, `performance` and `metric`.
namespace paceline::logs {

/// The 29 columns of perf.csv, in order.
const std::vector<std::string>& standard_columns();
bool is_standard_column(std::string_view name);
/// Whether this is one of the standard columns that hold numbers.
bool is_figure_column(std::string_view name);

/// Reads a CSV file, spells the standard columns as MAD does, and turns decimal commas into points.
CsvTable read_perf_table(const fs::path& path, ShortRows short_rows = ShortRows::kRefuse);

/// Gives null for an empty cell, a number where that loses nothing (unlike 007 or 20 digits), or the text.
Value cell_value(std::string_view cell);
/// Gives a value as a cell holds it. Lists and maps become JSON.
std::string as_cell(const Value& value);
/// Gives the same text for 14164 and "14164.0".
std::string comparable_text(const Value& value);

/// Makes a map of each row. A column holds numbers when all its cells do, and JSON in a cell is parsed.
Value::List to_records(const CsvTable& table);

/// A row's own `status` may be one of these words, in any case, for the row to succeed.
inline constexpr const char* kGoodStatuses =
    "success successful succeeded pass passed ok true done complete completed finished";

/// A ReportedRow is one figure of a program's table, with its verdict.
struct ReportedRow {
  /// A row fails when it has no finite performance, or a status that is not good.
  enum class Status { kSuccess, kFailure, kSkipped };

  std::string model;
  std::string metric;
  /// The figure is kept as it was written, which may be with a unit.
  std::string performance;
  Status status = Status::kFailure;
  /// This is the whole row, with a `node` column added where the nodes' figures differ.
  Value cells;

  /// Gives the cells that say what was measured: all but the figure, its names, its status and its duration.
  Value further_cells() const;
};

/// Reads one table for each node, in order, and passes over missing and empty ones. A row that several nodes
/// wrote alike counts once. Throws InputError when a file is malformed or no row has a performance.
std::vector<ReportedRow> read_reported_rows(const std::vector<fs::path>& files, const Masks& secrets = {});

}  // namespace paceline::logs
