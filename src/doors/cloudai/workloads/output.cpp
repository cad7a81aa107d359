// This reads a run's log into the tables and files of CloudAI's reports.
#include <algorithm>

#include "base/text.h"
#include "doors/cloudai/workload.h"
#include "doors/cloudai/workloads/templates.h"
#include "logs/scan/pattern.h"
#include "logs/scan/text_blocks.h"

namespace paceline::cloudai {
namespace {

/// Takes rows from a reader of logs/formats/, or from the named groups of a pattern.
/// A reader's own figures are added to `values`.
void find_rows(const fs::path& log, const Value& source, Value& values,
               const std::function<void(const Value&)>& take) {
  if (source["pattern"].is_null()) {
    const auto on_row = [&](std::string_view format, const Value& row) {
      if (format == source["format"].text()) take(row);
    };
    for (const auto& [name, number] : read_log(log, {.on_row = on_row}).metrics) values.set(name, number);
    return;
  }
  const logs::Pattern pattern(source["pattern"].text());
  for_each_line(log, [&](std::string_view line) {
    const auto match = pattern.find(line);
    if (!match) return;
    Value row;
    for (const auto& [name, text] : match->groups)
      row.set(name, parse_number(text) ? Value(parse_number(text)) : text);
    take(row);
  });
}

Sheet read_sheet(const fs::path& log, const Value& table, Value& values) {
  Sheet sheet;
  const auto add_row = [&] {
    const Value cells = filled(table["columns"], values);
    if (sheet.rows.empty()) {
      for (const Value::Entry& column :
           (table["omits_empty_columns"].boolean() ? cells : table["columns"]).entries())
        sheet.headings.push_back(column.key);
    }
    auto& row = sheet.rows.emplace_back();
    for (const std::string& heading : sheet.headings) row.push_back(cells[heading].text());
  };
  for (const Value& source : table["rows"].items()) {
    find_rows(log, source, values, [&](const Value& row) {
      if (holds(source["if"], values.set("row", row))) add_row();
    });
  }
  // A table with no source of rows has one, of the trial's metrics.
  if (table["rows"].is_null() && !filled(table["columns"], values).entries().empty()) add_row();
  return sheet;
}

void read_devices(const TestRun& run, Value& values, Reading& /*reading*/) {
  static const logs::Pattern device(
      R"(Rank\s+\d+.*\sdevice\s+(?P<index>\d{1,4})\s+(?:\[\S+\]\s*)?(?:NVIDIA\s+)?(?P<name>.*))");
  values.set("gpu", "Unknown").set("devices", 0).set("ranks", 0);
  for_each_line(run.out / run.workload().log, [&](std::string_view line) {
    auto match = line.find("Rank") == std::string_view::npos ? std::nullopt : device.find(line);
    if (!match) return;
    values.set("ranks", values["ranks"].integer() + 1);
    values.set("devices",
               std::max(values["devices"].integer(), parse_integer(match->groups["index"]).value() + 1));
    if (!match->groups["name"].empty()) values.set("gpu", match->groups["name"]);
  });
}

}  // namespace

const Logic kNcclLogic{.read = read_devices};

void for_each_line(const fs::path& path, const std::function<void(std::string_view)>& take) {
  if (!fs::is_regular_file(path)) return;
  ByteSource source(path);
  logs::TextBlocks blocks(source);
  std::string storage;
  while (const auto block = blocks.next()) {
    for (std::string_view text = block->text; !text.empty();) {
      const std::size_t end = std::min(text.find_first_of("\r\n"), text.size() - 1) + 1;
      take(trim(logs::matchable(text.substr(0, end), storage)));
      text.remove_prefix(end);
    }
  }
}

logs::LogReport read_log(const fs::path& path, const logs::ReadOptions& options) {
  return fs::is_regular_file(path) ? logs::read_logs({{path}}, options) : logs::LogReport{};
}

std::string csv_text(const Sheet& sheet, LineEnd end) {
  std::string text = csv_line(sheet.headings, end);
  for (const auto& row : sheet.rows) text += csv_line(row, end);
  return text;
}

Reading read_figures(const TestRun& run, const std::map<std::string, double>& metrics) {
  const Workload& workload = run.workload();
  const Value& table = workload.data["table"];
  Value values = values_of(run);
  for (const auto& [name, number] : metrics) values.set(name, number);
  Reading reading;
  if (workload.logic.read != nullptr) workload.logic.read(run, values, reading);
  Sheet sheet = read_sheet(run.out / workload.log, table, values);
  if (reading.summary.empty()) reading.summary = filled(workload.data["summary"], values).text();
  if (!sheet.rows.empty() && !table["file"].is_null())
    reading.files[table["file"].text()] =
        csv_text(sheet, table["crlf"].boolean() ? LineEnd::kCrLf : LineEnd::kLf);
  if (reading.figures.headings.empty()) reading.figures = std::move(sheet);
  return reading;
}

}  // namespace paceline::cloudai
