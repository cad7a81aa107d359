#include "report/html/log_sections.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "base/units.h"
#include "experiment/outcome.h"
#include "experiment/settings/metric.h"
#include "report/html/excerpt.h"

namespace paceline::report::html {
namespace {

using logs::LogReport;

std::vector<std::string> names_in(const std::map<std::string, double>& metrics) {
  std::vector<std::string> names;
  names.reserve(metrics.size());
  for (const auto& metric : metrics) names.push_back(metric.first);
  return names;
}

std::string failure_sentence(const logs::Failure& failure) {
  const std::string who = logs::describe(failure.origin);
  const std::string what = failure.cause == Cause::kUnknown
                               ? "The job failed, for no cause that Paceline knows"
                               : fmt::format("The job failed: {}", name_of(failure.cause));
  if (who.empty()) return what + ".";
  return failure.symptom ? fmt::format("{}, seen by {}, which may be a victim.", what, who)
                         : fmt::format("{}, from {}.", what, who);
}

const logs::Remark* worrying_remark(const LogReport& report) {
  for (const char* kind : {"nan", "loss-vanished", "failed-requests", "not-finite", "slowdown", "stall"}) {
    const auto found = std::ranges::find(report.remarks, kind, &logs::Remark::kind);
    if (found != report.remarks.end()) return &*found;
  }
  return nullptr;
}

Value cell_of(const Value& value) {
  return value.is_number() ? number_cell(value.number()) : Value(value.is_null() ? "" : value.text());
}

Value parts_table(const std::vector<Value>& parts) {
  constexpr std::size_t kMostColumns = 12;
  if (parts.size() < 2) return {};
  std::vector<std::string> keys;
  for (const Value& part : parts) {
    for (const auto& [key, value] : part.entries()) {
      if (key != "kind" && key != "file" && keys.size() < kMostColumns && std::ranges::count(keys, key) == 0)
        keys.push_back(key);
    }
  }
  std::map<std::string, int> counts;
  Value::List rows;
  for (const Value& part : parts) {
    const std::string kind = part["kind"].text();
    Value::List cells{fmt::format("{} {}", kind, ++counts[kind])};
    for (const std::string& key : keys) cells.push_back(cell_of(part[key]));
    rows.emplace_back(std::move(cells));
  }
  keys.insert(keys.begin(), "Part");
  return table(keys, std::move(rows));
}

}  // namespace

std::vector<std::string> chief_metrics(std::vector<std::string> names, std::size_t most) {
  constexpr std::array<std::string_view, 13> kOrder = {kStepTimeMetric,
                                                       "tflops_per_gpu",
                                                       "tokens_per_s_per_gpu",
                                                       "tokens_per_s",
                                                       "samples_per_s",
                                                       "mfu_percent",
                                                       "loss",
                                                       "peak_busbw_gbps",
                                                       "avg_busbw_gbps",
                                                       "peak_bandwidth_mbps",
                                                       "min_latency_us",
                                                       "time_to_train_s",
                                                       "output_tokens_per_s"};
  std::ranges::stable_sort(names, {}, [&](const std::string& name) {
    return std::pair(std::ranges::find(kOrder, without_steady(name)), name == kWallTimeMetric);
  });
  names.resize(std::min(names.size(), most));
  return names;
}

std::string pace_sentence(const std::map<std::string, double>& metrics, const LogSettings& settings) {
  const auto with_unit = [&](const std::string& name) {
    return std::string(trim(figure_text(metrics.at(name)) + " " + unit_of(name, settings)));
  };
  const std::vector<std::string> chief = chief_metrics(names_in(metrics), 2);
  if (chief.empty() || chief.front() == kWallTimeMetric) return "";
  const std::string& first = chief.front();
  if (const std::string steady = steady_name(first); metrics.contains(steady)) {
    if (first != kStepTimeMetric)
      return fmt::format("{} is {} in the steady state, and its last value was {}.", first, with_unit(steady),
                         with_unit(first));
    return fmt::format("A steady step takes {}, and the last took {}.",
                       format_duration(metrics.at(steady) / 1000), format_duration(metrics.at(first) / 1000));
  }
  if (first == kStepTimeMetric) {
    const bool has_rate = chief.size() > 1 && unit_of(chief[1], settings).find("/s") != std::string::npos;
    const std::string rate =
        metrics.contains(steady_name(chief.back())) ? steady_name(chief.back()) : chief.back();
    return fmt::format("A steady step takes {}{}.", format_duration(metrics.at(first) / 1000),
                       has_rate ? ", at " + with_unit(rate) : "");
  }
  if (first == "peak_busbw_gbps") return fmt::format("Bus bandwidth peaks at {}.", with_unit(first));
  if (first == "peak_bandwidth_mbps") return fmt::format("Bandwidth peaks at {}.", with_unit(first));
  if (first == "min_latency_us") return fmt::format("The least latency is {}.", with_unit(first));
  if (first == "time_to_train_s") return fmt::format("Training took {}.", format_duration(metrics.at(first)));
  if (first == "output_tokens_per_s") return fmt::format("The server puts out {}.", with_unit(first));
  if (first.ends_with("_per_gpu")) return fmt::format("The job runs at {}.", with_unit(first));
  return fmt::format("{} is {}.", first, with_unit(first));
}

std::string answer_for(const LogReport& report, const LogSettings& settings) {
  if (report.failure.cause != Cause::kNone) return failure_sentence(report.failure);
  const logs::Remark* worry = worrying_remark(report);
  const std::string pace = pace_sentence(report.metrics, settings);
  return (pace.empty() ? "The log shows no failure, and no pace in a format that Paceline knows." : pace) +
         (worry == nullptr ? "" : " " + worry->text);
}

Tone tone_of(const LogReport& report) {
  if (report.failure.cause != Cause::kNone) return Tone::kBad;
  return worrying_remark(report) != nullptr ? Tone::kDoubt : Tone::kPlain;
}

Value chief_figures(const std::map<std::string, double>& metrics, const LogSettings& settings) {
  std::vector<Figure> list;
  for (const std::string& name : chief_metrics(names_in(metrics), kChiefFigures))
    list.push_back({name, figure_text(metrics.at(name)), unit_of(name, settings)});
  return figures(list);
}

Value failure_proof(const LogReport& report, const std::string& prefix, const fs::path& page_file) {
  const logs::Failure& failure = report.failure;
  if (failure.cause == Cause::kNone) return {};
  const std::string who = logs::describe(failure.origin);
  Proof shown{.heading = prefix + std::string(name_of(failure.cause)) + (who.empty() ? "" : ", " + who),
              .text = failure.evidence,
              .excerpt = lines_around(failure.file, failure.line, failure.evidence)};
  std::error_code error;
  if (fs::is_regular_file(failure.file, error))
    shown.links = {{fs::path(failure.file).filename(), link_path(page_file, failure.file)}};
  return proof(shown);
}

Value::List figure_tables(const LogReport& report, const LogSettings& settings) {
  Value::List spreads;
  for (const auto& [name, summary] : report.steady.metrics) {
    if (summary.count == 1 && report.steady.totals.find(name) != nullptr) continue;
    spreads.emplace_back(Value::List{name, count_cell(summary.count), number_cell(summary.median),
                                     number_cell(summary.mean), number_cell(summary.deviation),
                                     number_cell(summary.min), number_cell(summary.p99),
                                     number_cell(summary.max), unit_of(name, settings)});
  }
  Value::List totals;
  for (const auto& [name, value] : report.steady.totals.entries()) {
    if (name != "steps_distinct" && !value.is_null())
      totals.emplace_back(Value::List{name, cell_of(value), unit_of(name, settings)});
  }
  return {table({"Steady", "Values", "Median", "Mean", "Deviation", "Least", "p99", "Most", "Unit"},
                std::move(spreads)),
          parts_table(report.parts), table({"Figure", "Value", "Unit"}, std::move(totals))};
}

}  // namespace paceline::report::html
