#include "report/bisect_views.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/lists.h"
#include "base/table.h"
#include "base/text.h"
#include "base/unicode.h"
#include "report/html/chart.h"
#include "report/views.h"

namespace paceline::report {
namespace {

using Tried = engine::BisectResult::Tried;
using BisectSide = engine::BisectResult::Side;

std::optional<double> median_score(const engine::Result& result, const Tried& tried) {
  const auto& metrics = result.cases[tried.index].metrics;
  if (!result.goal || !metrics.contains(result.goal->metric)) return std::nullopt;
  return metrics.at(result.goal->metric).value;
}

std::string failed_share(const engine::CaseResult& each) {
  return each.passed + each.failed == 0 ? "" : fmt::format("{}/{}", each.failed, each.passed + each.failed);
}

std::string goal_heading(const engine::Result& result) { return result.goal ? result.goal->metric : "Score"; }

/// Shows the `most` cases that are nearest to the change, and the ends.
Table tried_table(const engine::Result& result, std::size_t most) {
  const std::vector<Tried>& all = result.bisect()->tried;
  const auto change =
      std::ranges::find_if(all, [](const Tried& tried) { return tried.side != BisectSide::kGood; }) -
      all.begin();
  Table table({">#", "Case", ">Failed", ">Errors", ">" + goal_heading(result), "Verdict", "Subject"});
  bool is_cut = false;
  for (std::ptrdiff_t row = 0; row < std::ssize(all); ++row) {
    const bool is_shown = all.size() <= most || row == 0 || row + 1 == std::ssize(all) ||
                          static_cast<std::size_t>(std::abs(2 * (row - change) + 1)) < most;
    if (!std::exchange(is_cut, !is_shown) && !is_shown) table.add_row({"", "...", "", "", "", "", ""});
    if (!is_shown) continue;
    const Tried& tried = all[row];
    const engine::CaseResult& each = result.cases[tried.index];
    const auto score = median_score(result, tried);
    table.add_row({std::to_string(tried.index + 1), tried.label, failed_share(each),
                   each.errors > 0 ? std::to_string(each.errors) : "", score ? html::figure_text(*score) : "",
                   std::string(standing_of(tried)), shortened(tried.subject, 50)});
  }
  table.drop_empty_columns();
  return table;
}

Value tried_chart(const engine::Result& result) {
  using html::Line;
  Line others{.name = result.bisect()->range ? "good" : "tried", .style = Line::Style::kDots};
  Line bad{.name = "bad or a candidate", .style = Line::Style::kRings};
  Line skipped{.name = "skipped", .style = Line::Style::kCrosses};
  for (const Tried& tried : result.bisect()->tried) {
    const engine::CaseResult& each = result.cases[tried.index];
    const double rate = each.failure_rate ? 100 * each.failure_rate->value : NAN;
    const double value = result.goal ? median_score(result, tried).value_or(NAN) : rate;
    Line& line = std::isnan(value)                                                       ? skipped
                 : tried.side == BisectSide::kGood || tried.side == BisectSide::kUnknown ? others
                                                                                         : bad;
    line.points.push_back(
        {.x = static_cast<double>(tried.index + 1),
         .y = value,
         .label = shortened(valid_utf8(tried.label), 100) + ", " + count_of(each.trials(), "trial")});
  }
  return to_value(html::Chart{
      .title = result.goal ? result.goal->metric : "Trials that failed",
      .x_label = "place in the order",
      .y_label = result.goal
                     ? html::axis_label(result.goal->metric, unit_of(result.goal->metric, result.logs))
                     : "%",
      .lines = {others, bad, skipped}});
}

html::Tone tone_of_tried(const Tried& tried) {
  if (tried.is_skipped || tried.side == BisectSide::kCandidate) return html::Tone::kDoubt;
  return tried.side == BisectSide::kFirstBad ? html::Tone::kBad
         : tried.side == BisectSide::kGood   ? html::Tone::kGood
                                             : html::Tone::kPlain;
}

}  // namespace

std::vector<std::size_t> telling_bisect_cases(const engine::Result& result) {
  constexpr std::size_t kMost = 6;
  const engine::BisectResult& own = *result.bisect();
  std::vector<std::size_t> cases;
  const auto add = [&](std::size_t index) {
    if (cases.size() < kMost && result.cases[index].trials() > 0 && std::ranges::count(cases, index) == 0)
      cases.push_back(index);
  };
  if (own.range) {
    add(own.range->last);
    add(own.range->first - 1);
  }
  add(result.cases.size() - 1);
  add(0);
  for (const Tried& tried : own.tried) {
    if (tried.is_skipped) add(tried.index);
  }
  return cases;
}

std::string bisect_text(const engine::Result& result) {
  constexpr std::size_t kMostRows = 12;
  std::string text = tried_table(result, kMostRows).to_text();
  // One failure and one error are enough to show what bad means here, and why cases were skipped.
  for (const bool is_error : {false, true}) {
    for (const std::size_t index : telling_bisect_cases(result)) {
      const std::vector<Evidence> all = evidence_of(result.cases[index]);
      const auto found = std::ranges::find(all, is_error, &Evidence::is_error);
      if (found == all.end()) continue;
      text += fmt::format("\n{}\n  {}\n  see {} in the run's folder\n", printable(found->heading),
                          printable(found->text), printable(found->folder.string()));
      break;
    }
  }
  return text;
}

std::string bisect_markdown(const engine::Result& result) {
  return tried_table(result, result.cases.size()).to_markdown();
}

void add_bisect_sections(html::Page& page, const engine::Result& result) {
  Value::List rows = mapped(result.bisect()->tried, [&](const Tried& tried) -> Value {
    const engine::CaseResult& each = result.cases[tried.index];
    const std::string_view standing = standing_of(tried);
    return Value::List{html::count_cell(static_cast<std::int64_t>(tried.index) + 1),
                       tried.label,
                       standing.empty() ? "" : html::badge_cell(standing, tone_of_tried(tried)),
                       failed_share(each),
                       each.errors > 0 ? html::count_cell(each.errors) : "",
                       html::number_cell(median_score(result, tried)),
                       trouble_cell(each, result),
                       tried.subject};
  });
  page.add(
      "Cases tried",
      {tried_chart(result),
       html::table({"Place", "Case", "Verdict", "Failed", "Errors", goal_heading(result), "Cause", "Subject"},
                   std::move(rows)),
       html::caption("A verdict follows from the case's place and all trials together, so a bad case may "
                     "have passed its own few.")});
}

std::vector<TestCase> bisect_tests(const engine::Result& result) {
  using Status = TestCase::Status;
  return mapped(result.bisect()->tried, [&](const Tried& tried) {
    const engine::CaseResult& each = result.cases[tried.index];
    TestCase test{.name = each.name, .details = tried.subject, .seconds = tried.seconds};
    const auto& range = result.bisect()->range;
    if (range && tried.index >= range->last) {
      test.status = Status::kFailure;
      test.kind = tried.side == BisectSide::kFirstBad ? "first-bad" : "bad";
      test.message = result.answer;
    } else if (tried.is_skipped) {
      test.status = Status::kSkipped;
      test.message = each.troubles.empty() ? "it gave no score" : each.troubles.front().evidence;
    } else if (tried.side == BisectSide::kCandidate || (!range && result.exit_status != kExitGood)) {
      test.status = Status::kSkipped;
      test.message = "it is not known to be good or bad";
    }
    return test;
  });
}

}  // namespace paceline::report
