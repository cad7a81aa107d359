#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/json.h"
#include "base/table.h"
#include "base/text.h"
#include "doors/aorta/matrix.h"

namespace paceline::aorta {
namespace {

std::set<std::string> differing_config_keys(const Value::List& cells) {
  std::set<std::string> keys;
  for (const Value& cell : cells) {
    for (const Value* one : {&cell, &cells.front()}) {
      for (const Value::Entry& entry : (*one)["workload_config"].entries()) {
        if (cell["workload_config"][entry.key] != cells.front()["workload_config"][entry.key])
          keys.insert(entry.key);
      }
    }
  }
  return keys;
}

std::string config_text(const Value& config, const std::set<std::string>& keys) {
  std::vector<std::string> pairs;
  for (const std::string& key : keys) {
    if (const Value* value = config.find(key))
      pairs.push_back(key + "=" + (value->is_string() ? value->text() : to_json(*value)));
  }
  return join(pairs, ", ");
}

std::vector<std::string> cell_row(const Value& cell, const std::set<std::string>& config_keys,
                                  bool is_probe) {
  const bool errored = !cell["error"].is_null();
  const std::int64_t failed = cell["failed_count"].integer();
  const std::int64_t valid = failed + cell["passed_count"].integer();
  const std::int64_t errors = cell["error_count"].integer();
  std::vector<std::string> mitigations;
  for (const Value& name : cell["mitigations"].items()) mitigations.push_back(name.text());
  const std::string iterations = cell["iters_display"].text();
  return {is_probe ? mitigations.front() : cell["name"].text(),
          is_probe ? mitigations.back() : join(mitigations, ", "),
          cell["environment"].text(),
          config_text(cell["workload_config"], config_keys),
          valid == 0 ? "n/a" : fmt::format("{:.0f}%", cell["failure_rate"].number() * 100),
          errored ? "n/a" : fmt::format("{} / {}{}", failed, valid, valid == 0 ? " (no valid trials)" : ""),
          errors == 0 ? ""
                      : fmt::format("{} / {}{}", errors, cell["trials"].integer(),
                                    cell["unreliable"].boolean() ? " (unreliable)" : ""),
          cell["top_failure_detector_id"].text(),
          cell["top_warn_detector_id"].text(),
          cell["stop_after_note"].text(),
          iterations == "—" ? "" : iterations,
          cell["step_time_source"] == "missing" ? "n/a"
                                                : fmt::format("{:.1f}", cell["mean_step_time_ms"].number()),
          cell["confound"].text(),
          cell["verdict"].text(),
          is_probe ? cell["name"].text() : ""};
}

std::string heading_lines(const Value& matrix) {
  const Value& source = matrix["recipe_source"];
  const std::string recipe =
      source["path"].is_null()
          ? "(flag mode)"
          : fmt::format("{} (sha256:{:.10})", source["path"].text(), source["sha256"].text());
  std::string text;
  for (const auto& [label, value] :
       {std::pair<const char*, std::string>{"Ticket",
                                            matrix["ticket"].is_null() ? "(none)" : matrix["ticket"].text()},
        {"Workload", matrix["workload"].text()},
        {"Recipe", recipe},
        {"Trials per cell",
         (matrix["stop_after"].is_null() ? "" : "up to ") + matrix["trials_per_cell"].text()},
        {"Steps per trial", matrix["steps_per_trial"].text()},
        {"Run timestamp", matrix["run_timestamp"].text()},
        {"Baseline cell", matrix["baseline_cell"].text()}}) {
    text += fmt::format("**{}**: {}  \n", label, markdown_text(value));
  }
  return text;
}

std::string hint_lines(const Value::List& cells) {
  std::string text;
  for (const Value& cell : cells) {
    const std::string name = markdown_text(cell["name"].text());
    if (!cell["error"].is_null())
      text += fmt::format("- **{}**: {}\n", name, markdown_text(cell["error"].text()));
    for (const Value& hint : cell["failure_hints"].items()) {
      text += fmt::format("- **{}**: {} ({})\n", name, markdown_text(hint[0].text()),
                          count_of(hint[1].integer(), "trial"));
    }
  }
  return text;
}

constexpr const char* kLegend = R"(
- `Verdict` is what the trials prove. `better` is wrong in at most 5% of matrices; `inconclusive` needs more trials.
  `report.md` has the intervals.
- `Confound` is `-` for a cell that is proven to fail less at no cost in speed, `unproven` for one that failed less
  but perhaps by chance, `no effect` for one that failed no less, and `worse` for one that is proven to fail more.
  `speed (+N%)` means so much slower that timing may explain a change, and `n/a` that speeds cannot be compared.
)";

}  // namespace

std::string matrix_markdown(const Value& matrix, bool is_probe) {
  const Value::List& cells = matrix["cells"].items();
  Table table({is_probe ? "Mitigation" : "Cell", is_probe ? "Diagnostic" : "Mitigations", "Environment",
               "Config", "Failure rate", "Failures", "Errors", "Top failure", "Top warn", "Stop after",
               "Iters", "Mean step (ms)", "Confound", "Verdict", "Directory"});
  const std::set<std::string> config_keys = differing_config_keys(cells);
  for (const Value& cell : cells) table.add_row(cell_row(cell, config_keys, is_probe));
  table.drop_empty_columns();

  const std::string workload = matrix["workload"].text();
  std::string text = "# Triage Matrix - " + (is_probe ? workload : markdown_text(workload)) + "\n\n";
  if (!matrix["warnings"].items().empty()) {
    text += "> [!WARNING]\n";
    for (const Value& warning : matrix["warnings"].items())
      text += "> - " + markdown_text(warning.text()) + "\n";
    text += "\n";
  }
  text += heading_lines(matrix) + "\n## Reproduction Summary\n\n" + table.to_markdown();
  if (const std::string hints = hint_lines(cells); !hints.empty()) text += "\n## Failure hints\n\n" + hints;
  return text + "\n## Notes\n\n- " + markdown_text(matrix["answer"].text()) + kLegend;
}

std::string perf_markdown(const Value& matrix) {
  Table steps(
      {"Cell", "Source", ">Mean (ms)", ">Std", ">Min", ">p50", ">p90", ">p99", ">Max", ">Wall clock (s)"});
  Table metrics({"Cell", "Metric", ">Mean", ">Min", ">Max", ">n"});
  const auto shown = [](const Value& number) { return fmt::format("{:.6g}", number.number()); };
  for (const Value& cell : matrix["cells"].items()) {
    if (cell["step_time_source"] == "missing") continue;
    std::vector<std::string> row = {cell["name"].text(), cell["step_time_source"].text()};
    for (const char* name : {"mean", "std", "min", "p50", "p90", "p99", "max"})
      row.push_back(shown(cell[fmt::format("{}_step_time_ms", name)]));
    row.push_back(shown(cell["mean_wall_clock_sec"]));
    steps.add_row(row);
    for (const auto& [name, summary] : cell["metrics_summary"].entries()) {
      metrics.add_row({cell["name"].text(), name, shown(summary["mean"]), shown(summary["min"]),
                       shown(summary["max"]), summary["n"].text()});
    }
  }
  return "# Performance\n\n## Step time\n\n" + steps.to_markdown() + "\n## Metrics\n\n" +
         metrics.to_markdown();
}

}  // namespace paceline::aorta
