#include "doors/madengine/results/tables.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "base/unicode.h"
#include "doors/madengine/results/result.h"

namespace paceline::madengine {
namespace {

template <typename Predicate>
bool all_filled_cells(const CsvTable& table, std::size_t column, Predicate predicate) {
  return std::ranges::all_of(table.rows, [&](const CsvTable::Row& row) {
    return trim(row.cells[column]).empty() || predicate(trim(row.cells[column]));
  });
}

/// Outside the standard columns "1,2" may as well be a list, so it is a number only in a file that has
/// decimal commas, or the semicolons that go with them.
void settle_decimals(CsvTable& table) {
  std::vector<std::size_t> figures;
  bool uses_commas = table.separator == ';';
  for (std::size_t column = 0; column < table.columns.size(); ++column) {
    if (!is_figure_column(table.columns[column])) continue;
    figures.push_back(column);
    uses_commas |= !all_filled_cells(table, column, [](std::string_view cell) {
      return cell.find(',') == std::string_view::npos || cell.find('.') != std::string_view::npos;
    });
  }
  const auto is_comma_number = [](std::string_view cell) {
    std::string text(cell);
    if (text.find(',') != std::string::npos) std::erase(text, '.');
    std::ranges::replace(text, ',', '.');
    return parse_number(text).has_value();
  };
  const auto lacks_comma = [](std::string_view cell) { return cell.find(',') == std::string_view::npos; };
  for (std::size_t column = 0; uses_commas && column < table.columns.size(); ++column) {
    if (!is_standard_column(table.columns[column]) && all_filled_cells(table, column, is_comma_number) &&
        !all_filled_cells(table, column, lacks_comma)) {
      figures.push_back(column);
    }
  }
  use_decimal_points(table, figures);
}

Value text_or_json(const std::string& column, const std::string& cell) {
  if (trim(cell).empty()) return nullptr;
  if (cell.find_first_of("{[") != 0 || column == "model" || column == "metric") return cell;
  try {
    return parse_json(cell, "");
  } catch (const InputError&) {
    return cell;
  }
}

std::string cell_text(const Value& value) {
  return value.is_list() || value.is_map() ? to_json(value) : value.text();
}

std::string with_null_for_nan(std::string_view json) {
  std::string mended;
  mended.reserve(json.size());
  for (bool quoted = false; !json.empty();) {
    std::size_t length = 0;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!quoted && json.starts_with(word)) length = word.size();
    }
    if (length > 0) {
      mended += "null";
    } else {
      length = std::min<std::size_t>(json[0] == '\\' ? 2 : 1, json.size());
      quoted ^= json[0] == '"';
      mended += json.substr(0, length);
    }
    json.remove_prefix(length);
  }
  return mended;
}

}  // namespace

bool is_standard_column(std::string_view name) { return std::ranges::count(standard_columns(), name) > 0; }

bool is_figure_column(std::string_view name) {
  return name == "performance" || name == "relative_change" || name == "n_gpus" || name == "nnodes" ||
         name == "gpus_per_node" || (name.ends_with("_duration") && is_standard_column(name));
}

CsvTable read_table(const fs::path& path, ShortRows short_rows) {
  CsvTable table = read_csv(path, short_rows);
  // Scripts that append to their file often write the heading each time, and so does `cat`.
  std::erase_if(table.rows, [&](const CsvTable::Row& row) {
    return table.columns.size() > 1 && std::ranges::equal(row.cells, table.columns, {}, trim);
  });
  for (std::string& column : table.columns) {
    std::string name = lowercase(column);
    std::ranges::replace(name, ' ', '_');
    if (is_standard_column(name) && std::ranges::count(table.columns, name) == 0) column = name;
  }
  settle_decimals(table);
  return table;
}

Value cell_value(std::string_view cell) {
  const std::string_view text = trim(cell);
  if (text.empty()) return nullptr;
  const std::string_view digits = text.substr(text.find_first_of("+-") == 0 ? 1 : 0);
  const bool is_whole = digits.find_first_not_of("0123456789") == std::string_view::npos;
  if (is_whole) {
    const auto integer = parse_integer(text);
    return integer && (digits.size() == 1 || digits[0] != '0') ? Value(*integer) : Value(cell);
  }
  const auto real = parse_number(text);
  if (!real || !std::isfinite(*real)) return cell;
  Value number(*real);
  number.set_spelling(std::string(text));
  return number;
}

std::string comparable_text(const Value& value) {
  const std::string text = cell_text(value);
  const Value number = cell_value(text);
  if (number.kind() != Value::Kind::kReal) return std::string(trim(number.text()));
  const double real = number.number();
  const bool is_whole = real == std::trunc(real) && std::abs(real) < 1e18;
  return is_whole ? std::to_string(static_cast<std::int64_t>(real)) : number_text(real);
}

Value::List to_records(const CsvTable& table) {
  std::vector<bool> holds_numbers;
  holds_numbers.reserve(table.columns.size());
  for (const std::string& name : table.columns) {
    // An abbreviated hash such as 1234e56 can look like a number.
    const bool is_name = name == "model" || name == "git_commit" || name == "docker_sha";
    const auto is_number = [](std::string_view cell) { return cell_value(cell).is_number(); };
    holds_numbers.push_back(is_figure_column(name) ||
                            (!is_name && all_filled_cells(table, holds_numbers.size(), is_number)));
  }
  Value::List records;
  records.reserve(table.rows.size());
  for (const CsvTable::Row& row : table.rows) {
    Value::Map fields;
    fields.reserve(row.cells.size());
    for (std::size_t column = 0; column < row.cells.size(); ++column) {
      const std::string& cell = row.cells[column];
      const std::string& name = table.columns[column];
      fields.push_back({name, holds_numbers[column] ? cell_value(cell) : text_or_json(name, cell)});
    }
    records.push_back(Value::map(std::move(fields)));
    records.back().set_line(row.line);
  }
  return records;
}

void add_records(CsvTable& table, const Value::List& records) {
  std::unordered_map<std::string, std::size_t> places;
  for (const std::string& name : table.columns) places.emplace(name, places.size());
  for (const Value& record : records) {
    std::vector<std::string>& cells = table.rows.emplace_back().cells;
    for (const auto& [name, value] : record.entries()) {
      const auto [place, is_new] = places.emplace(name, table.columns.size());
      if (is_new) table.columns.push_back(name);
      cells.resize(table.columns.size());
      cells[place->second] = cell_text(value);
    }
  }
  for (CsvTable::Row& row : table.rows) row.cells.resize(table.columns.size());
}

std::string to_csv(const CsvTable& table) {
  std::string text = csv_line(table.columns);
  for (const CsvTable::Row& row : table.rows) text += csv_line(row.cells);
  return text;
}

Value::List read_json_records(const fs::path& path) {
  const std::string text = with_null_for_nan(normalize_text(read_file(path)));
  if (trim(text).empty()) return {};
  const Value document = parse_json(text, path.string());
  Value::List records = document.is_list() ? document.items() : Value::List{document};
  for (const Value& record : records) {
    if (record.is_map()) continue;
    throw InputError(path.string() + ":" + std::to_string(record.line()) +
                     ": expected an object or an array of objects, found " + shortened(to_json(record), 60));
  }
  return records;
}

}  // namespace paceline::madengine
