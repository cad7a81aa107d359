#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "report/html/chart.h"
#include "report/html/sections.h"
#include "trace/analysis/diagnosis/wording.h"
#include "trace/analysis/waiting.h"

namespace paceline::report::html {
namespace {

using trace::Diagnosis;
using trace::EventTable;
using trace::SummaryRow;

constexpr std::size_t kMostRanks = 1024;
constexpr std::size_t kSlices = 240;
constexpr std::size_t kMostOperations = 200;
constexpr std::size_t kLongestTraceCell = 160;

/// For each culprit, the kind of its first finding.
std::map<int, std::string_view> culprits_of(const Diagnosis& diagnosis) {
  std::map<int, std::string_view> culprits;
  for (const Finding& finding : diagnosis.findings) {
    for (const int rank : finding.ranks) culprits.emplace(rank, name_of(finding.kind));
  }
  return culprits;
}

/// The culprits, and the rest evenly.
std::vector<int> ranks_to_show(const Diagnosis& diagnosis) {
  std::set<int> chosen;
  for (const auto& culprit : culprits_of(diagnosis)) {
    if (chosen.size() < kMostRanks / 2) chosen.insert(culprit.first);
  }
  const auto all = static_cast<std::size_t>(diagnosis.ranks);
  const std::size_t count = all <= kMostRanks ? all : kMostRanks - chosen.size();
  for (std::size_t at = 0; at < count; ++at) chosen.insert(static_cast<int>(at * all / count));
  return {chosen.begin(), chosen.end()};
}

/// A letter a slice: 'a' to 'u' for 0 to 100%, '!' for stuck and ' ' for unknown.
std::string shades_of(const trace::RankWaiting& row) {
  constexpr float kSteps = 20;
  std::string shades;
  for (const trace::WaitingSlice& slice : row.slices)
    shades += slice.stuck   ? '!'
              : slice.share ? static_cast<char>('a' + std::lround(*slice.share * kSteps))
                            : ' ';
  return shades;
}

std::string last_seen_text(const EventTable& table, const trace::RankWaiting& row, const trace::Rank& rank) {
  if (row.unfinished != nullptr) return "in " + trace::operation_text(table, *row.unfinished);
  if (rank.operations.empty()) return rank.cut_short ? "" : "in no operation";
  return "after " + trace::operation_text(table, rank.operations.back());
}

Value::List waiting_blocks(const EventTable& table, const Diagnosis& diagnosis) {
  const trace::WaitingMap map = trace::map_waiting(table, ranks_to_show(diagnosis), kSlices);
  if (map.ranks.empty()) return {};
  const auto culprits = culprits_of(diagnosis);
  const bool stopped = std::ranges::any_of(
      diagnosis.findings, [](const Finding& finding) { return finding.kind != FindingKind::kStraggler; });
  const bool has_shares =
      std::ranges::any_of(map.ranks, [](const auto& row) { return row.share.has_value(); });
  const trace::Rank absent;
  Value shades = Value::list();
  Value::List rows;
  for (const trace::RankWaiting& row : map.ranks) {
    const auto found = table.ranks.find(row.rank);
    const trace::Rank& rank = found == table.ranks.end() ? absent : found->second;
    const auto culprit = culprits.find(row.rank);
    const bool is_culprit = culprit != culprits.end();
    const std::string host = shortened(valid_utf8(rank.host), kLongestTraceCell);
    shades.push(Value::map({{"rank", row.rank},
                            {"host", host},
                            {"culprit", is_culprit ? Value(culprit->second) : Value()},
                            {"shades", shades_of(row)}}));
    const bool has_ended =
        rank.ending.fate != trace::Fate::kUnknown && rank.ending.fate != trace::Fate::kRunning;
    Value cells = Value::List{
        is_culprit ? tagged_cell(count_cell(row.rank), "culprit", Tone::kBad) : count_cell(row.rank), host,
        share_cell(row.share),
        stopped && found != table.ranks.end()
            ? shortened(valid_utf8(last_seen_text(table, row, rank)), kLongestTraceCell)
            : "",
        std::ranges::binary_search(diagnosis.missing_ranks, row.rank) ? "left no file"
        : stopped && has_ended                                        ? trace::ending_text(rank.ending)
                                                                      : ""};
    rows.push_back(std::move(cells));
  }
  std::ranges::stable_partition(rows, [](const Value& row) { return row[0].is_map(); });

  std::string reading = has_shares
                            ? "Time in communication includes the transfer. A rank that holds the others "
                              "up waits least itself, so its row is the faint one."
                            : "This trace does not time waiting, so only unfinished operations are drawn.";
  if (map.is_open_ended) reading += " A dump does not say how long that lasted.";
  if (std::ssize(map.ranks) < diagnosis.ranks)
    reading +=
        fmt::format(" {} of the {} ranks are shown, evenly spaced.", map.ranks.size(), diagnosis.ranks);
  Value::List blocks(1, Value::map({{"type", "heatMap"}, {"seconds", trace::to_seconds(map.length)}}));
  blocks.front().set("rows", std::move(shades));
  blocks.push_back(caption(reading));
  blocks.push_back(html::table({"Rank", "Host", "In communication", "Last seen", "Ending"}, std::move(rows)));
  return blocks;
}

Value bandwidth_chart(const std::vector<SummaryRow>& summary) {
  std::map<std::string, std::vector<Point>> lines;
  for (const SummaryRow& row : summary) {
    if (!row.bus_bandwidth || row.least_bytes.value_or(0) == 0 || !row.most_bytes) continue;
    const double middle = (static_cast<double>(*row.least_bytes) + static_cast<double>(*row.most_bytes)) / 2;
    lines[row.operation + (row.members ? ", " + count_of(*row.members, "rank") : "")].push_back(
        {middle, *row.bus_bandwidth});
  }
  if (std::ranges::none_of(lines, [](const auto& line) { return line.second.size() > 1; })) return {};
  Chart chart{.title = "Bus bandwidth, without the wait for the last rank",
              .x_label = "message size",
              .y_label = "GB/s",
              .axis = Chart::Axis::kBytes,
              .range = Chart::Range::kFromZero};
  for (auto& [name, points] : lines) {
    std::ranges::sort(points, {}, &Point::x);
    chart.lines.push_back({name, std::move(points)});
  }
  return to_value(std::move(chart));
}

Value size_cell(const SummaryRow& row) {
  if (!row.least_bytes || !row.most_bytes) return "";
  const std::string least = format_bytes(static_cast<double>(*row.least_bytes));
  const std::string most = format_bytes(static_cast<double>(*row.most_bytes));
  return Value::List{least == most ? least : least + " to " + most, *row.least_bytes};
}

Value::List operation_blocks(std::vector<SummaryRow> summary) {
  if (summary.empty()) return {};
  Value::List blocks{bandwidth_chart(summary)};
  std::ranges::stable_sort(summary, std::greater{},
                           [](const SummaryRow& row) { return std::pair(row.seconds, row.calls); });
  const bool is_cut = summary.size() > kMostOperations;
  summary.resize(std::min(summary.size(), kMostOperations));
  Value::List rows;
  for (const SummaryRow& row : summary) {
    const bool only_queued = row.timing == trace::Timing::kEnqueue;
    const Value time = number_cell(row.seconds, format_duration);
    rows.emplace_back(Value::List{
        shortened(valid_utf8(row.operation), kLongestTraceCell), number_cell(row.members), size_cell(row),
        count_cell(static_cast<std::int64_t>(row.calls)), only_queued ? "" : time,
        number_cell(row.waiting_seconds, format_duration), number_cell(row.transfer_seconds, format_duration),
        only_queued ? time : "", number_cell(row.bus_bandwidth, format_number)});
  }
  blocks.push_back(
      table({"Operation", "Ranks", "Size", "Calls", "Time", "Waiting", "Transfer", "Enqueueing", "Bus GB/s"},
            std::move(rows)));
  blocks.push_back(
      caption(std::string("Calls and times are summed over the ranks.") +
              (is_cut ? " `paceline diagnose --json` also gives those that took less time." : "")));
  return blocks;
}

Value gpu_table(const Diagnosis& diagnosis) {
  const std::vector<int> shown = ranks_to_show(diagnosis);
  Value::List rows;
  for (const trace::GpuShares& gpu : diagnosis.gpus) {
    if (gpu.total() <= 0 || rows.size() == kMostRanks || !std::ranges::binary_search(shown, gpu.rank))
      continue;
    Value::List cells{count_cell(gpu.rank), count_cell(gpu.device)};
    for (const auto time : {gpu.compute, gpu.overlap, gpu.exposed_communication, gpu.copy, gpu.idle})
      cells.push_back(share_cell(static_cast<double>(time) / static_cast<double>(gpu.total())));
    rows.emplace_back(std::move(cells));
  }
  return table({"Rank", "GPU", "Computing", "Both at once", "Communicating", "Copying", "Idle"},
               std::move(rows));
}

Value::List stack_blocks(const Diagnosis& diagnosis) {
  constexpr std::size_t kMostStacks = 64;
  Value::List blocks;
  for (const trace::MergedStack& stack : diagnosis.stacks) {
    if (blocks.size() < kMostStacks) blocks.push_back(stack_block(shown_stack(to_value(stack))));
  }
  if (blocks.empty()) return blocks;
  blocks.push_back(
      caption(std::string("Ranks with equal stacks are merged, and the innermost call comes first.") +
              (diagnosis.stacks.size() > kMostStacks ? " `paceline diagnose --json` gives the rest." : "")));
  return blocks;
}

}  // namespace

std::string sentence_for(const Finding& finding) {
  constexpr std::array kDeeds = {"corrupted data", "hung the job", "went out of step with the rest",
                                 "crashed", "slowed the job down"};
  constexpr std::array kEvents = {"Data was corrupted", "The job hung", "The ranks went out of step",
                                  "The job crashed", "The job was held up"};
  const auto kind = static_cast<std::size_t>(finding.kind);
  const char* planted = finding.planted ? " (planted)" : "";
  if (finding.ranks.empty())
    return fmt::format("{}{}, and the evidence singles out no rank.", kEvents[kind], planted);
  return trace::sentence(fmt::format("{}{} {}{}", trace::ranks_text(finding.ranks),
                                     finding.hosts.empty() ? "" : " on " + some_names(finding.hosts),
                                     kDeeds[kind], planted));
}

std::string answer_for(const Diagnosis& diagnosis) {
  if (!diagnosis.findings.empty()) return sentence_for(diagnosis.findings.front());
  if (diagnosis.undecided_for)
    return "The job is running and a rank is waiting; it is too early to call that a hang.";
  return trace::no_finding_text(diagnosis);
}

void add_trace_sections(Page& page, const EventTable& table, const Diagnosis& diagnosis,
                        const std::string& suffix) {
  page.add("Stacks" + suffix, stack_blocks(diagnosis));
  page.add("Waiting" + suffix, waiting_blocks(table, diagnosis));
  page.add("Operations" + suffix, operation_blocks(diagnosis.summary));
  page.add("GPU time" + suffix, {gpu_table(diagnosis)});
  const std::string prefix = suffix.empty() ? "" : "Trace" + suffix + ": ";
  for (const std::string& note : diagnosis.notes) {
    if (std::ranges::count(page.caveats, note) == 0)
      (suffix.empty() ? page.caveats : page.notes).push_back(prefix + note);
  }
  for (const std::string& warning : diagnosis.warnings) page.notes.push_back(prefix + warning);
}

}  // namespace paceline::report::html
