#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "engine/run_folder.h"
#include "engine/simulation.h"
#include "job/node_record.h"
#include "report/html/sections.h"
#include "samples.h"
#include "support/expectations.h"
#include "support/places.h"
#include "trace/analysis/waiting.h"
#include "trace/readers/reader.h"
#include "trace/simulation/simulated_job.h"

namespace paceline::testing {
namespace {

using namespace report::html;
using trace::kMillisecond;

constexpr std::size_t kLargestPage = 5'000'000;

class Pages : public ::testing::Test {
 protected:
  Value of_log(const std::string& text) const {
    return to_value(jobs_page({{"job", dir_.write("job.log", text)}}, {}, dir_ / "report.html"));
  }

  /// One traced trial on as many nodes as `drivers`, whose first rank printed `log`.
  engine::RunState stored_run(const std::string& log, const std::vector<std::string>& drivers = {"1"}) const {
    Experiment experiment = cases_to_try(0);
    experiment.design = Fixed{.trials = 1};
    experiment.cases[0].job.trace.emplace();
    Outcome outcome{.metrics = {{kStepTimeMetric, 100}}};
    for (int node = 0; const std::string& driver : drivers) {
      const std::string host = outcome.hosts.emplace_back("node" + std::to_string(node));
      const NodeRecord record{
          .node = node,
          .host = host,
          .processes = {{.step = kMainStep, .rank = node, .output = "rank-" + std::to_string(node)}},
          .environment = Value::map({{"gpu_driver", driver}, {"machine", "x86_64"}})};
      dir_.write(trial_ / node_record_name(node++), to_json(to_value(record)));
    }
    dir_.write(trial_ / "rank-0.out", log);
    return simulate(experiment, 1, [&](const Case&, std::size_t, stats::Random&) { return outcome; });
  }

  Value of_run(const engine::RunState& state, std::uintmax_t budget = kReadEverything) const {
    return to_value(
        run_page({state, engine::make_result(state, "r"), dir_.path(), dir_ / "report.html", {}, budget}));
  }

  TempDir dir_;
  const fs::path trial_ = engine::trial_folder("baseline", 1);
};

std::vector<std::int64_t> steps_marked(const Value& line, const char* mark) {
  std::vector<std::int64_t> steps;
  for (const Value& at : line[mark].items())
    steps.push_back(line["x"][static_cast<std::size_t>(at.integer())].integer());
  return steps;
}

TEST_F(Pages, WarmUpAndStallsAreMarkedAndSurviveThinning) {
  for (const int steps : {50, 30'000}) {
    const Value page = of_log(training_log(steps, 37));
    EXPECT_TRUE(
        has_text(page["answer"].text(), "A steady step takes 100 ms. 1 step stalled; the worst, step 37,"));
    const Value line = blocks_in(page, "Steps", "chart").at(0)["lines"][0];
    EXPECT_EQ(steps_marked(line, "warmup"), (std::vector<std::int64_t>{1, 2}));
    EXPECT_EQ(steps_marked(line, "stalls"), std::vector<std::int64_t>{37});
    EXPECT_EQ(line["x"].items().back().integer(), steps);
    EXPECT_LE(line["x"].items().size(), 2200U);
  }
}

TEST_F(Pages, BandwidthIsDrawnAgainstSizeAndNothingElseIs) {
  const Value page = of_log(nccl_tests_log());
  EXPECT_EQ(page["answer"].text(), "Bus bandwidth peaks at 32 GB/s.");
  const Value line = blocks_in(page, "By message size", "chart").at(0)["lines"][0];
  EXPECT_EQ(to_json(line["x"]), "[1024,2048,4096,8192,16384,32768]");
  EXPECT_EQ(line["y"][5].number(), 32);
  EXPECT_TRUE(blocks_in(page, "Steps", "chart").empty());
  EXPECT_TRUE(blocks_in(page, "Evidence", "proof").empty());
}

TEST_F(Pages, AFailureShowsItsLineAmongItsNeighboursWithoutSecrets) {
  for (const char* end : {"\n", "\r\n"}) {
    const Value page =
        of_log(join({"10%\r100%", "HF_TOKEN=planted-secret",
                     "\x1b[31mtorch.OutOfMemoryError: CUDA out of memory.\x1b[0m", "after", ""},
                    end));
    EXPECT_EQ(page["answer"].text(), "The job failed: out-of-memory.");
    const Value excerpt = blocks_in(page, "Evidence", "proof").at(0)["excerpt"];
    EXPECT_EQ(to_json(excerpt["lines"]),
              R"(["100%","HF_TOKEN=**************","torch.OutOfMemoryError: CUDA out of memory.","after"])");
    EXPECT_EQ(excerpt["markedFromEnd"].integer(), 1);
  }
  const Value overwritten = of_log("torch.OutOfMemoryError: CUDA out of memory.\rafter\r");
  EXPECT_TRUE(blocks_in(overwritten, "Evidence", "proof").at(0)["excerpt"].is_null());
  EXPECT_EQ(to_json(last_lines(dir_.write("long", std::string(100'000, 'x') + "\nlast\n\n"))["lines"]),
            R"(["last"])");
}

TEST(Waiting, SharesAreThoseOfTheTimeHeldInCommunication) {
  SimulatedJob job({.ranks = 3});
  job.collective();
  job.compute(0, 100 * kMillisecond);
  job.compute(1, 25 * kMillisecond);
  job.collective();
  const trace::EventTable table = job.finish();
  const trace::WaitingMap map = trace::map_waiting(table, {0, 1, 2, 3}, 4);
  const std::vector<std::vector<double>> expected = {{0, 0, 0, 0}, {0, 1, 1, 1}, {1, 1, 1, 1}};
  for (std::size_t rank = 0; rank < 3; ++rank) {
    for (std::size_t slice = 0; slice < 4; ++slice)
      EXPECT_NEAR(map.ranks.at(rank).slices[slice].share.value_or(-1), expected[rank][slice], 0.02);
  }
  EXPECT_NEAR(map.ranks[1].share.value_or(-1), 0.75, 0.01);
  EXPECT_FALSE(map.ranks[3].share) << "a rank that left no file did not wait for no time";
}

TEST(Waiting, CallsThatOnlyQueueWorkAreNotDrawnAsNoWaiting) {
  const Value page =
      to_value(page_of(simulate({.tensor = 2, .pipeline = 1, .data = 2, .timing = trace::Timing::kEnqueue})));
  EXPECT_TRUE(blocks_in(page, "Waiting", "heatMap").empty());
}

TEST(Waiting, TheTimeOfADumpsFileIsNotTakenForTheEndOfItsWait) {
  trace::EventTable table = simulate({.tensor = 2,
                                      .pipeline = 1,
                                      .data = 2,
                                      .timing = trace::Timing::kEnqueue,
                                      .fault = FindingKind::kHang,
                                      .culprits = {1}});
  table.source = trace::kFlightRecorderReader.source;
  for (auto& rank : table.ranks)
    rank.second.ending = {.last_alive = SimulatedJob::kStart + 1'000'000 * trace::kSecond};
  const trace::WaitingMap map = trace::map_waiting(table, {0, 1}, 20);
  EXPECT_LT(map.length, 1000 * trace::kSecond);
  EXPECT_TRUE(map.ranks.at(0).slices.back().stuck);
  EXPECT_FALSE(map.ranks.at(1).slices.back().stuck);
  for (auto& rank : table.ranks) rank.second.ending.heartbeat = trace::kSecond;
  EXPECT_GT(trace::map_waiting(table, {0, 1}, 20).length, 1000 * trace::kSecond) << "a heartbeat does tell";
}

TEST(PageSize, AThousandRanksFitWithTheirCulpritMarked) {
  for (const FindingKind fault : {FindingKind::kHang, FindingKind::kStraggler}) {
    const Value page = to_value(page_of(simulate({.fault = fault, .culprits = {613}})));
    EXPECT_LT(to_html(page).size(), kLargestPage);
    EXPECT_TRUE(page["answer"].text().starts_with("Rank 613 on ")) << page["answer"].text();
    const Value rows = blocks_in(page, "Waiting", "heatMap").at(0)["rows"];
    ASSERT_EQ(rows.items().size(), 1024U);
    for (const Value& row : rows.items())
      ASSERT_EQ(row["culprit"].text() == name_of(fault), row["rank"].integer() == 613);
    EXPECT_EQ(rows[612]["shades"].text().ends_with('!'), fault == FindingKind::kHang);
    EXPECT_FALSE(rows[613]["shades"].text().ends_with('!'));
  }
}

TEST(PageSize, AThousandCasesFitAndMoreAreCounted) {
  const Value page = to_value(page_of(crowded_run(1000)));
  EXPECT_LT(to_html(page).size(), kLargestPage);
  EXPECT_EQ(blocks_in(page, "Cases", "table").at(0)["rows"].items().size(), 1000U);
  EXPECT_EQ(blocks_in(page, "Evidence", "proof").size(), 1000U);
  const std::string more = to_html(to_value(page_of(crowded_run(1500))));
  EXPECT_LT(more.size(), kLargestPage);
  EXPECT_TRUE(more.find("has 300 cases more") != std::string::npos);
}

TEST_F(Pages, LogsAndTracesBeyondTheBudgetAreLeftForTheCommand) {
  const engine::RunState state = stored_run(training_log(50, 0));
  dir_.write(trial_ / "trace/large", std::string(3000, 'x'));
  EXPECT_EQ(blocks_in(of_run(state), "Steps", "chart").size(), 2U);
  const Value page = of_run(state, 1000);
  EXPECT_TRUE(blocks_in(page, "Steps", "chart").empty());
  EXPECT_TRUE(has_text(to_json(page), "The logs of baseline, trial 1 ("));
  EXPECT_TRUE(has_text(to_json(page), "The trace of baseline, trial 1 ("));
}

TEST_F(Pages, FilesThatCannotBeReadCostOnlyTheirCharts) {
  const engine::RunState state = stored_run("BZh91AY&SY");
  dir_.write(trial_ / "trace/rank0.pt.trace.json", R"({"schemaVersion": 1, "traceEvents": [{"ph)");
  for (const bool is_record_damaged : {false, true}) {
    if (is_record_damaged) dir_.write(trial_ / "node-0.json", "{");
    const Value page = of_run(state);
    EXPECT_EQ(page["answer"].text(), "The trial passed. A steady step takes 100 ms.");
    EXPECT_TRUE(has_text(to_json(page), "The logs of baseline, trial 1 could not be read"));
    EXPECT_TRUE(has_text(to_json(page), "The trace of baseline, trial 1 could not be read"));
  }
}

TEST_F(Pages, TheOddNodeIsNamed) {
  const Value rows =
      blocks_in(of_run(stored_run("", {"6.8", "6.7", "6.8"})), "What differed", "table").at(0)["rows"];
  ASSERT_EQ(rows.items().size(), 2U);
  EXPECT_EQ(to_json(rows[1]), R"(["gpu_driver",{"text":"6.7","tag":"odd","tone":"doubt"},["1",1],"node1"])");
}

TEST_F(Pages, TextStaysOutOfTheMarkupAndReadsBack) {
  Page page{.title = kMarkup, .answer = kMarkup + "\xFF"};
  page.add(kMarkup, {paragraph(kMarkup)});
  write_page(page, dir_ / "p.html");
  const std::string file = read_file(dir_ / "p.html");
  EXPECT_EQ(file.find("<img"), std::string::npos);
  EXPECT_EQ(file.find("<!--"), std::string::npos);
  EXPECT_EQ(blocks_in(read_page(dir_ / "p.html").value(), kMarkup, "paragraph").at(0)["text"].text(),
            kMarkup);
  EXPECT_FALSE(read_page(dir_.write("other.html", "<!doctype html><p>")));
}

}  // namespace
}  // namespace paceline::testing
