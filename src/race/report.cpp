#include "race/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "job/fields.h"

namespace paceline::race {
namespace {

constexpr std::size_t kMaxFindings = 256;
/// More would make a report that is too large to read back.
constexpr std::size_t kMaxStepTimes = 500'000;

std::string ranks_text(const std::vector<int>& ranks) {
  return (ranks.size() == 1 ? "rank " : "ranks ") + range_list(ranks);
}

/// The rank whose data a chunk of an output is, where it is one rank's.
std::optional<int> source_of(const Schedule& schedule, const Place& place) {
  if (place.part == Part::kInput) return place.rank;
  if (schedule.chunks(place.task, place.part) > 1) return place.chunk;
  return std::nullopt;
}

Finding finding_from(const Schedule& schedule, const Ruling& ruling, bool planted) {
  const Damage& damage = ruling.damage;
  const Place& place = damage.place;
  const Task& task = schedule.task(place.task);
  const bool input = place.part == Part::kInput;
  const std::optional<int> source = source_of(schedule, place);
  const std::int64_t offset = place.chunk * static_cast<std::int64_t>(task.elements) + damage.offset;
  const auto bits = [&](std::uint32_t value) {
    return fmt::format("0x{:0{}x}", value, 2 * width_of(schedule.config.dtype));
  };
  const char* phase = task.backward ? "backward" : "forward";

  std::string evidence = fmt::format("iteration {}, {}", place.iteration, name_of(task.operation));
  if (task.layer) evidence += fmt::format(" of layer {} ({})", *task.layer, phase);
  evidence += fmt::format(": {} at offset {} of rank {}'s {}", damage.kind, offset, place.rank,
                          input ? "input" : "output");
  if (source && !input) evidence += fmt::format(", in the chunk from rank {}", *source);
  evidence += fmt::format(" ({} wrong, the first is {} and not {}{}{})",
                          count_of(damage.wrong_elements, "element"), bits(damage.actual),
                          bits(damage.expected), damage.origin.empty() ? "" : "; it is ", damage.origin);
  if (ruling.observers.size() > 1) evidence += ", with damage on " + ranks_text(ruling.observers);
  if (ruling.culprits.empty()) {
    evidence += fmt::format(". The evidence singles out none of {}: {}. A follow-up did not settle it.",
                            ranks_text(ruling.suspects), ruling.reason);
  } else {
    evidence += fmt::format(". It points to {}: {}.", ranks_text(ruling.culprits), ruling.reason);
  }

  return {.kind = FindingKind::kCorruption,
          .ranks = ruling.culprits,
          .evidence = evidence,
          .planted = planted,
          .details = Value::map({{"iteration", place.iteration},
                                 {"operation", name_of(task.operation)},
                                 {"layer", task.layer},
                                 {"phase", task.layer ? Value(phase) : Value()},
                                 {"observer", place.rank},
                                 {"buffer", input ? "input" : "output"},
                                 {"source", source},
                                 {"offset", offset},
                                 {"damage", damage.kind},
                                 {"wrong_elements", damage.wrong_elements},
                                 {"expected", bits(damage.expected)},
                                 {"actual", bits(damage.actual)},
                                 {"observers", ruling.observers},
                                 {"suspects", ruling.suspects}})};
}

std::map<std::string, double> fixed_metrics(const Schedule& schedule) {
  const Config& config = schedule.config;
  std::map<std::string, double> metrics = {
      {"declared_h2d_tensor_size", static_cast<double>(config.h2d_tensor_size)},
      {"effective_h2d_tensor_size", static_cast<double>(schedule.task(Schedule::kBatchTask).elements)}};
  if (config.simulate_compute && config.compute_type == ComputeType::kTransformer) {
    metrics.insert({{"eff_num_heads", schedule.model.heads},
                    {"eff_ffn_size", schedule.model.ffn_size},
                    {"eff_seq_len", schedule.model.seq_len},
                    {"eff_batch_size", schedule.model.batch_size}});
  }
  return metrics;
}

std::string findings_text(const WorkloadReport& report) {
  std::string text;
  for (const Finding& finding : report.findings) {
    const std::string hosts = finding.hosts.empty() ? "" : " on " + join(finding.hosts, ", ");
    text += printable(headline(finding) + hosts) + "\n  " + printable(finding.evidence) + "\n";
  }
  return text;
}

}  // namespace

void ReportBuilder::begin(const Schedule& schedule, std::vector<std::string> hosts,
                          std::vector<std::string> notes) {
  const std::lock_guard lock(mutex_);
  schedule_ = schedule;
  hosts_ = std::move(hosts);
  report_ = {.ranks = schedule.ranks,
             .metrics = fixed_metrics(schedule),
             .notes = std::move(notes),
             .iterations_planned = schedule.iterations};
}

void ReportBuilder::count_iteration(double seconds, std::int64_t bytes_checked) {
  const std::lock_guard lock(mutex_);
  if (report_.iterations_done++ >= schedule_->warmup && report_.step_times_ms.size() < kMaxStepTimes) {
    report_.step_times_ms.push_back(std::round(seconds * 1e7) / 1e4);
  }
  report_.metrics["bytes_checked_per_rank"] = static_cast<double>(bytes_checked);
}

std::optional<Finding> ReportBuilder::add(const Ruling& ruling, bool planted) {
  const std::lock_guard lock(mutex_);
  const std::int64_t iteration = ruling.damage.place.iteration;
  if (std::exchange(last_failed_, iteration) != iteration) ++report_.iterations_failed;
  if (!report_.first_failed_iteration) report_.first_failed_iteration = iteration;
  const Operation operation = schedule_->task(ruling.damage.place.task).operation;
  if (operation == Operation::kCompute) ++compute_mismatches_;

  auto merged = std::ranges::find_if(merged_, [&](const Merged& each) {
    return each.first.ranks == ruling.culprits && each.suspects == ruling.suspects &&
           each.first.planted == planted;
  });
  const bool is_new = merged == merged_.end();
  if (is_new && merged_.size() == kMaxFindings) {
    ++omitted_;
    return std::nullopt;
  }
  if (is_new) {
    merged = merged_.insert(merged, {with_hosts(finding_from(*schedule_, ruling, planted)), ruling.suspects});
  }
  ++merged->by_operation[name_of(operation)];
  if (std::exchange(merged->last_iteration, iteration) != iteration) ++merged->iterations;
  return is_new ? std::optional(merged->first) : std::nullopt;
}

Finding ReportBuilder::with_hosts(Finding finding) const {
  for (const int rank : finding.ranks) {
    const std::string& host = hosts_.at(static_cast<std::size_t>(rank));
    if (std::ranges::count(finding.hosts, host) == 0) finding.hosts.push_back(host);
  }
  return finding;
}

WorkloadReport ReportBuilder::build(const std::optional<Finding>& ending) const {
  const std::lock_guard lock(mutex_);
  WorkloadReport report = report_;
  for (const Merged& merged : merged_) {
    Finding finding = merged.first;
    std::int64_t occurrences = 0;
    for (const auto& [operation, count] : merged.by_operation) occurrences += count;
    finding.details.set("occurrences", map_value(merged.by_operation));
    if (occurrences > 1) {
      finding.evidence +=
          fmt::format(" Seen {} times in {}.", occurrences, count_of(merged.iterations, "iteration"));
    }
    report.findings.push_back(std::move(finding));
  }
  if (ending) report.findings.push_back(with_hosts(*ending));
  if (omitted_ > 0) report.notes.push_back(fmt::format("{} more cases of damage are not listed", omitted_));

  const std::vector<double>& times = report.step_times_ms;
  if (times.size() == kMaxStepTimes)
    report.notes.push_back(fmt::format("only {} steps are timed", times.size()));
  if (!times.empty()) {
    report.metrics["avg_step_time_ms"] =
        std::accumulate(times.begin(), times.end(), 0.0) / static_cast<double>(times.size());
  }
  if (checks_compute(schedule_->config)) {
    report.metrics["layers_verified"] = static_cast<double>(report.iterations_done * schedule_->model.layers);
    report.metrics["layer_checksum_mismatches"] = static_cast<double>(compute_mismatches_);
  }
  return report;
}

std::string check_to_text(const WorkloadReport& report) {
  std::string text = findings_text(report);
  for (const std::string& note : report.notes) text += printable(note) + "\n";
  for (const auto& [name, value] : report.metrics)
    text += "performance: " + format_number(value) + " " + name + "\n";
  return text + (report.findings.empty() ? "PASSED\n" : "FAILED\n");
}

std::string to_text(const WorkloadReport& report) {
  std::string text = findings_text(report);
  text += fmt::format("{}: {} of {} checked on {}", report.findings.empty() ? "PASSED" : "FAILED",
                      report.iterations_done, count_of(report.iterations_planned, "iteration"),
                      count_of(report.ranks, "rank"));
  if (const auto bytes = report.metrics.find("bytes_checked_per_rank"); bytes != report.metrics.end()) {
    text += " (" + format_bytes(bytes->second) + " each)";
  }
  text += fmt::format(", {} with corruption\n", report.iterations_failed);
  if (const auto time = report.metrics.find("avg_step_time_ms"); time != report.metrics.end()) {
    text += "performance: " + format_number(time->second) + " avg_step_time_ms\n";
  }
  return text;
}

}  // namespace paceline::race
