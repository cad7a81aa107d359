// How often healthy simulated jobs get a finding, and how often a slow rank is named.
#include <fmt/format.h>

#include <algorithm>

#include "base/table.h"
#include "stats/random.h"
#include "trace/simulation/step_loop.h"

namespace paceline::bench {
namespace {

using testing::StepLoop;

constexpr std::array kRanks = {2, 3, 4, 8, 16, 64};
constexpr std::array kSteps = {20, 60, 300};

/// Small jobs, in which chance has most room, get the most runs.
int runs_for(int ranks, int steps) { return ranks * steps <= 320 ? 1000 : ranks * steps <= 1280 ? 300 : 100; }

/// One row of a table: a kind of job at every size.
struct Row {
  std::vector<std::string> cells;
  /// These are the least and the most of its cells, in percent.
  double least = 100;
  double most = 0;
  int counted = 0;
  int runs = 0;
};

/// Counts the exact verdicts for a loop with a slow rank, and otherwise the findings.
Row measure(StepLoop loop, const std::string& name) {
  Row row{.cells = {name, std::string(testing::kLayoutNames[static_cast<std::size_t>(loop.layout)])}};
  for (const int ranks : kRanks) {
    std::string cell;
    for (const int steps : kSteps) {
      loop.ranks = ranks;
      loop.steps = steps;
      // These are other seeds than the tests'.
      loop.seed = stats::mix(1'000'000, fmt::format("{} {} {} {}", name, row.cells[1], ranks, steps));
      const int runs = runs_for(ranks, steps);
      const testing::Verdicts verdicts = testing::count_verdicts(loop, runs);
      const int count = loop.slow_rank == trace::kNoRank ? verdicts.findings : verdicts.exact;
      const double percent = 100.0 * count / runs;
      row.least = std::min(row.least, percent);
      row.most = std::max(row.most, percent);
      row.counted += count;
      row.runs += runs;
      cell += fmt::format("{}{:.1f}", cell.empty() ? "" : "/", percent);
    }
    row.cells.push_back(cell);
  }
  return row;
}

Table empty_table() {
  std::vector<std::string> heads = {"work", "step"};
  for (const int ranks : kRanks) heads.push_back(fmt::format(">{} ranks", ranks));
  return Table(heads);
}

bool spares_healthy_jobs() {
  Table table = empty_table();
  Row all;
  for (std::size_t work = 0; work < testing::kWorkNames.size(); ++work) {
    for (std::size_t layout = 0; layout < testing::kLayoutNames.size(); ++layout) {
      const Row row = measure(
          {.work = static_cast<StepLoop::Work>(work), .layout = static_cast<StepLoop::Layout>(layout)},
          std::string(testing::kWorkNames[work]));
      table.add_row(row.cells);
      all.most = std::max(all.most, row.most);
      all.counted += row.counted;
      all.runs += row.runs;
    }
  }
  fmt::print("Percent of healthy jobs with a finding, at 20/60/300 steps (target: 1 in every cell)\n{}",
             table.to_text());
  fmt::print("The worst cell has {:.1f}%. In all, {} of {} jobs have a finding.\n\n", all.most, all.counted,
             all.runs);
  return all.most <= 1;
}

bool names_slow_ranks() {
  Table table = empty_table();
  double least = 100;
  for (std::size_t layout = 0; layout < testing::kLayoutNames.size(); ++layout) {
    const Row row = measure({.layout = static_cast<StepLoop::Layout>(layout), .slow_rank = 1}, "even");
    table.add_row(row.cells);
    least = std::min(least, row.least);
  }
  fmt::print("Percent of jobs in which a rank that is 30% slow is named alone (target: 95 in every cell)\n{}",
             table.to_text());
  fmt::print("The worst cell has {:.1f}%.\n", least);
  return least >= 95;
}

}  // namespace
}  // namespace paceline::bench

int main() {
  try {
    const bool spares = paceline::bench::spares_healthy_jobs();
    return paceline::bench::names_slow_ranks() && spares ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
