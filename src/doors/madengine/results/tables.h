#pragma once

#include <string>
#include <string_view>

#include "base/documents/csv.h"
#include "base/value.h"

// Between madengine's CSV and JSON files and lists of records.
namespace paceline::madengine {

bool is_standard_column(std::string_view name);
/// The standard columns that hold figures.
bool is_figure_column(std::string_view name);

/// `read_csv`, with the standard columns' names as madengine spells them and decimal points in every column
/// of numbers.
CsvTable read_table(const fs::path& path, ShortRows short_rows = ShortRows::kRefuse);

/// Null for an empty cell, a number where that loses nothing (unlike 007 or 20 digits), or else the text.
Value cell_value(std::string_view cell);
/// The same text for 14164 and "14164.0". Lists and maps become JSON.
std::string comparable_text(const Value& value);

/// A record for each row. A column holds numbers when all its cells do, and JSON in a cell is parsed.
Value::List to_records(const CsvTable& table);
/// Adds a row for each record, and columns as they are needed.
void add_records(CsvTable& table, const Value::List& records);
std::string to_csv(const CsvTable& table);

/// One object or an array of them. Python's bare NaN and Infinity are read as null, and an empty file has
/// none.
Value::List read_json_records(const fs::path& path);

}  // namespace paceline::madengine
