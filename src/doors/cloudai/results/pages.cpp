#include "doors/cloudai/results/pages.h"

#include "base/errors.h"
#include "base/text.h"
#include "doors/cloudai/results/reports.h"
#include "doors/cloudai/results/reward.h"
#include "doors/cloudai/shell.h"
#include "report/html/pages.h"

namespace paceline::cloudai {
namespace {

namespace html = report::html;

Value table_of(const Sheet& sheet) {
  Value::List rows;
  for (const auto& row : sheet.rows) {
    Value& cells = rows.emplace_back(Value::list());
    for (const std::string& text : row) cells.push(text);
  }
  return html::table(sheet.headings, std::move(rows));
}

/// With charts, where the logs are of a format that has some.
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

std::string group_of(const Plan& plan, const TestRun& run) {
  const Workload& workload = run.workload();
  const Value& own = plan.scenario->reports[workload.comparison]["group_by"];
  const Value& given = own.is_null() ? plan.system->keys["reports"][workload.comparison]["group_by"] : own;
  std::vector<std::string> parts;
  for (const std::string& key : given.is_null() ? workload.compared_by : texts_of(given)) {
    const Value* value = key.starts_with("extra_env_vars.") ? &run.test : &run.arguments();
    for (const std::string_view part : split(key, '.')) value = &(*value)[part];
    parts.push_back(key + "=" + python_text(*value));
  }
  return join(parts, " ");
}

}  // namespace

void write_run_page(const TestRun& run, const RunResult& result) {
  const Workload& workload = run.workload();
  if (workload.page.empty() || result.reading.figures.rows.empty()) return;
  html::Page page = page_for({{run.of->id, run.out / workload.log}}, run.out / workload.page, run.of->id);
  page.add("As printed", {table_of(result.reading.figures)});
  html::write_page(std::move(page), run.out / workload.page);
}

void write_comparison_page(const Plan& plan, const ScenarioResults& results, const Workload& workload) {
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

void write_status_page(const Plan& plan, const ScenarioResults& results) {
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

void write_sweep_page(const Plan& plan, const ScenarioResults& results) {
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

}  // namespace paceline::cloudai
