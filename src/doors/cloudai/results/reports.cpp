#include "doors/cloudai/results/reports.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/documents/toml.h"
#include "base/text.h"
#include "base/unicode.h"
#include "doors/cloudai/results/pages.h"
#include "doors/cloudai/results/reward.h"
#include "doors/cloudai/shell.h"
#include "doors/cloudai/workloads/output.h"

namespace paceline::cloudai {
namespace {

fs::path sweep_folder(const CasePlan& each) { return each.runs.front().out.parent_path(); }

void write_rows(const CasePlan& each, const std::vector<const TestRun*>& runs,
                const std::function<const RunResult&(const TestRun&)>& result_for) {
  const Objective objective = objective_of(each.runs.front());
  // Scripts take the row with the highest reward, which must never be one that failed.
  const auto beats_failure = [&](const TestRun* run) {
    return result_for(*run).reward.value_or(HUGE_VAL) > objective.failure;
  };
  const double no_reward = std::ranges::all_of(runs, beats_failure) ? objective.failure : -HUGE_VAL;
  std::multimap<int, int> repeats;
  for (const auto& [step, first] : each.repeats) repeats.emplace(first, step);
  std::vector<std::pair<int, std::string>> rows;
  for (const TestRun* run : runs) {
    const RunResult& result = result_for(*run);
    std::vector<double> observed(std::max<std::size_t>(objective.metrics.size(), 1), objective.failure);
    for (std::size_t i = 0; i < result.observed.size(); ++i)
      observed[i] = result.observed[i].value_or(objective.failure);
    const std::string cells =
        fmt::format("{},{},{}", csv_cell(python_literal(run->action)),
                    real_text(result.reward.value_or(no_reward)), csv_cell(python_literal(observed)));
    rows.emplace_back(run->step, cells);
    for (auto [repeat, end] = repeats.equal_range(run->step); repeat != end; ++repeat)
      rows.emplace_back(repeat->second, cells);
  }
  if (each.runs.front().test["agent"].text() == "grid_search") std::ranges::sort(rows);
  std::string text = "step,action,reward,observation\r\n";
  for (const auto& [step, cells] : rows) text += fmt::format("{},{}\r\n", step, cells);
  make_directories(sweep_folder(each));
  write_file_atomically(sweep_folder(each) / "trajectory.csv", text);
}

fs::path best_config_path(const CasePlan& each) { return sweep_folder(each) / (each.of->id + ".toml"); }

void write_best_config(const CasePlan& each, const ScenarioResults& results) {
  const TestRun* best = results.best(each);
  if (best != nullptr) {
    write_file_atomically(
        best_config_path(each),
        fmt::format("# Step {} of the sweep. In a scenario, give it num_nodes = {}.\n{}", best->step,
                    best->nodes, to_toml(best->as_run.is_null() ? best->test : best->as_run)));
  }
}

std::string tie_text(const CasePlan& each, const ScenarioResults& results) {
  if (const auto ties = results.ties(each))
    return ties->empty() ? "" : " These runs cannot tell it from step " + range_list(*ties) + ".";
  const TestRun* best = results.best(each);
  const double highest = *results.of(*best).reward;
  std::vector<int> close;
  for (const TestRun* run : results.ended(each)) {
    if (run != best && results.of(*run).reward >= highest - Goal{}.tolerance * std::abs(highest))
      close.push_back(run->step);
  }
  if (close.empty()) return "";
  return fmt::format(" Within {:g}% of it, and so perhaps a tie: step {}.", Goal{}.tolerance * 100,
                     range_list(close));
}

}  // namespace

bool is_enabled(const Plan& plan, const std::string& report) {
  const Value& own = plan.scenario->reports[report];
  const Value& settings = own.is_null() ? plan.system->keys["reports"][report] : own;
  return settings.is_null() || settings["enable"].boolean();
}

void write_trajectory(const CasePlan& each, const ScenarioResults& results) {
  const std::vector<const TestRun*> runs = results.ended(each);
  if (!runs.empty())
    write_rows(each, runs, [&](const TestRun& run) -> const RunResult& { return results.of(run); });
}

void write_empty_trajectory(const CasePlan& each) {
  std::vector<const TestRun*> runs;
  runs.reserve(each.runs.size());
  for (const TestRun& run : each.runs) runs.push_back(&run);
  const RunResult none;
  write_rows(each, runs, [&](const TestRun&) -> const RunResult& { return none; });
}

std::vector<std::string> write_reports(const Plan& plan, const ScenarioResults& results) {
  std::vector<std::string> problems;
  const auto attempt = [&](const std::string& report, const std::function<void()>& write) {
    try {
      if (report.empty() || is_enabled(plan, report)) write();
    } catch (const std::exception& error) {
      problems.emplace_back(error.what());
    }
  };
  for (const CasePlan& each : plan.cases) {
    for (const TestRun* run : results.ended(each)) {
      attempt("per_test", [&] {
        for (const auto& [name, text] : results.of(*run).reading.files)
          write_file_atomically(run->out / name, text);
        write_run_page(*run, results.of(*run));
      });
    }
    if (!each.is_swept()) continue;
    attempt("", [&] { write_trajectory(each, results); });
    attempt("dse", [&] { write_best_config(each, results); });
  }
  for (const Workload& workload : all_workloads()) {
    if (!workload.comparison.empty())
      attempt(workload.comparison, [&] { write_comparison_page(plan, results, workload); });
  }
  attempt("status", [&] { write_status_page(plan, results); });
  if (std::ranges::any_of(plan.cases, &CasePlan::is_swept))
    attempt("dse", [&] { write_sweep_page(plan, results); });
  return problems;
}

Sheet status_sheet(const Plan& plan, const ScenarioResults& results) {
  Sheet sheet{{"Case", "Status", "Details"}};
  for (const CasePlan& each : plan.cases) {
    const std::vector<const TestRun*> runs = results.ended(each);
    if (runs.empty()) sheet.rows.push_back({each.of->id, name_of(RunResult::Status::kNotRun), ""});
    for (const TestRun* run : runs) {
      const std::string which = each.is_swept()        ? fmt::format(" step={}", run->step)
                                : each.runs.size() > 1 ? fmt::format(" iter={}", run->iteration)
                                                       : "";
      sheet.rows.push_back({each.of->id + which, name_of(results.of(*run).status), results.of(*run).details});
    }
  }
  return sheet;
}

std::string size_text(const CasePlan& each) {
  std::string text =
      each.of->id + ": " + count_of(std::ssize(each.runs), each.is_swept() ? "point" : "iteration");
  if (each.rejected > 0) text += fmt::format(", and {} that constraints rule out", each.rejected);
  const Value& test = each.runs.front().test;
  if (each.is_swept() && test["agent"].text() != "grid_search")
    text += fmt::format("; the agent {} runs at most {} (agent_steps), re-runs included",
                        test["agent"].text(), count_of(test["agent_steps"].integer(), "job"));
  return text;
}

std::string best_text(const CasePlan& each, const ScenarioResults& results) {
  const TestRun* best = results.best(each);
  if (best == nullptr) return each.of->id + ": no point has a score, so none is best.";
  const Objective objective = objective_of(*best);
  const RunResult& result = results.of(*best);
  const std::size_t tried = results.ended(each).size();
  std::string text = fmt::format(
      "{}: the best {} is step {}, {}, with {} {:g}{}.", each.of->id,
      tried < each.runs.size() ? fmt::format("of {} tried, out of {},", tried, each.runs.size()) : "point",
      best->step, python_literal(best->action),
      objective.is_simple() ? objective.metrics[0].name : "the reward",
      objective.is_simple() ? *result.observed[0] : *result.reward,
      result.visits > 1 && results.ties(each) ? fmt::format(" over {} runs", result.visits) : "");
  if (!result.cut_short.empty()) text += " It was " + result.cut_short + ".";
  text += tie_text(each, results);
  if (result.visits > 1 || tried == 1) return text;
  const Value& reruns = best->test["agent_config"]["reruns"];
  const bool spent_budget = best->test["agent"].text() != "grid_search" && reruns != 0;
  return text + " It ran once, so it may have been lucky; agent_config.reruns runs the leaders again" +
         (spent_budget ? ", within agent_steps." : ".");
}

}  // namespace paceline::cloudai
