#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/table.h"
#include "base/text.h"
#include "base/units.h"
#include "trace/analysis/summary.h"

namespace paceline::trace {
namespace {

constexpr std::size_t kMostRowsShown = 25;

std::string_view name_of(Timing timing) {
  static constexpr std::array<std::string_view, 4> kNames = {"blocking", "request", "enqueue", "device"};
  return kNames[static_cast<std::size_t>(timing)];
}

template <typename Number>
std::string shown(const std::optional<Number>& number, std::string (*format)(double)) {
  return number ? format(static_cast<double>(*number)) : "";
}

std::string size_text(const SummaryRow& row) {
  const std::string least = shown(row.least_bytes, format_bytes);
  const std::string most = shown(row.most_bytes, format_bytes);
  return least == most ? least : least + " - " + most;
}

/// In their own order.
std::vector<const SummaryRow*> longest_rows(const std::vector<SummaryRow>& rows) {
  std::vector<const SummaryRow*> chosen;
  chosen.reserve(rows.size());
  for (const SummaryRow& row : rows) chosen.push_back(&row);
  std::ranges::stable_sort(chosen, std::greater(),
                           [](const SummaryRow* row) { return std::pair(row->seconds, row->calls); });
  chosen.resize(std::min(chosen.size(), kMostRowsShown));
  std::ranges::sort(chosen);
  return chosen;
}

}  // namespace

std::string summary_text(const std::vector<SummaryRow>& rows) {
  if (rows.empty()) return "";
  Table table({"operation", ">ranks", ">size", ">calls", ">sent", ">received", ">time", ">waiting",
               ">transfer", ">enqueue", ">algbw GB/s", ">busbw GB/s"});
  bool some_are_enqueued = false;
  for (const SummaryRow* row : longest_rows(rows)) {
    const bool enqueued = row->timing == Timing::kEnqueue;
    const std::string time = shown(row->seconds, format_duration);
    some_are_enqueued = some_are_enqueued || (enqueued && row->seconds);
    table.add_row({row->operation, row->members ? std::to_string(*row->members) : "", size_text(*row),
                   std::to_string(row->calls), shown(row->sent, format_bytes),
                   shown(row->received, format_bytes), enqueued ? "" : time,
                   shown(row->waiting_seconds, format_duration),
                   shown(row->transfer_seconds, format_duration), enqueued ? time : "",
                   shown(row->algorithm_bandwidth, format_number), shown(row->bus_bandwidth, format_number)});
  }
  table.drop_empty_columns();
  std::string text = table.to_text();
  if (rows.size() > kMostRowsShown) {
    text += fmt::format("{} that took less time: see `paceline diagnose --json`\n",
                        count_of(static_cast<std::int64_t>(rows.size() - kMostRowsShown), "more row"));
  }
  if (some_are_enqueued)
    text +=
        "Enqueue time is the cost of queueing work, connecting left out, and says nothing of the transfer.\n";
  return text;
}

Value to_value(const std::vector<SummaryRow>& rows) {
  Value list = Value::list();
  for (const SummaryRow& row : rows) {
    list.push(Value::map({{"operation", row.operation},
                          {"timing", name_of(row.timing)},
                          {"ranks", row.members},
                          {"least_bytes", row.least_bytes},
                          {"most_bytes", row.most_bytes},
                          {"calls", row.calls},
                          {"sent_bytes", row.sent},
                          {"received_bytes", row.received},
                          {"seconds", row.seconds},
                          {"waiting_seconds", row.waiting_seconds},
                          {"transfer_seconds", row.transfer_seconds},
                          {"algbw_gbps", row.algorithm_bandwidth},
                          {"busbw_gbps", row.bus_bandwidth}}));
  }
  return list;
}

}  // namespace paceline::trace
