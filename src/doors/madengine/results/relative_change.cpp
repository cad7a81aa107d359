#include "doors/madengine/results/relative_change.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "base/text.h"
#include "doors/madengine/results/perf_rows.h"
#include "doors/madengine/values.h"

namespace paceline::madengine {
namespace {

using Texts = std::vector<std::string>;

/// A script's own columns hold settings or further measurements. These are ever fewer of them.
enum class Own { kAll, kNoFractions, kPlainSettings };

bool is_named_like_a_setting(const std::string& column) {
  const std::string name = replaced(replaced(lowercase(column), "-", "_"), " ", "_");
  return std::ranges::any_of(split(name, '_'), [](std::string_view word) {
    return is_among(
        word,
        "tp pp dp ep cp bs mbs gbs batch size seq len length isl osl in out concurrency node nodes "
        "rank ranks gpus threads workers layers m n k");
  });
}

Texts identifying_columns(const Value& record, Own own) {
  Texts columns = {"model", "metric", "n_gpus", "nnodes", "gpu_architecture", "training_precision", "args"};
  for (const auto& [column, value] : record.entries()) {
    const bool is_measured =
        own == Own::kPlainSettings
            ? value.kind() == Value::Kind::kReal || (value.is_number() && !is_named_like_a_setting(column))
            : own == Own::kNoFractions && value.kind() == Value::Kind::kReal;
    if (!logs::is_standard_column(column) && !is_measured) columns.push_back(column);
  }
  return columns;
}

Texts identity(const Value& record, const Texts& columns) {
  Texts values;
  values.reserve(columns.size());
  for (const std::string& column : columns) values.push_back(logs::comparable_text(record[column]));
  return values;
}

std::optional<double> successful_figure(std::string_view status, std::string_view performance) {
  const Value figure = logs::cell_value(performance);
  if (lowercase(trim(status)) != lowercase(kSuccess) || !figure.is_number()) return std::nullopt;
  return figure.number();
}

struct Latest {
  std::optional<double> figure;
  /// Whether its run had no other such row.
  bool is_alone = true;
};

std::map<Texts, Latest> latest_figures(const CsvTable& table, const Texts& columns) {
  std::map<Texts, Latest> latest;
  const auto status = table.find_column("status");
  const auto performance = table.find_column("performance");
  if (!status || !performance) return latest;
  std::vector<std::optional<std::size_t>> places;
  places.reserve(columns.size());
  for (const std::string& column : columns) places.push_back(table.find_column(column));
  // The rows of one run share its duration, and nothing else marks them.
  const auto duration = table.find_column("test_duration");
  std::map<Texts, std::string> last_run;
  for (const CsvTable::Row& row : table.rows) {
    const auto figure = successful_figure(row.cells[*status], row.cells[*performance]);
    if (!figure) continue;
    Texts values;
    values.reserve(places.size());
    for (const auto& place : places) values.push_back(place ? logs::comparable_text(row.cells[*place]) : "");
    const std::string run = duration ? row.cells[*duration] : "";
    const auto [before, is_first] = last_run.try_emplace(values, run);
    latest[std::move(values)] = {figure, std::exchange(before->second, run) != run || is_first};
  }
  return latest;
}

}  // namespace

void fill_relative_change(Value::List& records, const CsvTable& earlier) {
  std::map<Own, std::map<Texts, int>> alike;
  for (const Own own : {Own::kAll, Own::kNoFractions, Own::kPlainSettings}) {
    for (const Value& record : records) ++alike[own][identity(record, identifying_columns(record, own))];
  }
  std::map<Texts, std::map<Texts, Latest>> latest_by_columns;
  for (Value& record : records) {
    const auto is_singled_out = [&](Own own) {
      return alike[own][identity(record, identifying_columns(record, own))] == 1;
    };
    const auto latest_like_it = [&](Own own) {
      const Texts columns = identifying_columns(record, own);
      const auto [latest, is_new] = latest_by_columns.try_emplace(columns);
      if (is_new) latest->second = latest_figures(earlier, columns);
      return latest->second[identity(record, columns)];
    };
    const auto figure = successful_figure(record["status"].text(), record["performance"].text());
    const Own own = is_singled_out(Own::kNoFractions) ? Own::kNoFractions : Own::kAll;
    if (!figure || !is_singled_out(own)) continue;
    std::optional<double> previous = latest_like_it(own).figure;
    if (!previous && is_singled_out(Own::kPlainSettings)) {
      if (const Latest loosely = latest_like_it(Own::kPlainSettings); loosely.is_alone)
        previous = loosely.figure;
    }
    if (!previous) continue;
    const double change = (*figure - *previous) / std::abs(*previous);
    if (std::isfinite(change)) record.set("relative_change", fmt::format("{:.6g}", change));
  }
}

}  // namespace paceline::madengine
