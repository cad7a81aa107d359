#include "report/fleet_views.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/lists.h"
#include "base/table.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "engine/hardware/rules.h"

namespace paceline::report {
namespace {

using engine::Condition;
using engine::FleetResult;
using engine::HostResult;
using engine::HostVerdict;
using engine::kHostVerdicts;
using engine::PairResult;

/// A Sheet is a table in a form that the terminal, Markdown and the page can all show.
struct Sheet {
  std::string title;
  std::vector<std::string> headings;
  std::vector<std::vector<std::string>> rows;
  std::string caption;

  Table table() const {
    Table made(headings);
    for (const auto& row : rows) made.add_row(row);
    if (!headings.front().empty()) made.drop_empty_columns();
    return made;
  }
};

/// Each view has room for so many healthy or untested hosts, and for a map of so many.
struct Room {
  std::size_t hosts = 0;
  std::size_t map = 0;
};

std::vector<std::string> measured_metrics(const FleetResult& fleet) {
  std::vector<std::string> metrics;
  for (const engine::MeasureResult& each : fleet.measures) {
    if (std::ranges::count(metrics, each.measure.goal.metric) == 0)
      metrics.push_back(each.measure.goal.metric);
  }
  return metrics;
}

Sheet condition_sheet(const std::string& title, const std::string& subject, const FleetResult& fleet) {
  Sheet sheet{title, {subject, "Verdict", ">Failed", ">Errors"}};
  for (const std::string& metric : measured_metrics(fleet)) sheet.headings.push_back(">" + metric);
  sheet.headings.emplace_back("Why");
  return sheet;
}

std::vector<std::string> condition_row(const std::string& name, const Condition& condition,
                                       const FleetResult& fleet) {
  const int judged = condition.passed + condition.failed;
  std::vector<std::string> row = {name, kHostVerdicts[condition.verdict],
                                  judged > 0 ? fmt::format("{}/{}", condition.failed, judged) : "",
                                  condition.errors > 0 ? std::to_string(condition.errors) : ""};
  for (const std::string& metric : measured_metrics(fleet))
    row.push_back(condition.metrics.contains(metric) ? format_number(condition.metrics.at(metric)) : "");
  row.push_back(condition.reason);
  return row;
}

std::vector<const HostResult*> worst_first(const FleetResult& fleet) {
  auto hosts = mapped(fleet.hosts, [](const HostResult& host) { return &host; });
  std::ranges::stable_sort(hosts, std::greater{}, &HostResult::verdict);
  return hosts;
}

Sheet host_sheet(const FleetResult& fleet, std::size_t room) {
  Sheet sheet = condition_sheet("Hosts", "Host", fleet);
  std::map<HostVerdict, std::size_t> seen;
  for (const HostResult* host : worst_first(fleet)) {
    if (++seen[host->verdict] <= room || host->verdict >= HostVerdict::kSuspect)
      sheet.rows.push_back(condition_row(host->name, *host, fleet));
  }
  for (const HostVerdict verdict : {HostVerdict::kHealthy, HostVerdict::kUntested}) {
    if (seen[verdict] > room)
      sheet.caption += fmt::format("{}{} more are {}.", sheet.caption.empty() ? "" : " ",
                                   seen[verdict] - room, kHostVerdicts[verdict]);
  }
  if (!sheet.caption.empty()) sheet.caption += " result.json lists them all.";
  const auto is_bystander = [](const HostResult& host) {
    return host.verdict == HostVerdict::kHealthy && host.failed > 0;
  };
  if (std::ranges::any_of(fleet.hosts, is_bystander))
    sheet.caption += std::string(sheet.caption.empty() ? "" : " ") +
                     "A host's failures include those that a partner or a link caused.";
  return sheet;
}

Sheet link_sheet(const FleetResult& fleet) {
  Sheet sheet = condition_sheet("Links", "Link", fleet);
  for (const PairResult* link : fleet.bad_links())
    sheet.rows.push_back(condition_row(fleet.ends_of(*link), *link, fleet));
  return sheet;
}

/// The map is of the pairs' first measure, unless a bad link's reason is another.
const engine::MeasureResult* mapped_measure(const FleetResult& fleet) {
  const engine::MeasureResult* first = nullptr;
  const auto links = fleet.bad_links();
  for (const engine::MeasureResult& each : fleet.measures) {
    if (!each.is_of_pairs) continue;
    if (!links.empty() && links[0]->reason.starts_with(each.measure.goal.metric + " ")) return &each;
    if (first == nullptr) first = &each;
  }
  return first;
}

/// All hosts that were tried in pairs. Where there is no room for them, the ends of the bad links.
std::vector<std::size_t> mapped_hosts(const FleetResult& fleet, std::size_t room) {
  std::set<std::size_t> hosts;
  for (const PairResult& pair : fleet.pairs) hosts.insert({pair.first, pair.second});
  if (hosts.size() > room) {
    hosts.clear();
    for (const PairResult* link : fleet.bad_links()) {
      if (hosts.size() + 2 <= room) hosts.insert({link->first, link->second});
    }
  }
  return {hosts.begin(), hosts.end()};
}

Sheet pair_sheet(const FleetResult& fleet, std::size_t room) {
  const std::vector<std::size_t> hosts = mapped_hosts(fleet, room);
  Sheet sheet{"Map of pairs", {""}};
  if (hosts.size() < 3) return sheet;
  for (const std::size_t host : hosts) {
    sheet.headings.push_back(">" + fleet.hosts[host].name);
    sheet.rows.emplace_back(hosts.size() + 1, ".").front() = fleet.hosts[host].name;
  }
  const engine::MeasureResult* shown = mapped_measure(fleet);
  const std::string metric = shown != nullptr ? shown->measure.goal.metric : "";
  for (const PairResult& pair : fleet.pairs) {
    const auto row = static_cast<std::size_t>(std::ranges::find(hosts, pair.first) - hosts.begin());
    const auto column = static_cast<std::size_t>(std::ranges::find(hosts, pair.second) - hosts.begin());
    if (std::max(row, column) == hosts.size()) continue;
    const int judged = pair.passed + pair.failed;
    std::string cell = pair.metrics.contains(metric) ? format_number(pair.metrics.at(metric))
                       : judged == 0                 ? "error"
                       : pair.failed > 0             ? fmt::format("{}/{}", pair.failed, judged)
                                                     : "ok";
    if (pair.verdict >= HostVerdict::kSuspect) cell.insert(0, "*");
    sheet.rows[row][column + 1] = sheet.rows[column][row + 1] = cell;
  }
  sheet.caption =
      (shown != nullptr ? fmt::format("Each pair's {}, typically {}", metric, format_number(shown->typical))
                        : "Each pair's failures") +
      ". A fraction counts failures, a dot was not tried, and a star marks a bad link.";
  return sheet;
}

/// What could not be read matters only beside a host that is to be drained.
Sheet hardware_sheet(const FleetResult& fleet, std::size_t room) {
  Sheet sheet{"Hardware", {"Host", "What its hardware showed", "What to do"}};
  std::size_t left_out = 0;
  for (const HostResult* host : worst_first(fleet)) {
    const bool is_bad = host->verdict >= HostVerdict::kSuspect;
    for (const HardwareNote& note : host->hardware) {
      if (!is_bad && !engine::needs_action(note)) continue;
      if (is_bad || sheet.rows.size() < room) {
        sheet.rows.push_back({host->name, note.text, engine::advice_on(note)});
      } else {
        ++left_out;
      }
    }
  }
  if (left_out > 0)
    sheet.caption = fmt::format("result.json has {} more, on hosts that are not blamed.", left_out);
  return sheet;
}

std::vector<Sheet> fleet_sheets(const engine::Result& result, Room room) {
  const FleetResult& fleet = *result.fleet();
  return those(std::vector{host_sheet(fleet, room.hosts), link_sheet(fleet), pair_sheet(fleet, room.map),
                           hardware_sheet(fleet, room.hosts)},
               [](const Sheet& sheet) { return !sheet.rows.empty(); });
}

Value sheet_cell(const std::string& heading, const std::string& text) {
  if (heading == "Verdict") {
    const HostVerdict verdict = *kHostVerdicts.find(text);
    return html::badge_cell(text, verdict == HostVerdict::kHealthy ? html::Tone::kGood
                                  : is_proven_bad(verdict)         ? html::Tone::kBad
                                                                   : html::Tone::kDoubt);
  }
  if (!heading.starts_with('>')) return text;
  if (text.starts_with('*')) return html::badge_cell(text, html::Tone::kBad);
  const auto number = parse_number(text);
  return number ? html::number_cell(number, format_number) : Value(text);
}

TestCase condition_test(const std::string& name, const Condition& condition) {
  const TestCase::Status status = condition.verdict == HostVerdict::kHealthy    ? TestCase::Status::kPassed
                                  : condition.verdict == HostVerdict::kUntested ? TestCase::Status::kSkipped
                                                                                : TestCase::Status::kFailure;
  TestCase test{
      .name = name, .status = status, .kind = kHostVerdicts[condition.verdict], .message = condition.reason};
  for (const auto& [metric, value] : condition.metrics)
    test.details += metric + ": " + format_number(value) + "\n";
  if (!condition.evidence.empty()) test.details += "see " + condition.evidence.string() + "\n";
  return test;
}

}  // namespace

std::string fleet_text(const engine::Result& result, const fs::path& folder) {
  constexpr std::size_t kMostPointers = 5;
  std::string text = join(mapped(fleet_sheets(result, {.hosts = 16, .map = 12}),
                                 [](const Sheet& sheet) {
                                   return sheet.table().to_text() +
                                          (sheet.caption.empty() ? "" : printable(sheet.caption) + "\n");
                                 }),
                          "\n");
  std::size_t shown = 0;
  for (const HostResult* host : worst_first(*result.fleet())) {
    if (host->evidence.empty() || shown == kMostPointers) continue;
    text += (shown++ == 0 ? "\n" : "") +
            printable(fmt::format("For {}, see {}", host->name, (folder / host->evidence).string())) + "\n";
  }
  return text;
}

std::string fleet_markdown(const engine::Result& result) {
  return join(mapped(fleet_sheets(result, {.hosts = 2048, .map = 32}),
                     [](const Sheet& sheet) {
                       return fmt::format(
                           "## {}\n\n{}{}", sheet.title, sheet.table().to_markdown(),
                           sheet.caption.empty() ? "" : "\n" + markdown_text(sheet.caption) + "\n");
                     }),
              "\n");
}

void add_fleet_sections(html::Page& page, const engine::Result& result) {
  page.facts = {count_of(static_cast<std::int64_t>(result.fleet()->rounds), "round"),
                count_of(static_cast<std::int64_t>(result.trials), "trial"),
                fmt::format("seed {}", result.seed)};
  for (const Sheet& sheet : fleet_sheets(result, {.hosts = 2048, .map = 64})) {
    Value::List rows;
    for (const auto& row : sheet.rows) {
      Value::List cells;
      for (const std::string& text : row) cells.push_back(sheet_cell(sheet.headings[cells.size()], text));
      rows.emplace_back(std::move(cells));
    }
    const auto headings = mapped(sheet.headings, [](const std::string& heading) {
      return heading.substr(heading.starts_with('>') ? 1 : 0);
    });
    page.add(sheet.title, {html::table(headings, std::move(rows)), html::caption(sheet.caption)});
  }
}

std::vector<TestCase> fleet_tests(const engine::Result& result) {
  const FleetResult& fleet = *result.fleet();
  std::vector<TestCase> tests =
      mapped(fleet.hosts, [](const HostResult& host) { return condition_test(host.name, host); });
  for (const PairResult* link : fleet.bad_links())
    tests.push_back(condition_test("the link between " + fleet.ends_of(*link), *link));
  return tests;
}

}  // namespace paceline::report
