#include "compat/madengine/results/relative_change.h"

#include <fmt/core.h>

#include <cmath>
#include <map>

#include "base/text.h"
#include "compat/madengine/results/result.h"
#include "compat/madengine/results/tables.h"

namespace paceline::madengine {
namespace {

using Texts = std::vector<std::string>;

/// A script's own columns hold settings or further measurements. Fractions are taken for measurements, unless
/// `with_fractions` says that nothing else tells two rows apart.
Texts identifying_columns(const Value& record, bool with_fractions) {
  Texts columns = {"model", "metric", "n_gpus", "nnodes", "gpu_architecture", "training_precision", "args"};
  for (const auto& [column, value] : record.entries()) {
    const bool is_fraction = value.kind() == Value::Kind::kReal;
    if (!is_standard_column(column) && (with_fractions || !is_fraction)) columns.push_back(column);
  }
  return columns;
}

Texts identity(const Value& record, const Texts& columns) {
  Texts values;
  values.reserve(columns.size());
  for (const std::string& column : columns) values.push_back(comparable_text(record[column]));
  return values;
}

std::optional<double> successful_figure(std::string_view status, std::string_view performance) {
  const Value figure = cell_value(performance);
  if (lowercase(trim(status)) != lowercase(kSuccess) || !figure.is_number()) return std::nullopt;
  return figure.number();
}

std::map<Texts, double> latest_figures(const CsvTable& table, const Texts& columns) {
  std::map<Texts, double> latest;
  const auto status = table.find_column("status");
  const auto performance = table.find_column("performance");
  if (!status || !performance) return latest;
  std::vector<std::optional<std::size_t>> places;
  places.reserve(columns.size());
  for (const std::string& column : columns) places.push_back(table.find_column(column));
  for (const CsvTable::Row& row : table.rows) {
    const auto figure = successful_figure(row.cells[*status], row.cells[*performance]);
    if (!figure) continue;
    Texts values;
    values.reserve(places.size());
    for (const auto& place : places) values.push_back(place ? comparable_text(row.cells[*place]) : "");
    latest[std::move(values)] = *figure;
  }
  return latest;
}

}  // namespace

void fill_relative_change(Value::List& records, const CsvTable& earlier) {
  const auto count_alike = [&](bool with_fractions) {
    std::map<Texts, int> counts;
    for (const Value& record : records)
      ++counts[identity(record, identifying_columns(record, with_fractions))];
    return counts;
  };
  auto alike = count_alike(false);
  auto wholly_alike = count_alike(true);
  std::map<Texts, std::map<Texts, double>> latest_by_columns;
  for (Value& record : records) {
    const auto figure = successful_figure(record["status"].text(), record["performance"].text());
    Texts columns = identifying_columns(record, false);
    if (alike[identity(record, columns)] > 1) columns = identifying_columns(record, true);
    const Texts values = identity(record, columns);
    if (!figure || wholly_alike[values] > 1) continue;
    const auto [latest, is_new] = latest_by_columns.try_emplace(columns);
    if (is_new) latest->second = latest_figures(earlier, columns);
    const auto previous = latest->second.find(values);
    if (previous == latest->second.end()) continue;
    const double change = (*figure - previous->second) / std::abs(previous->second);
    if (std::isfinite(change)) record.set("relative_change", fmt::format("{:.6g}", change));
  }
}

}  // namespace paceline::madengine
