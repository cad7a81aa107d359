#include <algorithm>

#include "base/documents/toml.h"
#include "base/text.h"
#include "doors/cloudai/shell.h"
#include "doors/cloudai/workloads/output.h"
#include "doors/cloudai/workloads/workloads.h"

namespace paceline::cloudai {
namespace {

using enum Key::Type;

bool only_starts_up(const std::string& benchmark) {
  return benchmark == "osu_init" || benchmark == "osu_hello";
}

/// Only the collective benchmarks have --full.
bool takes_full(const std::string& benchmark) {
  const auto has = [&](std::string_view part) { return benchmark.find(part) != std::string::npos; };
  return !only_starts_up(benchmark) && !has("_lat") && !has("bw");
}

Program program(const TestRun& run) {
  const std::string benchmark = run.argument("benchmark").text();
  CommandLine line;
  line.value((fs::path(run.argument("benchmarks_dir").text()) / benchmark).string());
  for (const auto& [key, value] : run.arguments().entries()) {
    const bool is_own = key == "docker_image_url" || key == "benchmarks_dir" || key == "benchmark";
    if (!is_own && (key != "full" || takes_full(benchmark))) line.option_or_switch(dashed_flag(key), value);
  }
  return {.command = line.extras(run.test["extra_cmd_args"]).text(),
          .image = run.argument("docker_image_url").text(),
          .needs_mpi = true};
}

Reading read(const TestRun& run) {
  const fs::path log = run.out / "stdout.txt";
  const std::map<std::string_view, std::string> columns = {
      {"latency_us", "avg_lat"}, {"bandwidth_mbps", "mb_sec"}, {"messages_per_s", "messages_sec"}};
  Reading reading{.figures = {{"size"}}};
  Sheet& sheet = reading.figures;
  bool measured = false;
  read_log(log, [&](const logs::Sample& sample) {
    const auto column = columns.find(sample.metric);
    measured = measured || column != columns.end();
    if (column == columns.end() || !sample.size_bytes || sample.part != 1) return;
    if (std::ranges::count(sheet.headings, column->second) == 0) sheet.headings.push_back(column->second);
    if (column->second == sheet.headings[1]) sheet.rows.push_back({std::to_string(*sample.size_bytes)});
    sheet.rows.back().push_back(real_text(sample.value));
  });
  if (!sheet.rows.empty()) reading.files["osu_bench.csv"] = csv_text(sheet);
  if (only_starts_up(run.argument("benchmark").text())) measured = !trim(read_file_end(log, 100)).empty();
  if (!measured) reading.problem = "stdout.txt has no table of results";
  return reading;
}

}  // namespace

Workload osu_bench() {
  return {.name = "OSUBench",
          .arguments = {required("docker_image_url"),
                        required("benchmarks_dir"),
                        required("benchmark"),
                        {"message_size"},
                        {"iterations", kInteger},
                        {"warmup", kInteger},
                        {"mem_limit", kInteger},
                        {"full", kBoolean, true}},
          .passes_unknown_arguments = true,
          .program = program,
          .read = read,
          .comparison = "osu_bench_comparison",
          .compared_by = {"benchmark"}};
}

}  // namespace paceline::cloudai
