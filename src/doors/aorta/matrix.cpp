#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/json.h"
#include "base/lists.h"
#include "base/table.h"
#include "base/text.h"
#include "doors/aorta/output.h"
#include "doors/aorta/recipe.h"
#include "doors/aorta/trials.h"
#include "stats/summary.h"

namespace paceline::aorta {
namespace {

using Trials = std::vector<TrialView>;

void count(Value& counts, const std::string& key) { counts.set(key, counts[key].integer() + 1); }

Value commonest_detector(const Trials& trials, std::vector<std::string> FiredDetectors::* kind) {
  Value counts;
  for (const TrialView& trial : trials) {
    for (const std::string& id : trial.outcome->detectors.*kind) count(counts, id);
  }
  const auto top = std::ranges::max_element(counts.entries(), {},
                                            [](const Value::Entry& entry) { return entry.value.integer(); });
  return top == counts.entries().end() ? Value() : Value(top->key);
}

void add_step_times(const Trials& trials, int steps, Value& cell) {
  std::vector<double> samples;
  std::vector<double> walls;
  // A trial that died before its first step has no step time; its wall time must not be pooled with real
  // ones.
  const bool per_step =
      std::ranges::any_of(trials, [](const TrialView& trial) { return !trial.step_times_ms.empty(); });
  for (const TrialView& trial : trials) {
    if (!trial.started()) continue;
    walls.push_back(trial.seconds());
    extend(samples, trial.step_times_ms);
    if (!per_step) samples.push_back(trial.seconds() * 1000 / steps);
  }
  const stats::Summary summary = samples.empty() ? stats::Summary{} : stats::summarize(samples);
  const double to_population = samples.empty() ? 0 : std::sqrt(1 - 1 / static_cast<double>(samples.size()));
  for (const auto& [name, value] : {std::pair{"mean", summary.mean},
                                    {"std", summary.deviation.value_or(0) * to_population},
                                    {"min", summary.min},
                                    {"max", summary.max},
                                    {"p50", summary.median},
                                    {"p90", summary.p90},
                                    {"p99", summary.p99}}) {
    cell.set(fmt::format("{}_step_time_ms", name), value);
  }
  cell.set("mean_wall_clock_sec", stats::moments(walls).mean);
  cell.set("step_time_source", samples.empty() ? "missing" : per_step ? "per_step" : "wall_clock_total");
  cell.set("step_times_ms", samples);
}

void add_iterations(const Trials& trials, Value& cell) {
  std::vector<std::int64_t> done;
  std::vector<std::int64_t> planned;
  for (const TrialView& trial : trials) {
    if (!trial.report) continue;
    done.push_back(trial.report->iterations_done);
    planned.push_back(trial.report->iterations_planned);
  }
  for (const char* key : {"executed_iter_min", "executed_iter_max", "configured_iters"})
    cell.set(key, nullptr);
  cell.set("iters_display", done.empty() ? "—" : "?/?");
  if (done.empty()) return;
  const auto [least, most] = std::ranges::minmax(done);
  cell.set("executed_iter_min", least).set("executed_iter_max", most);
  if (std::ranges::min(planned) != std::ranges::max(planned)) return;
  const std::string executed = done.size() < trials.size() ? "—"
                               : least == most             ? std::to_string(most)
                                                           : fmt::format("{}..{}", least, most);
  cell.set("configured_iters", planned[0]).set("iters_display", fmt::format("{}/{}", executed, planned[0]));
}

void add_counts(const Trials& trials, Value& cell) {
  Value statuses = Value::map();
  Value outcomes = Value::map();
  Value hints;
  for (const TrialView& trial : trials) {
    count(statuses, trial.exit_status());
    count(outcomes, trial.progress());
    const Outcome& outcome = *trial.outcome;
    if (!outcome.findings.empty() && outcome.status != TrialStatus::kPassed) {
      count(hints, headline(outcome.findings.front()));
    } else if (outcome.cause != Cause::kNone && outcome.cause != Cause::kUnknown) {
      count(hints, std::string(name_of(outcome.cause)));
    }
  }
  const Value pairs =
      mapped(hints.entries(), [](const Value::Entry& hint) { return Value::List{hint.key, hint.value}; });
  cell.set("exit_status_counts", statuses).set("outcome_counts", outcomes).set("failure_hints", pairs);
}

Value metrics_summary(const Trials& trials) {
  std::map<std::string, std::vector<double>> series;
  for (const TrialView& trial : trials) {
    for (const auto& [name, value] : trial.metrics.entries()) {
      if (value.is_number()) series[name].push_back(value.number());
    }
  }
  Value summaries = Value::map();
  for (const auto& [name, values] : series) {
    const stats::Summary summary = stats::summarize(values);
    summaries.set(
        name,
        Value::map(
            {{"mean", summary.mean}, {"min", summary.min}, {"max", summary.max}, {"n", summary.count}}));
  }
  return summaries;
}

Value stop_note(const Recipe& recipe, const Trials& trials) {
  if (!recipe.stop_after) return {};
  const TrialStatus event = recipe.stop_after->status;
  return fmt::format(
      "{}: {} {} event(s) in {} trial(s)",
      std::ssize(trials) >= recipe.trials ? "cap reached" : "stopped early",
      std::ranges::count_if(trials, [&](const TrialView& trial) { return trial.outcome->status == event; }),
      kVerdictNames[event], trials.size());
}

std::optional<double> time_ratio(const Value& cell, const Value& baseline, const engine::CaseResult& result) {
  if (cell["step_time_source"] == "per_step" && baseline["step_time_source"] == "per_step" &&
      baseline["mean_step_time_ms"].number() > 0) {
    return cell["mean_step_time_ms"].number() / baseline["mean_step_time_ms"].number();
  }
  return result.time ? std::optional(result.time->ratio.value) : std::nullopt;
}

/// aorta's tags, except that "-" takes proof, and that two more say what aorta hides.
std::string confound_tag(const Value& cell, const Value& baseline, std::optional<double> ratio,
                         double threshold, engine::Verdict verdict) {
  if (!baseline["error"].is_null()) return "n/a";
  if (verdict == engine::Verdict::kWorse) return "worse";
  if (ratio > threshold) return fmt::format("speed (+{:.0f}%)", (*ratio - 1) * 100);
  if (cell["failure_rate"].number() >= baseline["failure_rate"].number()) return "no effect";
  if (verdict != engine::Verdict::kBetter) return "unproven";
  return ratio ? "-" : "n/a";
}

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
  const std::vector<std::string> mitigations = texts_of(cell["mitigations"]);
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
  const auto line = [](const char* label, const std::string& value) {
    return fmt::format("**{}**: {}  \n", label, markdown_text(value));
  };
  return line("Ticket", matrix["ticket"].is_null() ? "(none)" : matrix["ticket"].text()) +
         line("Workload", matrix["workload"].text()) + line("Recipe", recipe) +
         line("Trials per cell",
              (matrix["stop_after"].is_null() ? "" : "up to ") + matrix["trials_per_cell"].text()) +
         line("Steps per trial", matrix["steps_per_trial"].text()) +
         line("Run timestamp", matrix["run_timestamp"].text()) +
         line("Baseline cell", matrix["baseline_cell"].text());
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

Value cell_value(const Cell& cell, const Recipe& recipe, const Trials& trials,
                 const engine::CaseResult& result, const Value* baseline) {
  constexpr double kUnreliable = 0.1;
  const bool errored = !trials.empty() && std::ranges::all_of(trials, [](const TrialView& trial) {
    return trial.outcome->hosts.empty();
  });
  const Trials none;
  const Trials& ran = errored ? none : trials;
  const int errors = errored ? 0 : result.errors;
  const double error_rate = stats::Count{errors, static_cast<int>(ran.size())}.rate();

  Value value = Value::map({{"name", cell.name},
                            {"mitigations", mapped(cell.mitigations, &Mitigation::name)},
                            {"environment", cell.environment_name},
                            {"extra_env", without_secrets(to_value(cell.extra_env))},
                            {"resolved_env_vars", without_secrets(to_value(cell_variables(cell)))},
                            {"trials", ran.size()},
                            {"passed_count", result.passed},
                            {"failed_count", result.failed}});
  add_step_times(ran, cell.steps, value);
  add_counts(ran, value);
  value.set("error", errored ? Value("RunError: " + trials.front().outcome->evidence) : Value());
  add_iterations(ran, value);
  value.set("workload_config", without_secrets(cell.config));
  value.set("top_failure_detector_id",
            recipe.is_probe ? commonest_detector(ran, &FiredDetectors::failures) : Value());
  value.set("top_warn_detector_id", commonest_detector(ran, &FiredDetectors::warnings));
  value.set("stop_after_note", stop_note(recipe, trials));
  value.set("error_count", errors);
  value.set("failure_rate", stats::Count{result.failed, result.passed + result.failed}.rate());
  value.set("error_rate", error_rate).set("unreliable", error_rate >= kUnreliable);

  const bool any_started = std::ranges::any_of(ran, &TrialView::started);
  const auto ratio = baseline != nullptr && any_started ? time_ratio(value, *baseline, result) : std::nullopt;
  value.set("confound", errored               ? "error"
                        : !any_started        ? "did_not_run"
                        : baseline == nullptr ? "(baseline)"
                                              : confound_tag(value, *baseline, ratio, recipe.threshold,
                                                             result.judgement.verdict));
  value.set("step_time_ratio", ratio).set("resolved_environment", environment_value(cell));
  value.set("metrics_summary", metrics_summary(ran));
  return value.set("verdict", name_of(result.judgement.verdict))
      .set("trials_needed", result.judgement.trials_needed);
}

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
