#include <algorithm>

#include "base/documents/csv.h"
#include "base/errors.h"
#include "base/text.h"

namespace paceline {
namespace {

/// Spaces (plain, no-break and narrow) and apostrophes only ever group digits.
std::string with_groups_marked(std::string_view text, char group_mark) {
  std::string marked;
  while (!text.empty()) {
    std::size_t length = 0;
    for (const std::string_view mark : {" ", "'", "\xC2\xA0", "\xE2\x80\xAF", "\xE2\x80\x99"}) {
      if (text.starts_with(mark)) length = mark.size();
    }
    marked += length > 0 ? group_mark : text[0];
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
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

void use_decimal_points(CsvTable& table, const std::vector<std::size_t>& columns) {
  const auto refuse = [&](const CsvTable::Row& row, std::size_t column, const std::string& why) {
    throw InputError(table.file + ":" + std::to_string(row.line) + ": " + table.columns[column] + " \"" +
                     std::string(trim(row.cells[column])) + "\" " + why +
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
