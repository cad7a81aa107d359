#include "report/compare/views.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/table.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "report/compare/wording.h"

namespace paceline::report {
namespace {

constexpr int kFormat = 1;
constexpr std::size_t kMostQuietRows = 60;
constexpr std::size_t kMostLines = 30;

std::string verdict_cell(const Change& change) {
  if (change.better != Direction::kUnknown) return std::string(name_of(change.verdict));
  return change.difference.shift != 0 ? "changed; direction unknown" : "direction unknown";
}

std::string changes_text(const Comparison& comparison) {
  Table table({"Case", "Metric", ">A", ">B", ">Trials", "Change (interval)", "Verdict"});
  const bool shows_all = comparison.changes.size() <= kMostQuietRows;
  std::size_t shown = 0;
  for (const Change& change : comparison.changes) {
    if (!shows_all && change.difference.shift == 0) continue;
    const auto format = change.is_failure_rate ? format_percent : measure_text;
    table.add_row({change.case_name, change.metric, format(change.difference.before),
                   format(change.difference.after),
                   fmt::format("{}, {}", change.trials_before, change.trials_after),
                   change.is_failure_rate ? "" : change_text(change.difference), verdict_cell(change)});
    ++shown;
  }
  std::string text = shown > 0 ? table.to_text() : "";
  if (shown < comparison.changes.size()) {
    text += fmt::format("{} of {} comparisons show no clear change of over {}; --json lists them all.\n",
                        comparison.changes.size() - shown, comparison.changes.size(),
                        threshold_text(comparison.threshold));
  }
  return text;
}

/// Long values are shown from just before the place where they part.
std::vector<std::string> cells_of(const EnvironmentChange& change, const std::string& cases) {
  constexpr std::size_t kWidth = 48;
  constexpr std::size_t kLead = 16;
  const auto same = static_cast<std::size_t>(std::ranges::mismatch(change.before, change.after).in1 -
                                             change.before.begin());
  const bool is_long = std::max(change.before.size(), change.after.size()) > kWidth && same > 2 * kLead;
  const auto cell = [&](const std::string& value) {
    if (value.empty()) return std::string("(none)");
    return shortened(valid_utf8(is_long ? "..." + value.substr(same - kLead) : value), kWidth);
  };
  return {change.name, cell(change.before), cell(change.after), cases};
}

std::string differences_text(const Comparison& comparison) {
  std::vector<std::vector<std::string>> rows;
  rows.reserve(comparison.environment.size() + comparison.settings.size());
  for (const EnvironmentChange& change : comparison.environment) rows.push_back(cells_of(change, ""));
  for (const auto& [change, cases] : comparison.settings) rows.push_back(cells_of(change, some_names(cases)));
  if (rows.empty()) return "";
  Table table({"What changed", "A", "B", "Cases"});
  for (std::size_t i = 0; i < std::min(rows.size(), kMostLines); ++i) table.add_row(rows[i]);
  table.drop_empty_columns();
  return "\n" + table.to_text() +
         (rows.size() > kMostLines ? fmt::format("and {} more; see --json\n", rows.size() - kMostLines) : "");
}

Value change_value(const Change& change) {
  const stats::Difference& difference = change.difference;
  const auto& interval = difference.interval;
  return Value::map({{"case", change.case_name},
                     {"metric", change.metric},
                     {"ratio", difference.ratio},
                     {"low", interval ? Value(interval->low) : Value()},
                     {"high", interval ? Value(interval->high) : Value()},
                     {"verdict", name_of(change.verdict)},
                     {"confidence", difference.confidence},
                     {"better", name_of(change.better)},
                     {"changed", difference.shift != 0},
                     {"a", difference.before},
                     {"b", difference.after},
                     {"trials_a", change.trials_before},
                     {"trials_b", change.trials_after}});
}

Value difference_value(const EnvironmentChange& change) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Value() : Value(text); };
  return Value::map({{"name", change.name}, {"a", or_null(change.before)}, {"b", or_null(change.after)}});
}

TestCase test_of(const Change& change) {
  TestCase test{.group = change.case_name, .name = change.metric, .details = describe(change)};
  if (change.verdict == ChangeVerdict::kRegression) {
    test.status = TestCase::Status::kFailure;
    test.kind = name_of(change.verdict);
    test.message = test.details;
  } else if (change.better == Direction::kUnknown) {
    test.status = TestCase::Status::kSkipped;
    test.message = "it is unknown whether more or less is better";
  } else if (!change.is_failure_rate && !change.difference.confidence) {
    test.status = TestCase::Status::kSkipped;
    test.message = "one trial a side cannot tell a change from noise";
  }
  return test;
}

}  // namespace

std::string terminal_view(const Comparison& comparison) {
  std::string text = fmt::format("A: {}\nB: {}\n\n{}{}", printable(some_names(comparison.before)),
                                 printable(some_names(comparison.after)), changes_text(comparison),
                                 differences_text(comparison));
  if (!comparison.caveats.empty() || !comparison.notes.empty()) text += "\n";
  for (std::size_t i = 0; i < std::min(comparison.caveats.size(), kMostLines); ++i)
    text += "Note: " + printable(comparison.caveats[i].text) + "\n";
  if (comparison.caveats.size() > kMostLines)
    text += fmt::format("Note: --json lists {} more of these.\n", comparison.caveats.size() - kMostLines);
  for (const std::string& note : comparison.notes) text += "Note: " + printable(note) + "\n";
  return text + "\n" + printable(comparison.answer) + "\n";
}

Value to_value(const Comparison& comparison) {
  Value changes = Value::list();
  for (const Change& change : comparison.changes) changes.push(change_value(change));
  Value caveats = Value::list();
  for (const Caveat& caveat : comparison.caveats)
    caveats.push(Value::map({{"kind", caveat.kind}, {"case", caveat.case_name}, {"text", caveat.text}}));
  Value environment = Value::list();
  for (const EnvironmentChange& change : comparison.environment) environment.push(difference_value(change));
  Value settings = Value::list();
  for (const auto& [change, cases] : comparison.settings)
    settings.push(difference_value(change).set("cases", cases));
  return Value::map({{"format", kFormat},
                     {"a", comparison.before},
                     {"b", comparison.after},
                     {"threshold", comparison.threshold},
                     {"answer", comparison.answer},
                     {"changes", std::move(changes)},
                     {"caveats", std::move(caveats)},
                     {"environment", std::move(environment)},
                     {"settings", std::move(settings)},
                     {"notes", comparison.notes}});
}

TestSuite test_suite(const Comparison& comparison) {
  TestSuite suite{.name = "compare", .summary = comparison.answer};
  for (const Change& change : comparison.changes) suite.tests.push_back(test_of(change));
  for (const Caveat& caveat : comparison.caveats) {
    suite.tests.push_back(
        {.group = caveat.case_name,
         .name = caveat.kind,
         .status = caveat.kind == "not-run" ? TestCase::Status::kError : TestCase::Status::kSkipped,
         .kind = caveat.kind,
         .message = caveat.text});
  }
  return suite;
}

}  // namespace paceline::report
