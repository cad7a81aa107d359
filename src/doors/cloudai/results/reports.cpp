#include "doors/cloudai/results/reports.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/documents/byte_source.h"
#include "base/documents/toml.h"
#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "doors/cloudai/results/reward.h"
#include "doors/cloudai/workload.h"
#include "doors/cloudai/workloads/templates.h"
#include "report/bundle/bundle.h"
#include "report/html/pages.h"

namespace paceline::cloudai {
namespace {

fs::path sweep_folder(const CasePlan& each) { return each.runs.front().out.parent_path(); }

void write_best_config(const CasePlan& each, const ScenarioResults& results) {
  const TestRun* best = results.best(each);
  if (best == nullptr) return;
  write_file_atomically(
      sweep_folder(each) / (each.of->id + ".toml"),
      fmt::format("# Step {} of the sweep. In a scenario, give it num_nodes = {}.\n{}", best->step,
                  best->nodes, to_toml(best->as_run.is_null() ? best->test : best->as_run)));
}

std::string tie_text(const CasePlan& each, const TestRun* best, const ScenarioResults& results) {
  if (const auto& ties = results.of(*best).ties)
    return ties->empty() ? "" : " These runs cannot tell it from step " + range_list(*ties) + ".";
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

namespace html = report::html;

Value table_of(const Sheet& sheet) {
  return html::table(sheet.headings, {sheet.rows.begin(), sheet.rows.end()});
}

/// Starts a page about some logs, with charts if their format has any.
html::Page page_for(const std::vector<html::JobInput>& logs, const fs::path& file, const std::string& title) {
  html::Page page;
  try {
    page = html::jobs_page(logs, {}, file);
  } catch (const InputError& error) {
    page.notes.emplace_back(error.what());
  }
  page.title = title;
  return page;
}

std::string group_of(const ScenarioPlan& plan, const TestRun& run) {
  const Workload& workload = run.workload();
  const Value& own = plan.scenario->reports[workload.comparison]["group_by"];
  const Value& given = own.is_null() ? plan.system->keys["reports"][workload.comparison]["group_by"] : own;
  std::vector<std::string> parts;
  for (const std::string& key : texts_of(given.is_null() ? workload.data["compared_by"] : given)) {
    const Value& table = key.starts_with("extra_env_vars.") ? run.test : run.arguments();
    parts.push_back(key + "=" + python_text(value_at(table, key)));
  }
  return join(parts, " ");
}

/// CloudAI's HTML files keep their names, and take Paceline's form. A run with no figures gets no page.
void write_run_page(const TestRun& run, const RunResult& result) {
  const Workload& workload = run.workload();
  if (workload.page.empty() || result.reading.figures.rows.empty()) return;
  html::Page page = page_for({{run.of->id, run.out / workload.log}}, run.out / workload.page, run.of->id);
  page.add("As printed", {table_of(result.reading.figures)});
  html::write_page(std::move(page), run.out / workload.page);
}

void write_comparison_page(const ScenarioPlan& plan, const ScenarioResults& results,
                           const Workload& workload) {
  std::vector<html::JobInput> logs;
  std::map<std::string, Value::List> groups;
  for (const CasePlan& each : plan.cases) {
    for (const TestRun* run : results.ended(each)) {
      const RunResult& result = results.of(*run);
      if (&run->workload() != &workload || result.reading.figures.rows.empty()) continue;
      const std::string name = run->out.lexically_relative(plan.root);
      logs.push_back({name, run->out / workload.log});
      Value::List& blocks = groups[group_of(plan, *run)];
      blocks.push_back(html::paragraph(name + ": " + name_of(result.status) +
                                       (run->step > 0 ? " " + python_literal(run->action) : "")));
      blocks.push_back(table_of(result.reading.figures));
    }
  }
  if (logs.empty()) return;
  const fs::path file = plan.root / (workload.comparison + ".html");
  html::Page page = page_for(logs, file, plan.scenario->name + ": " + workload.name);
  for (auto& [name, blocks] : groups) page.add(name.empty() ? "Runs" : name, std::move(blocks));
  html::write_page(std::move(page), file);
}

void write_status_page(const ScenarioPlan& plan, const ScenarioResults& results) {
  html::Page page{.title = plan.scenario->name, .facts = {plan.system->text("name")}};
  page.answer = results.any_failed() ? "Some runs failed." : "No run failed.";
  page.tone = results.any_failed() ? html::Tone::kBad : html::Tone::kGood;
  page.add("Cases", {table_of(status_sheet(plan, results))});
  for (const CasePlan& each : plan.cases) {
    const Value& test = each.of->test.definition;
    Value::List blocks = {html::paragraph(test["name"].text() + ": " + test["description"].text())};
    if (each.is_swept()) blocks.push_back(html::paragraph(best_text(each, results)));
    for (const TestRun* run : each.is_swept() ? std::vector<const TestRun*>{} : results.ended(each)) {
      blocks.push_back(table_of(results.of(*run).reading.figures));
      blocks.push_back(
          html::caption("Results are in " + run->out.lexically_relative(plan.root).string() + "."));
    }
    page.add(each.of->id, std::move(blocks));
  }
  html::write_page(std::move(page), plan.root / (plan.scenario->name + ".html"));
}

void write_sweep_page(const ScenarioPlan& plan, const ScenarioResults& results) {
  html::Page page{.title = plan.scenario->name + ": sweeps"};
  for (const CasePlan& each : plan.cases) {
    if (!each.is_swept()) continue;
    const Objective objective = objective_of(each.runs.front());
    std::vector<std::string> headings = {"Step"};
    for (const SweptKey& axis : each.axes) headings.push_back(axis.name);
    for (const WorkloadMetric& metric : objective.metrics) headings.push_back(metric.name);
    headings.insert(headings.end(), {"Reward", "Status", "Details"});
    const TestRun* best = results.best(each);
    Value::List rows;
    for (const TestRun* run : results.ended(each)) {
      const RunResult& result = results.of(*run);
      const Value step = html::count_cell(run->step);
      Value& cells = rows.emplace_back(
          Value::List{run == best ? html::tagged_cell(step, "best", html::Tone::kGood) : step});
      for (const SweptKey& axis : each.axes) cells.push(python_text(run->action[axis.name]));
      for (std::size_t i = 0; i < objective.metrics.size(); ++i)
        cells.push(html::number_cell(i < result.observed.size() ? result.observed[i] : std::nullopt));
      cells.push(html::number_cell(result.reward)).push(name_of(result.status)).push(result.details);
    }
    const std::string counts =
        count_of(std::ssize(rows), "point") + " of " + std::to_string(each.runs.size()) +
        " ran; the workload's constraints ruled out " + std::to_string(each.rejected) + " more.";
    page.answer += (page.answer.empty() ? "" : " ") + best_text(each, results);
    page.add(each.of->id, {html::table(headings, std::move(rows)), html::caption(counts)});
  }
  html::write_page(std::move(page), plan.root / (plan.scenario->name + "-dse-report.html"));
}

/// A bundle is in GNU's tar format and gives its files no time. CloudAI's archive starts with its folder.
bool is_bundle(const fs::path& path) {
  constexpr std::size_t kTimeAt = 136;
  constexpr std::size_t kMagicAt = 257;
  std::string header;
  try {
    header = ByteSource(path).read_start(512);
    header.resize(512);
  } catch (const InputError&) {
    return false;
  }
  return header.substr(kTimeAt).starts_with("00000000000") && header.substr(kMagicAt).starts_with("ustar ");
}

}  // namespace

void write_archive(const ScenarioPlan& plan) {
  const std::string path = plan.root.string() + ".tgz";
  const ScratchFolder scratch(plan.root.parent_path() / ".paceline-archive-");
  const fs::path fresh = scratch.path() / "new.tgz";
  report::write_bundle({.folder = plan.root, .ticket = plan.scenario->name, .output = fresh});
  if (fs::exists(path) && !is_bundle(path)) {
    std::string kept = path + ".orig";
    for (int number = 2; fs::exists(kept); ++number) kept = path + ".orig-" + std::to_string(number);
    fs::rename(path, kept);
  }
  fs::rename(fresh, path);
}

bool is_enabled(const ScenarioPlan& plan, const std::string& report) {
  const Value& own = plan.scenario->reports[report];
  const Value& settings = own.is_null() ? plan.system->keys["reports"][report] : own;
  return settings.is_null() || settings["enable"].boolean();
}

void write_trajectory(const CasePlan& each, const ScenarioResults& results, bool is_dry) {
  const std::vector<const TestRun*> runs =
      is_dry ? mapped(each.runs, [](const TestRun& run) { return &run; }) : results.ended(each);
  if (runs.empty()) return;
  const Objective objective = objective_of(each.runs.front());
  // Scripts take the row with the highest reward, which must never be one that failed.
  const auto beats_failure = [&](const TestRun* run) {
    return results.of(*run).reward.value_or(HUGE_VAL) > objective.failure;
  };
  const double no_reward = std::ranges::all_of(runs, beats_failure) ? objective.failure : -HUGE_VAL;
  std::multimap<int, int> repeats;
  for (const auto& [step, first] : each.repeats) repeats.emplace(first, step);
  std::vector<std::pair<int, std::string>> rows;
  for (const TestRun* run : runs) {
    const RunResult& result = results.of(*run);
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

std::vector<std::string> write_reports(const ScenarioPlan& plan, const ScenarioResults& results) {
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

Sheet status_sheet(const ScenarioPlan& plan, const ScenarioResults& results) {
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
      result.visits > 1 && result.ties ? fmt::format(" over {} runs", result.visits) : "");
  if (!result.cut_short.empty()) text += " It was " + result.cut_short + ".";
  text += tie_text(each, best, results);
  if (result.visits > 1 || tried == 1) return text;
  const Value& reruns = best->test["agent_config"]["reruns"];
  const bool spent_budget = best->test["agent"].text() != "grid_search" && reruns != 0;
  return text + " It ran once, so it may have been lucky; agent_config.reruns runs the leaders again" +
         (spent_budget ? ", within agent_steps." : ".");
}

}  // namespace paceline::cloudai
