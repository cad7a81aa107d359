#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/documents/toml.h"
#include "base/text.h"
#include "doors/cloudai/shell.h"
#include "doors/cloudai/workloads/output.h"
#include "doors/cloudai/workloads/workloads.h"
#include "logs/scan/pattern.h"

namespace paceline::cloudai {
namespace {

using enum Key::Type;

/// A table repeats its option, once for each of its values.
void add_option(const std::string& name, const Value& value, CommandLine& line) {
  const std::string flag = name.starts_with('-') ? name : "--" + name;
  if (value.is_map()) {
    for (const Value::Entry& entry : value.entries()) add_option(name, entry.value, line);
  } else if (value.kind() == Value::Kind::kBoolean) {
    line.option_or_switch(flag, value);
  } else {
    line.value(flag + "=" + (value.is_list() ? join(texts_of(value), ",") : value.text()));
  }
}

Program program(const TestRun& run) {
  CommandLine line;
  line.value(run.argument("fio_binary"));
  for (const auto& [name, value] : run.argument("args").entries()) add_option(name, value, line);
  if (!run.argument("job_file").is_null()) line.value(run.argument("job_file"));
  const bool is_here = run.system->scheduler == System::Scheduler::kStandalone;
  return {.command = line.extras(run.test["extra_cmd_args"]).text(),
          .image = is_here ? "" : run.argument("docker_image_url").text(),
          .tasks_per_node =
              std::clamp<std::int64_t>(run.argument("num_tasks_per_node").integer(), 1, kMaxRanksPerNode),
          .mpi = "",
          .needs_gpus = false};
}

struct Operation {
  std::string name;
  /// By bw, iops and latency, in MiB/s and microseconds.
  std::map<std::string, double> figures;
  std::vector<std::string> cells;
};

double scale_of(const std::string& prefix, double base) {
  return prefix.empty() ? 1 : std::pow(base, std::string_view("kmgt").find(lowercase(prefix)[0]) + 1);
}

std::vector<Operation> read_operations(const fs::path& log) {
  static const logs::Pattern heading(
      R"(\b(?P<name>read|write|trim) ?: IOPS=(?P<iops>\d+(?:\.\d+)?)(?P<times>[kMG])?, BW=(?P<bw>\d+(?:\.\d+)?)(?P<unit>(?P<prefix>[kKMGT])?(?P<binary>i)?B/s))");
  static const logs::Pattern latency(R"(\bc?lat \((?P<unit>[num]?sec)\): min.*avg= *(?P<avg>\d+(?:\.\d+)?))");
  const std::map<std::string, double> microseconds = {
      {"nsec", 1e-3}, {"usec", 1}, {"msec", 1e3}, {"sec", 1e6}};
  std::vector<Operation> operations;
  for_each_line(log, [&](std::string_view line) {
    if (auto match = heading.find(line)) {
      auto& part = match->groups;
      const double iops = parse_number(part["iops"]).value_or(0) * scale_of(part["times"], 1000);
      const double printed = parse_number(part["bw"]).value_or(0);
      const double mebibytes =
          printed * scale_of(part["prefix"], part["binary"].empty() ? 1000 : 1024) / kMebibyte;
      operations.push_back({part["name"],
                            {{"iops", iops}, {"bw", mebibytes}},
                            {part["name"], real_text(iops), real_text(printed), part["unit"],
                             real_text(mebibytes), "", "", ""}});
    } else if (auto delay = operations.empty() ? std::nullopt : latency.find(line)) {
      // The whole latency follows the completion latency, and so replaces it.
      Operation& last = operations.back();
      const double average = parse_number(delay->groups["avg"]).value_or(0);
      last.figures["latency"] = average * microseconds.at(delay->groups["unit"]);
      last.cells.resize(5);
      last.cells.insert(last.cells.end(),
                        {real_text(average), delay->groups["unit"], real_text(last.figures["latency"])});
    }
  });
  return operations;
}

Reading read(const TestRun& run) {
  const std::vector<Operation> operations = read_operations(run.out / "stdout.txt");
  if (operations.empty()) return {.problem = "stdout.txt has no summary with IOPS and BW"};
  Reading reading{.figures = {{"operation", "iops", "bw", "bw_unit", "bw_mib", "latency_avg", "latency_unit",
                               "latency_usec"}}};
  const std::string wanted = run.argument("metric_operation").text();
  std::vector<double> values;
  for (const Operation& each : operations) {
    reading.figures.rows.push_back(each.cells);
    const bool counts =
        wanted == "all" || wanted == each.name || (wanted == "first" && &each == operations.data());
    for (const auto& [figure, value] : each.figures) {
      reading.metrics[each.name + "_" + figure] = value;
      if (counts && figure == run.argument("metric_name").text()) values.push_back(value);
    }
  }
  reading.files["fio_summary.csv"] = csv_text(reading.figures, LineEnd::kCrLf);
  if (values.empty()) return reading;
  const stats::Summary all = stats::summarize(values);
  const std::map<std::string, double> aggregates = {{"sum", all.mean * static_cast<double>(all.count)},
                                                    {"mean", all.mean},
                                                    {"min", all.min},
                                                    {"max", all.max},
                                                    {"first", values.front()}};
  reading.metrics["default"] = aggregates.at(run.argument("metric_aggregate").text());
  reading.summary = fmt::format("{} {:g}", run.argument("metric_name").text(), reading.metrics["default"]);
  return reading;
}

std::vector<WorkloadMetric> metrics(const Value& arguments) {
  constexpr Direction kMore = Direction::kHigherIsBetter;
  return {{"default", arguments["metric_name"].text() == "latency" ? Direction::kLowerIsBetter : kMore},
          {"read_bw", kMore},
          {"write_bw", kMore},
          {"read_iops", kMore},
          {"write_iops", kMore},
          {"read_latency"},
          {"write_latency"}};
}

}  // namespace

Workload fio() {
  return {.name = "Fio",
          .arguments = {{"fio_binary", kString, "fio"},
                        {"job_file"},
                        {"args", kTable, Value::map()},
                        {"docker_image_url"},
                        {"num_tasks_per_node", kInteger, 1},
                        {.name = "metric_operation",
                         .fallback = "all",
                         .choices = {"read", "write", "trim", "all", "first"}},
                        {.name = "metric_name", .fallback = "bw", .choices = {"bw", "iops", "latency"}},
                        {.name = "metric_aggregate",
                         .fallback = "sum",
                         .choices = {"sum", "mean", "min", "max", "first"}}},
          .program = program,
          .hook_check = [](const TestRun&,
                           const std::string& output) { return "grep -q 'IOPS=.*BW=' " + output; },
          .read = read,
          .metrics = metrics};
}

}  // namespace paceline::cloudai
