#include "base/documents/csv.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline {
namespace {

constexpr std::size_t kMostColumns = 16384;
constexpr std::size_t kMostCells = 20'000'000;

/// Looks past apostrophes, so that text which starts with one of its own is read back whole.
bool needs_apostrophe(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of('\''), text.size()));
  text = trim(text);
  if (text.size() < 2 || text.find_first_of("=+-@") != 0) return false;
  const std::optional<double> number = parse_number(text);
  return !number || !std::isfinite(*number);
}

void check_encoding(std::string_view text, const std::string& file) {
  if (text.starts_with("PK\x03\x04") || text.starts_with("\xD0\xCF\x11\xE0")) {
    throw InputError(file + " is a workbook or an archive, not CSV; save it as CSV UTF-8");
  }
  const std::string valid = valid_utf8(text);
  const auto wrong = static_cast<std::size_t>(std::ranges::mismatch(text, valid).in1 - text.begin());
  const std::size_t at = std::min(wrong, text.find('\0'));
  if (at == text.size()) return;
  refuse_line(file, 1 + static_cast<int>(std::ranges::count(text.substr(0, at), '\n')),
              text[at] == '\0'
                  ? "a zero byte: this is binary, or UTF-16 with no byte order mark; save it as CSV UTF-8"
                  : "the text is not UTF-8 (Windows-1252, perhaps); save it as CSV UTF-8");
}

/// The commonest of the three in the heading, outside quotes.
char find_separator(std::string_view text) {
  std::string bare;
  bool quoted = false;
  for (const char c : text.substr(std::min(text.find_first_not_of(" \n"), text.size()))) {
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    if (c == '\n') break;
    bare += c;
  }
  return std::ranges::max({',', ';', '\t'}, {}, [&](char c) { return std::ranges::count(bare, c); });
}

/// A RowReader splits the text of a CSV file into rows and cells.
class RowReader {
 public:
  RowReader(std::string_view text, const CsvTable& table, int line)
      : rest_(text), table_(table), line_(line) {}

  /// The next row that is not blank.
  std::optional<CsvTable::Row> next() {
    while (!rest_.empty()) {
      CsvTable::Row row{line_, {}};
      row.cells.reserve(table_.columns.size());
      do {
        if (row.cells.size() == kMostColumns) refuse_line(table_.file, line_, "more than 16,384 columns");
        std::string& cell = row.cells.emplace_back(read_cell());
        if (cell.starts_with('\'') && needs_apostrophe(cell)) cell.erase(0, 1);
      } while (take(table_.separator));
      take('\n');
      ++line_;
      if (std::ranges::any_of(row.cells, [](const auto& cell) { return !trim(cell).empty(); })) return row;
    }
    return std::nullopt;
  }

 private:
  bool take(char c) {
    if (!rest_.starts_with(c)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view take_bare() {
    const auto end = std::ranges::find_if(rest_, [&](char c) { return c == table_.separator || c == '\n'; });
    const std::string_view bare(rest_.begin(), end);
    rest_.remove_prefix(bare.size());
    return bare;
  }

  std::string read_cell() {
    const std::size_t start = rest_.find_first_not_of(' ');
    if (start == std::string_view::npos || rest_[start] != '"') return std::string(take_bare());
    rest_.remove_prefix(start + 1);
    std::string cell;
    for (;; cell += '"') {
      const std::size_t quote = rest_.find('"');
      if (quote == std::string_view::npos)
        refuse_line(table_.file, line_, "a quote is opened and never closed");
      cell += rest_.substr(0, quote);
      rest_.remove_prefix(quote + 1);
      if (!take('"')) break;
    }
    if (!trim(take_bare()).empty()) {
      refuse_line(table_.file, line_,
                  "text follows a closing quote; inside a quoted cell, write a quote twice");
    }
    line_ += static_cast<int>(std::ranges::count(cell, '\n'));
    return cell;
  }

  std::string_view rest_;
  const CsvTable& table_;
  int line_;
};

void drop_blank_cells_beyond(std::size_t count, std::vector<std::string>& cells) {
  while (cells.size() > count && trim(cells.back()).empty()) cells.pop_back();
}

std::vector<std::string> column_names(CsvTable::Row heading, const std::string& file) {
  drop_blank_cells_beyond(0, heading.cells);
  std::vector<std::string> names;
  std::set<std::string> seen;
  for (const std::string& cell : heading.cells) {
    // pandas writes its index under an empty heading, and reads it back under this name.
    const std::string name =
        trim(cell).empty() ? "Unnamed: " + std::to_string(names.size()) : std::string(trim(cell));
    if (!seen.insert(name).second)
      refuse_line(file, heading.line, "two columns are named \"" + printable(name) + "\"");
    names.push_back(name);
  }
  return names;
}

/// Spaces (plain, no-break and narrow) and apostrophes only ever group digits.
std::string with_groups_marked(std::string_view text, char group_mark) {
  std::string marked(text);
  for (const char* mark : {" ", "'", "\xC2\xA0", "\xE2\x80\xAF", "\xE2\x80\x99"})
    marked = replaced(marked, mark, {&group_mark, 1});
  return marked;
}

/// The number as a program writes it, if `cell` is one where `decimal_mark` starts the fraction.
std::optional<std::string> read_with(char decimal_mark, std::string_view cell) {
  const char group_mark = decimal_mark == '.' ? ',' : '.';
  std::string text = with_groups_marked(trim(cell), group_mark);
  const std::size_t start = text.find_first_of("+-") == 0 ? 1 : 0;
  const std::size_t end = std::min(text.find(decimal_mark), text.size());
  if (text.find(group_mark, end) != std::string::npos) return std::nullopt;
  const auto groups = split(std::string_view(text).substr(start, end - start), group_mark);
  if (groups.size() > 1) {
    const bool leads = !groups[0].empty() && groups[0].size() <= 3 && groups[0][0] != '0';
    const auto is_three_digits = [](std::string_view group) {
      return group.size() == 3 && group.find_first_not_of("0123456789") == std::string_view::npos;
    };
    if (!leads || !std::all_of(groups.begin() + 1, groups.end(), is_three_digits)) return std::nullopt;
  }
  std::erase(text, group_mark);
  std::ranges::replace(text, decimal_mark, '.');
  if (!parse_number(text)) return std::nullopt;
  return text;
}

}  // namespace

std::string csv_cell(std::string_view text) {
  std::string cell = valid_utf8(text);
  std::ranges::replace(cell, '\0', ' ');
  if (needs_apostrophe(cell)) cell.insert(0, "'");
  if (cell.find_first_of(",;\t\"\r\n") == std::string::npos) return cell;
  return "\"" + replaced(cell, "\"", "\"\"") + "\"";
}

std::string csv_line(const std::vector<std::string>& cells, LineEnd end) {
  return join(mapped(cells, csv_cell), ",") + (end == LineEnd::kCrLf ? "\r\n" : "\n");
}

std::optional<std::size_t> CsvTable::find_column(std::string_view name) const {
  auto found = std::ranges::find(columns, name);
  if (found == columns.end()) found = std::ranges::find(columns, lowercase(name), lowercase);
  if (found == columns.end()) return std::nullopt;
  return static_cast<std::size_t>(found - columns.begin());
}

std::size_t CsvTable::require_column(std::string_view name) const {
  if (const auto column = find_column(name)) return *column;
  throw InputError(
      file + " has no column \"" + printable(name) + "\"" + did_you_mean(name, columns) + "; " +
      (columns.empty() ? "it is empty" : "it has " + shortened(printable(join(columns, ", ")), 400)));
}

CsvTable parse_csv(std::string_view bytes, const std::string& file, ShortRows short_rows) {
  const std::string whole = normalize_text(bytes);
  check_encoding(whole, file);
  std::string_view text = whole;
  // Excel's own way of naming the separator.
  const bool declared = text.starts_with("sep=") && text.find('\n') == 5;
  CsvTable table{file, declared ? text[4] : find_separator(text), {}, {}};
  RowReader reader(text.substr(declared ? 6 : 0), table, declared ? 2 : 1);
  if (auto heading = reader.next()) table.columns = column_names(std::move(*heading), file);
  const std::size_t width = table.columns.size();
  while (auto row = reader.next()) {
    drop_blank_cells_beyond(width, row->cells);
    const std::size_t count = row->cells.size();
    if (count > width || (count < width && short_rows == ShortRows::kRefuse)) {
      const bool has_title = count > width && width <= 2 && table.rows.empty();
      refuse_line(
          file, row->line,
          count_of(std::ssize(row->cells), "cell") + ", but the heading has " + std::to_string(width) +
              (has_title ? "; remove any title above the heading, and put quotes round a cell that holds "
                           "the separator"
               : count > width ? "; put quotes round a cell that holds the separator or a decimal comma"
                               : "; the row is cut short, or has another separator"));
    }
    if ((table.rows.size() + 1) * width > kMostCells)
      refuse_line(file, row->line, "more than 20 million cells");
    row->cells.resize(width);
    table.rows.push_back(std::move(*row));
  }
  return table;
}

CsvTable read_csv(const fs::path& path, ShortRows short_rows) {
  return parse_csv(read_file(path), path.string(), short_rows);
}

void use_decimal_points(CsvTable& table, const std::vector<std::size_t>& columns) {
  const auto refuse = [&](const CsvTable::Row& row, std::size_t column, const std::string& why) {
    refuse_line(table.file, row.line,
                table.columns[column] + " \"" + std::string(trim(row.cells[column])) + "\" " + why +
                    "; write it with a decimal point and no thousands separator");
  };
  bool has_points = false;
  bool has_commas = false;
  for (const CsvTable::Row& row : table.rows) {
    for (const std::size_t column : columns) {
      const std::string& cell = row.cells[column];
      const bool by_point = read_with('.', cell).has_value();
      const bool by_comma = read_with(',', cell).has_value();
      if (by_comma && !by_point && cell.find(',') == std::string::npos) {
        refuse(row, column,
               "may have lost its decimal point in a spreadsheet that took it for a thousands mark");
      }
      has_points |= by_point && !by_comma;
      has_commas |= by_comma && !by_point;
    }
  }
  for (CsvTable::Row& row : table.rows) {
    for (const std::size_t column : columns) {
      std::string& cell = row.cells[column];
      const auto by_point = read_with('.', cell);
      const auto by_comma = read_with(',', cell);
      if (!by_point || !by_comma || by_point == by_comma) {
        cell = by_point.value_or(by_comma.value_or(cell));
      } else if (cell.find('.') != std::string::npos && !has_commas) {
        cell = *by_point;
      } else if (cell.find(',') != std::string::npos && !has_points &&
                 (has_commas || table.separator == ';')) {
        cell = *by_comma;
      } else {
        refuse(row, column, "could be " + *by_point + " or " + *by_comma);
      }
    }
  }
}

}  // namespace paceline
