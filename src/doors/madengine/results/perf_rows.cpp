#include "doors/madengine/results/perf_rows.h"

#include <algorithm>
#include <array>

#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline::madengine {
namespace {

/// Picks the only configuration of a list that agrees with the row in every column that both have.
Value configs_for(const Value& configs, const Value& row) {
  const Value* match = nullptr;
  for (const Value& config : configs.items()) {
    const bool agrees = std::ranges::all_of(config.entries(), [&](const Value::Entry& setting) {
      return row[setting.key].is_null() ||
             logs::comparable_text(row[setting.key]) == logs::comparable_text(setting.value);
    });
    if (!agrees) continue;
    if (match != nullptr) return configs;
    match = &config;
  }
  return match != nullptr ? *match : configs;
}

std::string config_argument(std::string_view args) {
  std::vector<std::string_view> words = split(args, ' ');
  std::erase(words, "");
  std::string name;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (words[i] == "--config" && i + 1 < words.size()) name = words[i + 1];
    if (words[i].starts_with("--config=")) name = words[i].substr(words[i].find('=') + 1);
  }
  std::erase_if(name, [](char c) { return c == '"' || c == '\''; });
  return name;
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

Value to_record(const PerfRow& row) {
  Value record = Value::map();
  for (const std::string& column : logs::standard_columns())
    record.set(column, row.columns[column].is_null() ? Value("") : row.columns[column]);
  if (row.multi_results.is_map()) record.set("performance", logs::cell_value(row["performance"]));
  for (const auto& [column, value] : row.multi_results.entries()) {
    if (!value.is_null() || record.find(column) == nullptr) record.set(column, value);
  }
  return record;
}

std::vector<PerfRow> perf_rows(const PerfRow& common, const std::vector<logs::ReportedRow>& reported,
                               const std::string& name_prefix) {
  constexpr std::array kStatuses = {kSuccess, kFailure, kSkipped};
  std::vector<PerfRow> rows;
  for (const logs::ReportedRow& own : reported) {
    PerfRow row{common.columns, configs_for(common.configs, own.cells), own.further_cells()};
    row.columns.set("metric", own.metric).set("performance", own.performance);
    if (!own.model.empty()) row.columns.set("model", name_prefix + own.model);
    if (common["status"] != kFailure)
      row.columns.set("status", kStatuses.at(static_cast<std::size_t>(own.status)));
    if (const auto seconds = parse_number(split(trim(own.cells["test_duration"].text()), 's')[0]))
      row.columns.set("test_duration", *seconds);
    rows.push_back(std::move(row));
  }
  return rows;
}

Value find_configs(std::string_view args, const fs::path& script_folder, const fs::path& root) {
  const fs::path name = config_argument(args);
  const std::string kind = lowercase(name.extension().string());
  if (kind != ".csv" && kind != ".json" && kind != ".yaml" && kind != ".yml") return nullptr;
  const fs::path top = fs::weakly_canonical(fs::absolute(root));
  fs::path folder = fs::weakly_canonical(fs::absolute(script_folder));
  while (!fs::is_regular_file(folder / name)) {
    if (folder == top || folder == folder.root_path()) return nullptr;
    folder = folder.parent_path();
  }
  try {
    Value configs = kind == ".csv"
                        ? Value(logs::to_records(logs::read_perf_table(folder / name, ShortRows::kPad)))
                        : read_document(folder / name, RepeatedKeys::kKeepLast);
    return configs.walk([](const std::string& key, Value& value) {
      if (value.is_string() && is_secret_name(key)) value = "***";
      return Walk::kInto;
    });
  } catch (const InputError&) {
    // The file is the script's, which may read a dialect of its own; it only labels the result.
    return nullptr;
  }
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
