#include <fmt/core.h>

#include <cmath>

#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"
#include "engine/run_folder.h"
#include "engine/search/scores.h"
#include "engine/verdicts/notes.h"
#include "engine/verdicts/pasteable.h"
#include "launch/make_job.h"
#include "report/bisect_views.h"
#include "report/bundle/redactor.h"
#include "report/environment.h"
#include "report/fleet_views.h"
#include "report/html/chart.h"
#include "report/html/sections.h"
#include "report/views.h"

namespace paceline::report::html {
namespace {

using engine::CaseResult;
using engine::Effect;
using engine::Result;

constexpr std::size_t kMostDots = 2000;
constexpr std::size_t kMostEffectsDrawn = 6;
constexpr std::size_t kMostLevels = 200;
constexpr std::size_t kLongestLabel = 100;

Value progress_chart(const Result& result, const std::string& y_label) {
  const auto& steps = result.search()->progress;
  const double sign = engine::sign_of(*result.goal);
  const std::size_t stride = steps.size() / kMostDots + 1;
  Line first{"first trial of a point", {}, Line::Style::kDots};
  Line best{"best first score, of points that never failed", {}, Line::Style::kStairs};
  Line again{"re-run", {}, Line::Style::kRings};
  Line failed{"no score", {}, Line::Style::kCrosses};
  for (std::size_t at = 0; at < steps.size(); ++at) {
    const engine::CaseResult& each = result.cases[steps[at].case_index];
    const Point point{.x = static_cast<double>(at + 1),
                      .y = steps[at].score.value_or(NAN),
                      .label = shortened(valid_utf8(each.name), kLongestLabel)};
    const bool leads = steps[at].score && !steps[at].is_rerun && each.failed == 0 &&
                       (best.points.empty() || sign * point.y > sign * best.points.back().y);
    if (leads && best.points.size() == kMostDots) best.points.pop_back();
    if (leads) best.points.push_back(point);
    if (at % stride == 0)
      (!steps[at].score ? failed : steps[at].is_rerun ? again : first).points.push_back(point);
  }
  if (!best.points.empty()) {
    best.points.push_back(best.points.back());
    best.points.back().x = static_cast<double>(steps.size());
  }
  return to_value(
      Chart{.title = result.goal->metric + (sign > 0 ? ", higher is better" : ", lower is better"),
            .x_label = stride == 1 ? "trial" : fmt::format("trial (one in {} is drawn)", stride),
            .y_label = y_label,
            .lines = {first, best, again, failed}});
}

Value effect_chart(const Effect& effect, const std::string& y_label) {
  Chart chart{.title = effect.parameter, .y_label = y_label, .axis = Chart::Axis::kNames, .small = true};
  Line best{.style = Line::Style::kDots};
  Line failed{.style = Line::Style::kCrosses};
  const std::size_t stride = effect.levels.size() / kMostLevels + 1;
  for (std::size_t at = 0; at < effect.levels.size(); at += stride) {
    const Effect::Level& level = effect.levels[at];
    const std::string value = shortened(valid_utf8(level.value), kLongestLabel);
    (level.best ? best : failed)
        .points.push_back({.x = static_cast<double>(chart.names.size()),
                           .y = level.best.value_or(NAN),
                           .label = fmt::format("{}={}: {}, {} failed", effect.parameter, value,
                                                count_of(level.points, "point"), level.failed)});
    chart.names.push_back(value);
  }
  chart.lines = {best, failed};
  return to_value(std::move(chart));
}

Tone result_tone(const Result& result) {
  if (!result.finished || result.exit_status == kExitCouldNotRun) return Tone::kDoubt;
  if (result.exit_status != kExitGood) return Tone::kBad;
  const bool is_open = result.goal && result.cases.size() > 1 && result.compares_cases() && !result.best;
  return is_open || !engine::lasting_stragglers(result).empty() ? Tone::kDoubt : Tone::kGood;
}

/// The answer counts failures, and this says what they were.
std::string fault_text(const CaseResult& each, bool with_name) {
  if (has_culprit_of_failure(each)) {
    const auto& [finding, trials] = each.findings.front();
    const int ended = each.trials();
    std::string text = sentence_for(finding);
    if (ended == 1) return text;
    text.pop_back();
    return fmt::format("{}, in {} of {}{}.", text, trials.size(), count_of(ended, "trial"),
                       with_name ? " of " + each.name : "");
  }
  if (each.troubles.empty()) return "";
  const engine::Trouble& trouble = each.troubles.front();
  const std::string cause =
      trouble.cause == Cause::kUnknown ? "" : std::string(name_of(trouble.cause)) + ": ";
  return (with_name ? each.name + ": " : "") + cause + redacted(trouble.evidence);
}

/// With one case there is nothing to compare, and the news is its fault or its pace.
void open_with_case(Page& page, const Result& result) {
  const CaseResult& each = result.cases.front();
  std::map<std::string, double> medians;
  for (const auto& [name, estimate] : each.metrics) medians[name] = estimate.value;
  std::string news;
  if (has_culprit_of_failure(each)) {
    news = fault_text(each, false);
  } else if (!each.troubles.empty()) {
    page.opening = {paragraph(fault_text(each, false))};
  } else if (!result.goal) {
    news = pace_sentence(medians, result.logs);
  }
  if (!news.empty()) page.answer += " " + news;
  page.opening.push_back(chief_figures(medians, result.logs));
}

void add_nodes(Page& page, const RunSource& run) {
  constexpr std::size_t kMostRows = 300;
  constexpr std::size_t kMostVariants = 6;
  const RunEnvironment environment = read_environment(run.state, run.folder);
  if (environment.hosts.size() < 2) return;
  const std::string nodes = count_of(std::ssize(environment.hosts), "node");
  page.facts.push_back(nodes);
  Value::List rows;
  bool is_cut = false;
  for (const auto& [name, variants] : differences_between_nodes(environment)) {
    for (std::size_t at = 0; at < variants.size(); ++at) {
      if (at == kMostVariants || rows.size() == kMostRows) {
        is_cut = true;
        break;
      }
      const auto& [value, hosts] = variants[at];
      // NAME=value stays together, which is how a bundle recognises a variable that it must remove.
      const bool is_variable = name.starts_with('$');
      const std::string text = value.empty() ? "(absent)"
                               : is_variable ? name.substr(1) + "=" + value
                                             : value;
      const bool is_odd =
          2 * hosts.size() < environment.hosts.size() && hosts.size() < variants.front().hosts.size();
      rows.emplace_back(Value::List{name, is_odd ? tagged_cell(text, "odd", Tone::kDoubt) : text,
                                    count_cell(std::ssize(hosts)), some_names(hosts)});
    }
  }
  const std::string reading =
      rows.empty() ? "The " + nodes + " agree in system, GPUs, drivers, network cards and tuning variables."
      : is_cut     ? "The nodes' records, `node-*.json` in each trial's folder, have the rest."
                   : "";
  page.add("What differed between nodes",
           {table({"What", "Value", "Nodes", "Which"}, std::move(rows)), caption(reading)});
}

std::vector<std::string> reproduction(const RunSource& run) {
  const fs::path experiment = fs::absolute(run.folder / engine::kExperimentFile).lexically_normal();
  std::vector<std::string> lines;
  fs::path shown = experiment;
  if (!run.directory.empty()) {
    lines.push_back("cd " + engine::pasteable_word(run.directory.string()));
    const fs::path below = experiment.lexically_relative(run.directory);
    if (!below.empty() && *below.begin() != ".." && !below.string().starts_with('-')) shown = below;
  }
  lines.push_back("paceline run " + engine::pasteable_word(shown.string()));
  const Case& baseline = run.state.case_at(run.result.lead_case());
  if (!baseline.job.workload.empty()) return lines;
  std::vector<Text> command = baseline.job.command;
  for (Text& word : command) word.text = launch::with_params(word.text, baseline.job.params);
  std::string typed;
  for (const auto& [name, value] : baseline.job.env) typed += name + "=" + typed_form(value) + " ";
  typed += typed_form(command);
  // As comments, so that pasting the block runs it once.
  lines.push_back(run.result.cases.size() == 1 ? "# which runs:"
                                               : "# in which " + printable(baseline.name) + " runs:");
  for (const std::string_view line : split(typed, '\n')) lines.push_back("#   " + printable(line));
  return lines;
}

void add_search(Page& page, const Result& result) {
  if (!result.search() || !result.goal) return;
  const std::string y_label = axis_label(result.goal->metric, unit_of(result.goal->metric, result.logs));
  page.add("Search", {progress_chart(result, y_label)});

  const std::vector<Effect>& effects = result.search()->effects;
  if (effects.empty()) return;
  Value::List rows;
  Value::List blocks;
  for (const Effect& effect : effects) {
    rows.emplace_back(
        Value::List{effect.parameter, share_cell(effect.share), count_cell(std::ssize(effect.levels))});
    if (blocks.size() < kMostEffectsDrawn) blocks.push_back(effect_chart(effect, y_label));
  }
  blocks.push_back(
      caption("A dot is the best score with that value, and a cross means that no point with it scored."));
  blocks.push_back(table({"Parameter", "Share of the spread in scores", "Values tried"}, std::move(rows)));
  page.add("Parameters", std::move(blocks));
}

}  // namespace

Page run_page(const RunSource& run) {
  const Result& result = run.result;
  const std::vector<std::size_t> cases =
      result.bisect() ? telling_bisect_cases(result) : cases_to_show(result);
  Page page{
      .title = result.name, .answer = result.answer, .tone = result_tone(result), .caveats = result.notes};
  if (result.cases.size() > 1)
    page.facts = {count_of(std::ssize(result.cases), result.search() ? "point" : "case")};
  page.facts.push_back(count_of(static_cast<std::int64_t>(result.trials), "trial"));
  page.facts.push_back(fmt::format("seed {}", result.seed));
  // A sweep that has only just begun.
  if (result.cases.empty()) return page;
  if (result.cases.size() == 1 && !result.fleet()) {
    open_with_case(page, result);
  } else if (result.baseline()) {
    page.opening = {paragraph(fault_text(result.cases[result.lead_case()], true))};
  }
  page.opening.insert(page.opening.end(), {paragraph(result.next), commands(result.commands)});
  page.reproduction = reproduction(run);

  add_search(page, result);
  if (result.fleet()) {
    add_fleet_sections(page, result);
  } else if (result.bisect()) {
    add_bisect_sections(page, result);
  } else {
    add_cases(page, result, cases);
  }
  add_evidence(page, run, cases);
  add_trial_trace(page, run, cases);
  add_trial_logs(page, run, cases);
  add_nodes(page, run);
  add_metrics(page, result, cases);
  return page;
}

}  // namespace paceline::report::html
