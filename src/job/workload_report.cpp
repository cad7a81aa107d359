#include "job/workload_report.h"

#include "base/json.h"
#include "base/lists.h"
#include "job/fields.h"

namespace paceline {

constexpr int kReportFormat = 1;

Value to_value(const WorkloadReport& report) {
  return Value::map({{"format", kReportFormat},
                     {"ranks", report.ranks},
                     {"findings", list_value(report.findings)},
                     {"iterations", Value::map({{"planned", report.iterations_planned},
                                                {"done", report.iterations_done},
                                                {"failed", report.iterations_failed},
                                                {"first_failed", report.first_failed_iteration}})},
                     {"metrics", map_value(report.metrics)},
                     {"notes", report.notes},
                     {"step_times_ms", report.step_times_ms}});
}

std::optional<WorkloadReport> find_workload_report(const fs::path& trial_folder) {
  const fs::path path = trial_folder / kWorkloadReportFile;
  if (!fs::exists(path)) return std::nullopt;
  const Value document = parse_json(read_file(path), path);
  return read_workload_report(Field(document, path));
}

WorkloadReport read_workload_report(const Field& root) {
  root.check_format(kReportFormat);
  WorkloadReport report;
  if (const auto ranks = root.find("ranks")) report.ranks = ranks->small_integer();
  if (const auto findings = root.find("findings")) report.findings = read_findings(*findings);
  if (const auto notes = root.find("notes")) report.notes = notes->texts();
  report.step_times_ms = mapped(items_at(root, "step_times_ms"), &Field::number);
  for (const Field& metric : entries_at(root, "metrics")) {
    if (!metric.value().is_null()) report.metrics[metric.key()] = metric.number();
  }
  if (const auto iterations = root.find("iterations")) {
    report.iterations_planned = iterations->at("planned").integer(0);
    report.iterations_done = iterations->at("done").integer(0);
    report.iterations_failed = iterations->at("failed").integer(0);
    if (const auto first = iterations->find("first_failed"))
      report.first_failed_iteration = first->integer(0);
  }
  return report;
}

}  // namespace paceline
