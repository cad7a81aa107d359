#include "logs/perf_csv.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/errors.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/text.h"

namespace paceline::logs {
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

/// A figure may have a unit after it, as in "85%". These are none: "nan", "N/A", "1e999" and "0 (OOM)".
bool is_figure(std::string_view performance) {
  std::string_view number = performance.substr(0, performance.find_first_not_of("+-.0123456789eE"));
  if (number.ends_with('e') || number.ends_with('E')) number.remove_suffix(1);
  const std::string unit = lowercase(performance.substr(number.size()));
  for (const std::string_view excuse : split("oom fail error timeout", ' ')) {
    if (unit.find(excuse) != std::string::npos) return false;
  }
  const auto value = parse_number(number);
  return value && std::isfinite(*value);
}

ReportedRow to_reported_row(Value cells) {
  using enum ReportedRow::Status;
  const auto text = [&](std::string_view column) { return std::string(trim(cells[column].text())); };
  // "nan" and "inf" are numbers to `parse_number`, and no figure to anyone.
  const bool is_not_finite = !cells["performance"].is_number() && parse_number(text("performance"));
  const std::string performance = is_not_finite ? "" : text("performance");
  const std::string stated = lowercase(text("status"));
  const bool is_good = (stated.empty() || is_among(stated, kGoodStatuses)) && is_figure(performance);
  const ReportedRow::Status status = stated.starts_with("skip") ? kSkipped : is_good ? kSuccess : kFailure;
  return {text("model"), text("metric"), performance, status, std::move(cells)};
}

std::vector<ReportedRow> rows_of_one_node(const fs::path& file, const Masks& secrets) {
  if (!fs::exists(file)) return {};
  CsvTable table = read_perf_table(file, ShortRows::kPad);
  if (table.columns.empty()) return {};
  for (const char* column : {"model", "performance", "metric"}) table.require_column(column);
  for (CsvTable::Row& row : table.rows) {
    for (std::string& cell : row.cells) cell = masked(cell, secrets);
  }
  return mapped(to_records(table), to_reported_row);
}

/// Tells what a row measured. Fractions among its further cells may be measurements too, so they are left
/// out.
std::vector<std::string> subject_of(const ReportedRow& row) {
  std::vector<std::string> subject = {row.model, row.metric};
  const Value cells = row.further_cells();
  for (const auto& [column, value] : cells.entries()) {
    if (!value.is_null() && value.kind() != Value::Kind::kReal)
      subject.push_back(column + "=" + value.text());
  }
  return subject;
}

/// Nothing says whether figures that differ between nodes are shares of a total or views of it, so none are
/// added up.
std::vector<ReportedRow> merge_nodes(const std::vector<std::vector<ReportedRow>>& nodes) {
  using RowsByNode = std::map<std::size_t, std::vector<const ReportedRow*>>;
  std::map<std::vector<std::string>, RowsByNode> subjects;
  for (std::size_t node = 0; node < nodes.size(); ++node) {
    for (const ReportedRow& row : nodes[node]) subjects[subject_of(row)][node].push_back(&row);
  }
  const auto is_silent = [](const RowsByNode::value_type& node) {
    return std::ranges::all_of(node.second, [](const ReportedRow* row) { return row->performance.empty(); });
  };
  const auto same_figure = [](const ReportedRow* a, const ReportedRow* b) {
    return a->status == b->status && comparable_text(a->performance) == comparable_text(b->performance);
  };
  for (auto& subject : subjects) {
    RowsByNode& by_node = subject.second;
    // Trainers often report on one rank, and leave the figure blank on the others.
    if (!std::ranges::all_of(by_node, is_silent)) std::erase_if(by_node, is_silent);
    const bool all_agree = std::ranges::all_of(by_node, [&](const auto& node) {
      return std::ranges::equal(node.second, by_node.begin()->second, same_figure);
    });
    if (all_agree) by_node.erase(std::next(by_node.begin()), by_node.end());
  }
  std::vector<ReportedRow> merged;
  for (std::size_t node = 0; node < nodes.size(); ++node) {
    for (const ReportedRow& row : nodes[node]) {
      const RowsByNode& by_node = subjects[subject_of(row)];
      if (!by_node.contains(node)) continue;
      merged.push_back(row);
      const char* column = row.cells.find("node") == nullptr ? "node" : "node_rank";
      if (by_node.size() > 1) merged.back().cells.set(column, node);
    }
  }
  return merged;
}

}  // namespace

const std::vector<std::string>& standard_columns() {
  static const std::vector<std::string_view> names = split(
      "model n_gpus nnodes gpus_per_node training_precision pipeline args tags docker_file base_docker "
      "docker_sha docker_image git_commit machine_name deployment_type launcher gpu_architecture performance "
      "metric relative_change status build_duration test_duration dataname data_provider_type data_size "
      "data_download_duration build_number additional_docker_run_options",
      ' ');
  static const std::vector<std::string> columns(names.begin(), names.end());
  return columns;
}

bool is_standard_column(std::string_view name) { return std::ranges::count(standard_columns(), name) > 0; }

bool is_figure_column(std::string_view name) {
  return name == "performance" || name == "relative_change" || name == "n_gpus" || name == "nnodes" ||
         name == "gpus_per_node" || (name.ends_with("_duration") && is_standard_column(name));
}

CsvTable read_perf_table(const fs::path& path, ShortRows short_rows) {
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

std::string as_cell(const Value& value) {
  return value.is_list() || value.is_map() ? to_json(value) : value.text();
}

std::string comparable_text(const Value& value) {
  const std::string text = as_cell(value);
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

Value ReportedRow::further_cells() const {
  Value further = cells;
  for (const char* column : {"model", "performance", "metric", "status", "test_duration", "relative_change"})
    further.erase(column);
  return further;
}

std::vector<ReportedRow> read_reported_rows(const std::vector<fs::path>& files, const Masks& secrets) {
  const auto nodes = mapped(files, [&](const fs::path& file) { return rows_of_one_node(file, secrets); });
  std::vector<ReportedRow> rows = merge_nodes(nodes);
  if (std::ranges::any_of(rows, [](const ReportedRow& row) { return !row.performance.empty(); })) return rows;
  const auto found = std::ranges::find_if(files, [](const fs::path& file) { return fs::exists(file); });
  if (found != files.end()) throw InputError(found->string() + " has no row with a performance");
  throw InputError("the script did not write " + files.at(0).filename().string());
}

}  // namespace paceline::logs
