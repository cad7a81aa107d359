#include "engine/performance.h"

#include <gtest/gtest.h>

#include "support/places.h"

namespace paceline::testing {
namespace {

using Nodes = PerformanceRule::Nodes;

/// Gives the figure of a job whose nodes printed `texts`.
std::string combined(const std::vector<std::string>& texts, Nodes meaning = Nodes::kAuto) {
  const TempDir dir;
  engine::TrialOutput output{dir.path()};
  Job job{.nodes = 0};
  for (const std::string& text : texts) {
    output.files.push_back({{dir.write(std::to_string(job.nodes) + ".out", text)}, job.nodes, "stdout"});
    ++job.nodes;
  }
  Outcome outcome;
  engine::check_performance({.nodes = meaning}, output, job, "", outcome);
  if (outcome.status != TrialStatus::kPassed) {
    EXPECT_EQ(outcome.detectors.failures, std::vector<std::string>{engine::kPassRuleDetector});
    return "none";
  }
  auto& captured = outcome.detectors.captured;
  EXPECT_EQ(outcome.metric(captured["metric"]), std::stod(captured["performance"]));
  return captured["performance"] + " " + captured["metric"];
}

TEST(Performance, TakesTheFirstFigure) {
  EXPECT_EQ(combined({"\xff performance: 14164/s, samples_per_second\nperformance: 2 b"}),
            "14164 samples_per_second");
  EXPECT_EQ(combined({"{'train_samples_per_second': 8.5}"}), "8.5 samples_per_second");
  EXPECT_EQ(combined({"performance: nan a\nperformance: 1,234 a\nperformance: 1e999 a\nperformance: 5"}),
            "none");
}

TEST(Performance, MasksTheSecretsOfTheOutputInATableAndInItsFaults) {
  const TempDir dir;
  const engine::TrialOutput output{.folder = dir.path(), .secrets = {{"hunter22"}}};
  const fs::path table = dir.write("t.csv", "model,performance,metric\nhunter22,5,qps\n");
  Outcome outcome;
  engine::check_performance({.table = "t.csv"}, output, {}, "", outcome);
  EXPECT_EQ(outcome.metric("********_qps"), 5);
  EXPECT_EQ(read_file(table), "model,performance,metric\n********,5,qps\n");

  dir.write(kJobFile, "{}");
  fs::last_write_time(dir / kJobFile, fs::last_write_time(table) - std::chrono::hours(1));
  dir.write("work/own.csv", "hunter22,other\n1,2\n");
  engine::check_performance({.files = {"own.csv"}}, output, {.directory = dir / "work"}, "", outcome);
  EXPECT_EQ(outcome.status, TrialStatus::kFailed);
  EXPECT_TRUE(outcome.evidence.ends_with("it has ********, other")) << outcome.evidence;
}

TEST(Performance, KeepsTheLastNodesFigureAndCountsAGlobalOneOnce) {
  EXPECT_EQ(combined({"", "", "performance: 7 qps"}), "7 qps");
  EXPECT_EQ(combined({"performance: 1000.2 qps", "performance: 999.9 qps"}), "1000.2 qps");
  EXPECT_EQ(combined({"performance: 100 qps", "performance: 110 qps"}), "210 qps");
  EXPECT_EQ(combined({"node_id: 0\nperformance: 5 qps", "node_id: 1\nperformance: 5 qps"}), "10 qps");
  EXPECT_EQ(combined({"node_id: 0\nperformance: 5 qps", "node_id: 0\nperformance: 6 qps"}), "5 qps");
  EXPECT_EQ(combined({"performance: 10 step_ms", "performance: 20 step_ms"}), "15 step_ms");
  EXPECT_EQ(combined({"performance: 10 peak_gb", "performance: 20 peak_gb"}), "20 peak_gb");
  EXPECT_EQ(combined({"performance: 5 qps", "performance: 5 qps"}, Nodes::kPerNode), "10 qps");
  EXPECT_EQ(combined({"performance: 5 qps", "performance: 9 qps"}, Nodes::kGlobal), "5 qps");
}

TEST(Performance, CombinesNodesByTheWholeWordsOfTheMetric) {
  const auto expect = [](const std::string& figure, const std::vector<std::string>& metrics) {
    for (const std::string& metric : metrics)
      EXPECT_EQ(combined({"performance: 10 " + metric, "performance: 20 " + metric}),
                std::string(figure).append(" ").append(metric));
  };
  expect("30", {"frames/s", "embeddings/s", "GB/s", "bytes_per_second", "timesteps/s", "tokens_sec", "Gbps",
                "memory_bandwidth", "parameters"});
  expect("15", {"ms", "s/it", "train_runtime", "stepTime", "p99_latency", "seconds_per_epoch",
                "top1_accuracy", "F1", "eval_loss"});
  expect("20", {"peak_ram", "VRAM", "MiB", "max_memory_allocated", "bytes"});
}

}  // namespace
}  // namespace paceline::testing
