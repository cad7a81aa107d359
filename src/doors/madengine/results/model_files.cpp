#include "doors/madengine/results/model_files.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/secrets.h"
#include "base/text.h"
#include "doors/madengine/results/tables.h"
#include "doors/madengine/values.h"

namespace paceline::madengine {
namespace {

/// Also with a unit after it, as in "85%"; but not "nan", "N/A", "1e999" or "0 (OOM)".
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

std::string status_of(const Result& row, std::string_view stated) {
  const std::string word = lowercase(stated);
  if (row.status == kFailure) return kFailure;
  if (word.starts_with("skip")) return kSkipped;
  return (word.empty() || is_among(word, kGoodStatuses)) && is_figure(row.performance) ? kSuccess : kFailure;
}

/// Of a list of configurations, the only one that agrees with the row in every column that both have.
Value configs_for(const Value& configs, const Value& row) {
  const Value* match = nullptr;
  for (const Value& config : configs.items()) {
    const bool agrees = std::ranges::all_of(config.entries(), [&](const Value::Entry& setting) {
      return row[setting.key].is_null() ||
             comparable_text(row[setting.key]) == comparable_text(setting.value);
    });
    if (!agrees) continue;
    if (match != nullptr) return configs;
    match = &config;
  }
  return match != nullptr ? *match : configs;
}

Result to_result(const Result& common, const Value& row, const std::string& name_prefix) {
  const auto text = [&](std::string_view column) { return std::string(trim(row[column].text())); };
  Result result = common;
  result.model = text("model").empty() ? common.model : name_prefix + text("model");
  result.metric = text("metric");
  // "nan" and "inf" are numbers to `parse_number`, and no figure to anyone.
  const bool is_not_finite = !row["performance"].is_number() && parse_number(text("performance"));
  result.performance = is_not_finite ? "" : text("performance");
  result.status = status_of(result, text("status"));
  if (const auto seconds = parse_number(split(text("test_duration"), 's')[0])) result.test_duration = seconds;
  result.configs = configs_for(common.configs, row);
  result.multi_results = row;
  for (const char* column :
       {"model", "performance", "metric", "status", "test_duration", "relative_change"}) {
    result.multi_results.erase(column);
  }
  return result;
}

std::vector<Result> read_rows(const Result& common, const fs::path& file, const std::string& name_prefix) {
  if (!fs::exists(file)) return {};
  const CsvTable table = read_table(file, ShortRows::kPad);
  if (table.columns.empty()) return {};
  for (const char* column : {"model", "performance", "metric"}) table.require_column(column);
  std::vector<Result> results;
  results.reserve(table.rows.size());
  for (const Value& row : to_records(table)) results.push_back(to_result(common, row, name_prefix));
  return results;
}

/// What a row measured. Fractions among the script's own columns may be further measurements, so they are
/// left out.
std::vector<std::string> subject_of(const Result& row) {
  std::vector<std::string> subject = {row.model, row.metric};
  for (const auto& [column, value] : row.multi_results.entries()) {
    if (!value.is_null() && value.kind() != Value::Kind::kReal)
      subject.push_back(column + "=" + value.text());
  }
  return subject;
}

/// Nothing says whether figures that differ between nodes are shares of a total or views of it, so none are
/// added up.
std::vector<Result> merge_nodes(const std::vector<std::vector<Result>>& nodes) {
  using RowsByNode = std::map<std::size_t, std::vector<const Result*>>;
  std::map<std::vector<std::string>, RowsByNode> subjects;
  for (std::size_t node = 0; node < nodes.size(); ++node) {
    for (const Result& row : nodes[node]) subjects[subject_of(row)][node].push_back(&row);
  }
  const auto is_silent = [](const RowsByNode::value_type& node) {
    return std::ranges::all_of(node.second, [](const Result* row) { return row->performance.empty(); });
  };
  const auto same_figure = [](const Result* a, const Result* b) {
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
  std::vector<Result> merged;
  for (std::size_t node = 0; node < nodes.size(); ++node) {
    for (const Result& row : nodes[node]) {
      const RowsByNode& by_node = subjects[subject_of(row)];
      if (!by_node.contains(node)) continue;
      merged.push_back(row);
      const char* column = row.multi_results.find("node") == nullptr ? "node" : "node_rank";
      if (by_node.size() > 1) merged.back().multi_results.set(column, node);
    }
  }
  return merged;
}

std::vector<Result> require_a_performance(std::vector<Result> results, const std::vector<fs::path>& files) {
  if (std::ranges::any_of(results, [](const Result& row) { return !row.performance.empty(); }))
    return results;
  const auto found = std::ranges::find_if(files, [](const fs::path& file) { return fs::exists(file); });
  if (found != files.end()) throw InputError(found->string() + " has no row with a performance");
  throw InputError("the script did not write " +
                   (files.empty() ? "its results" : files[0].filename().string()));
}

Value without_secrets(const Value& value) {
  if (!value.is_list() && !value.is_map()) return value;
  Value::List items;
  items.reserve(value.items().size());
  for (const Value& item : value.items()) items.push_back(without_secrets(item));
  if (value.is_list()) return items;
  Value::Map entries;
  entries.reserve(value.entries().size());
  for (const auto& [key, item] : value.entries()) {
    entries.push_back({key, item.is_string() && is_secret_name(key) ? Value("***") : without_secrets(item)});
  }
  return Value::map(std::move(entries));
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

}  // namespace

std::vector<Result> read_multiple_results(const Result& common, const std::vector<fs::path>& files) {
  std::vector<std::vector<Result>> nodes;
  nodes.reserve(files.size());
  for (const fs::path& file : files) nodes.push_back(read_rows(common, file, common.model + "_"));
  return require_a_performance(merge_nodes(nodes), files);
}

std::vector<Result> read_script_perf_csv(const Result& common, const fs::path& file) {
  return require_a_performance(read_rows(common, file, ""), {file});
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
    return without_secrets(kind == ".csv" ? Value(to_records(read_table(folder / name, ShortRows::kPad)))
                                          : read_document(folder / name, RepeatedKeys::kKeepLast));
  } catch (const InputError&) {
    // The file is the script's, which may read a dialect of its own; it only labels the result.
    return nullptr;
  }
}

}  // namespace paceline::madengine
