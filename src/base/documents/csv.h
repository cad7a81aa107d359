#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

// This header reads and writes CSV as programs and spreadsheets do.
namespace paceline {

/// A LineEnd is how the lines of a written file end.
enum class LineEnd : std::uint8_t { kLf, kCrLf };

/// One cell, quoted where needed. Text that a spreadsheet would run as a formula gets a leading apostrophe,
/// which `parse_csv` takes off again. A number such as -1.5e3 is left as it is.
std::string csv_cell(std::string_view text);
/// Each cell through `csv_cell`, with commas between them.
std::string csv_line(const std::vector<std::string>& cells, LineEnd end = LineEnd::kLf);

/// A CsvTable is a parsed file: the names of its columns, and its rows as text.
struct CsvTable {
  struct Row {
    int line = 0;
    /// One for each column.
    std::vector<std::string> cells;
  };

  /// For error messages.
  std::string file;
  char separator = ',';
  /// Trimmed, and all different.
  std::vector<std::string> columns;
  std::vector<Row> rows;

  /// The column of that name, or else the first whose name differs only in case.
  std::optional<std::size_t> find_column(std::string_view name) const;
  /// Throws InputError, listing the columns that there are.
  std::size_t require_column(std::string_view name) const;
};

/// ShortRows says what a reader does with a row that has fewer cells than there are columns.
enum class ShortRows : std::uint8_t { kRefuse, kPad };

/// Reads a table with a heading, as programs and spreadsheets save one: UTF-8 or UTF-16, any line ends, and
/// commas, semicolons or tabs. Blank rows are dropped, and an empty file has no columns. Throws InputError,
/// naming `file` and the line.
CsvTable parse_csv(std::string_view bytes, const std::string& file,
                   ShortRows short_rows = ShortRows::kRefuse);
CsvTable read_csv(const fs::path& path, ShortRows short_rows = ShortRows::kRefuse);

/// Rewrites the numbers in these columns as `parse_number` reads them: "1234,5" and "1.234,5" become
/// "1234.5". Other text stays. Throws InputError for a number, such as "1,234", whose meaning the file does
/// not settle.
void use_decimal_points(CsvTable& table, const std::vector<std::size_t>& columns);

}  // namespace paceline
