#include "engine/performance.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <set>

#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline::engine {
namespace {

using Groups = std::map<std::string, std::string>;
using logs::ReportedRow;

/// A table that the program wrote elsewhere is copied to this file of the trial's folder.
constexpr const char* kCopiedTable = "reported.csv";

/// A Figure is the number of a `performance:` line.
struct Figure {
  std::string text;
  std::string metric;
  /// Nodes that print the same `node_id:` have printed the same figure.
  std::string node_id;

  double value() const { return parse_number(text).value_or(0); }
};

/// Finds the first figure of each node whose output has a line that matches `pattern`.
std::vector<Figure> figures_by_node(const TrialOutput& output, const char* pattern) {
  const auto is_finite = [](const Groups& groups) {
    return std::isfinite(parse_number(groups.at("value")).value_or(NAN));
  };
  std::map<int, std::vector<logs::LogFile>> files;
  for (const OutputFile& file : files_of(output, "every-step")) files[file.node].push_back(file.log);
  std::vector<Figure> figures;
  for (const auto& [node, own] : files) {
    auto seen = logs::read_logs(
                    own, {.watches = {{"figure", pattern, is_finite}, {"node", R"(node_id:\s*(?P<id>\d+))"}}})
                    .watched;
    if (!seen.contains("figure")) continue;
    Groups& groups = seen["figure"][0].groups;
    figures.push_back({groups["value"], groups.contains("metric") ? groups["metric"] : "samples_per_second",
                       seen.contains("node") ? seen["node"][0].groups["id"] : ""});
  }
  return figures;
}

/// Splits "peakVRAM_GB/s" into peak, vram, gb, per and s.
std::vector<std::string> words_of_metric(const std::string& metric) {
  std::vector<std::string> words = {""};
  for (unsigned char last = 0; const unsigned char c : replaced(metric, "/", " per ")) {
    const bool is_hump = std::isupper(c) != 0 && std::islower(last) != 0 && words.back().size() > 2;
    if (is_hump || std::isalpha(c) == 0 || std::isalpha(last) == 0) words.emplace_back();
    if (std::isalpha(c) != 0) words.back() += static_cast<char>(std::tolower(c));
    last = c;
  }
  std::erase(words, "");
  return words;
}

/// Rates add up over nodes, times and scores are averaged, and the fullest node's memory counts.
Reduction reduction_across_nodes(const std::string& metric) {
  constexpr std::string_view kTimeUnits =
      "s sec secs second seconds ms msec milliseconds us usec microseconds ns nanoseconds minute minutes "
      "hour hours";
  const std::vector<std::string> words = words_of_metric(metric);
  const auto has = [&](std::string_view list) {
    return std::ranges::any_of(words, [&](const std::string& word) { return is_among(word, list); });
  };
  const auto is_rate = [&](const std::string& one, const std::string& next) {
    return one == "per" && is_among(next, kTimeUnits);
  };
  if (std::ranges::adjacent_find(words, is_rate) != words.end() || has("throughput bandwidth qps"))
    return Reduction::kSum;
  // A short unit counts only at the start, as in "s/it", since "tokens_s" is a rate.
  if ((!words.empty() && is_among(words[0], kTimeUnits)) || has("seconds milliseconds microseconds ms") ||
      has("time times runtime walltime steptime duration latency latencies ttft tpot") ||
      has("accuracy precision recall loss losses") || lowercase(metric).find("f1") != std::string::npos)
    return Reduction::kMean;
  return has("memory ram vram dram bytes megabytes gigabytes mb gb mib gib") ? Reduction::kMax
                                                                             : Reduction::kSum;
}

/// Makes one figure of those of all nodes, and says in `notes` how it came about.
std::optional<Figure> job_figure(PerformanceRule::Nodes meaning, const TrialOutput& output, int nodes,
                                 std::vector<std::string>& notes) {
  using enum PerformanceRule::Nodes;
  // Each node times the same steps with its own clock.
  constexpr double kSameWithin = 0.005;
  std::vector<Figure> figures = figures_by_node(
      output, R"(performance:\s+\+?(?P<value>-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+\-]?[0-9]+)?))"
              R"((?:,?\s*/[a-zA-Z]+\s*,?|,)?\s+(?P<metric>[^\s,]+))");
  if (figures.empty()) {
    // Hugging Face's trainer prints the speed of the whole job.
    figures = figures_by_node(output, R"(train_samples_per_second['"\s:=]+(?P<value>[0-9][0-9.eE+-]*))");
    if (meaning == kAuto) meaning = kGlobal;
  }
  if (figures.empty()) return std::nullopt;
  Figure first = figures.front();
  if (nodes == 1) return first;
  std::vector<double> values;
  std::set<std::string> ids;
  for (const Figure& own : figures) {
    if (!own.node_id.empty() && !ids.insert(own.node_id).second) continue;
    if (own.metric == first.metric) {
      values.push_back(own.value());
    } else {
      notes.push_back(printable("a node reports " + own.metric + ", which is left out of " + first.metric));
    }
  }
  const auto [least, most] = std::ranges::minmax(values);
  const bool agree = most - least <= kSameWithin * std::abs(most) && ids.size() < 2;
  const std::string who =
      fmt::format("{} of {} nodes printed {}", values.size(), nodes, printable(first.metric));
  if (meaning == kGlobal || (meaning == kAuto && agree) || values.size() == 1) {
    const char* advice =
        " (nodes: per-node, or madengine's multi_node_results: per_node, would combine them)";
    notes.push_back(who + ", which is taken as the whole job's" + (values.size() > 1 ? advice : ""));
    return first;
  }
  const Reduction how = reduction_across_nodes(first.metric);
  first.text = fmt::format("{:.15g}", *reduced(values, how));
  notes.push_back(
      fmt::format("{}, of which the result is the {} (nodes: global, or madengine's multi_node_results: "
                  "global, would take the first)",
                  who, how == Reduction::kMax ? "largest" : name_of(how)));
  return first;
}

std::string table_name(const PerformanceRule& rule) {
  return !rule.name.empty() ? rule.name : !rule.table.empty() ? rule.table : "table of results";
}

std::vector<fs::path> node_tables(const PerformanceRule& rule, const fs::path& folder, int nodes) {
  std::vector<fs::path> files;
  for (int node = 0; node < nodes && !rule.table.empty(); ++node)
    files.push_back(folder / replaced(rule.table, "{node}", std::to_string(node)));
  return files;
}

/// Finds a file that matches `pattern` and was written during the trial; the path is empty if there is none.
fs::path fresh_file(const fs::path& pattern, const fs::path& trial_folder) {
  // The job's file tells when the trial began by the file server's clock, which need not be ours.
  const fs::file_time_type began = fs::last_write_time(trial_folder / kJobFile);
  for (const fs::path& file : folder_entries(pattern.parent_path())) {
    std::error_code gone;
    const bool fits = file == pattern || fnmatch(pattern.filename().c_str(), file.filename().c_str(), 0) == 0;
    if (fits && fs::is_regular_file(file, gone) && fs::last_write_time(file, gone) > began) return file;
  }
  return {};
}

/// Finds the rows that the trial reported, and names their table in `captured`.
std::vector<ReportedRow> find_rows(const PerformanceRule& rule, const TrialOutput& output, const Job& job,
                                   const std::string& handle, Groups& captured) {
  const auto placed = [&](const std::string& name) {
    return (fs::path(job.directory) / name).lexically_normal();
  };
  for (const std::string& pattern : rule.files) {
    const fs::path file = fresh_file(placed(replaced(pattern, "{job}", handle)), output.folder);
    if (file.empty()) continue;
    std::vector<ReportedRow> rows = logs::read_reported_rows({file}, output.secrets);
    if (std::error_code absent; fs::equivalent(file, placed(rule.shared), absent)) {
      rows.erase(rows.begin(), rows.begin() + std::min<std::ptrdiff_t>(rule.shared_rows, std::ssize(rows)));
      std::erase_if(rows, [&](const ReportedRow& row) { return row.cells["machine_name"].text() != handle; });
      if (rows.empty()) break;
    } else {
      write_file_atomically(output.folder / kCopiedTable, masked(read_file(file), output.secrets));
      captured["table"] = pattern;
    }
    captured["performance"] = file;
    return rows;
  }
  const std::vector<fs::path> tables = node_tables(rule, output.folder, job.nodes);
  if (std::ranges::none_of(tables, [](const fs::path& file) { return fs::exists(file); })) return {};
  for (const fs::path& table : tables) apply_masks(table, output.secrets);
  std::vector<ReportedRow> rows = logs::read_reported_rows(tables, output.secrets);
  captured.insert({{"performance", table_name(rule)}, {"table", rule.table}});
  return rows;
}

/// Each good row becomes the metric MODEL_METRIC, unless another row has the same two names.
void add_metrics(const std::vector<ReportedRow>& rows, Outcome& outcome) {
  std::multimap<std::string, std::optional<double>> figures;
  for (const ReportedRow& row : rows) {
    const bool is_good = row.status == ReportedRow::Status::kSuccess;
    figures.emplace((row.model.empty() ? "" : row.model + "_") + row.metric,
                    is_good ? parse_number(row.performance) : std::nullopt);
  }
  for (const auto& [name, value] : figures) {
    if (value && !name.empty() && figures.count(name) == 1) outcome.metrics[name] = *value;
  }
}

/// Says why the trial breaks the rule, or gives an empty text.
std::string missing_performance(const PerformanceRule& rule, const TrialOutput& output, const Job& job,
                                const std::string& handle, Outcome& outcome) {
  Groups& captured = outcome.detectors.captured;
  if (const auto rows = find_rows(rule, output, job, handle, captured); !rows.empty()) {
    add_metrics(rows, outcome);
    const auto failed = std::ranges::count(rows, ReportedRow::Status::kFailure, &ReportedRow::status);
    if (failed == 0) return "";
    return count_of(failed, "row") + " of " + captured["performance"] +
           " had no performance, or a status other than " + replaced(logs::kGoodStatuses, " ", ", ");
  }
  const auto figure = rule.line ? job_figure(rule.nodes, output, job.nodes, outcome.notes) : std::nullopt;
  if (figure) {
    captured.insert({{"performance", figure->text}, {"metric", figure->metric}});
    outcome.metrics[figure->metric] = figure->value();
  }
  if (figure || rule.optional) return "";
  if (rule.line && rule.name.empty()) return "it printed no line of the form \"performance: NUMBER METRIC\"";
  return "this run wrote no " + table_name(rule);
}

}  // namespace

void check_performance(const PerformanceRule& rule, const TrialOutput& output, const Job& job,
                       const std::string& handle, Outcome& outcome) {
  if (!rule.skipped.empty() && fs::exists(output.folder / rule.skipped)) {
    outcome.notes.emplace_back("The workload skipped its work, so nothing was measured.");
    return;
  }
  try {
    const std::string missing = missing_performance(rule, output, job, handle, outcome);
    if (!missing.empty()) fail_by_pass_rule(missing, output, outcome);
  } catch (const InputError& error) {
    fail_by_pass_rule(error.what(), output, outcome);
  }
}

std::vector<ReportedRow> reported_rows(const PerformanceRule& rule, const fs::path& trial_folder, int nodes,
                                       const Masks& secrets) {
  const fs::path copy = trial_folder / kCopiedTable;
  return logs::read_reported_rows(
      fs::exists(copy) ? std::vector{copy} : node_tables(rule, trial_folder, nodes), secrets);
}

}  // namespace paceline::engine
