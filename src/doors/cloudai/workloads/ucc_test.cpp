#include <algorithm>

#include "doors/cloudai/shell.h"
#include "doors/cloudai/workloads/output.h"
#include "doors/cloudai/workloads/workloads.h"
#include "logs/scan/numbers.h"
#include "logs/scan/prefixes.h"

namespace paceline::cloudai {
namespace {

using enum Key::Type;

Program program(const TestRun& run) {
  CommandLine line("/opt/hpcx/ucc/bin/ucc_perftest");
  line.option("-c", run.argument("collective"))
      .option("-b", run.argument("b"))
      .option("-e", run.argument("e"));
  line.option("--gen", run.argument("gen")).shell("-m cuda -F").extras(run.test["extra_cmd_args"]);
  return {.command = line.text(), .image = run.argument("docker_image_url").text(), .needs_mpi = true};
}

/// Rows are known by their form, since libraries' warnings make the heading any number of lines long.
Reading read(const TestRun& run) {
  Reading reading{.figures = {{"Count", "Size (B)", "Time avg (us)", "Time min (us)", "Time max (us)",
                               "Bandwidth avg (GB/s)", "Bandwidth max (GB/s)", "Bandwidth min (GB/s)"}}};
  std::vector<std::string_view> words;
  for_each_line(run.out / "stdout.txt", [&](std::string_view line) {
    logs::split_words(logs::split_prefixes(line).message, words);
    const auto is_cell = [](std::string_view word) { return word == "N/A" || logs::finite_number(word); };
    if (words.size() != reading.figures.headings.size() || !std::ranges::all_of(words, is_cell)) return;
    const auto average = logs::finite_number(words[2]);
    const auto longest = logs::finite_number(words[4]);
    if (!average || !longest) return;
    reading.metrics.insert({{"time-avg", *average}, {"time-max", *longest}});
    reading.figures.rows.emplace_back(words.begin(), words.end());
  });
  return reading;
}

}  // namespace

Workload ucc_test() {
  return {
      .name = "UCCTest",
      .arguments = {required("docker_image_url"),
                    {.name = "collective",
                     .fallback = "alltoall",
                     .choices = {"allgather", "allgatherv", "allreduce", "alltoall", "alltoallv", "barrier",
                                 "bcast", "gather", "gatherv", "reduce", "reduce_scatter", "reduce_scatterv",
                                 "scatter", "scatterv", "memcpy", "reducedt", "reducedt_strided"}},
                    {"b", kScalar, 1},
                    {"e", kScalar, "8M"},
                    {"gen"},
                    {"use_deepep_matrix", kBoolean}},
      .program = program,
      .read = read,
      .metrics = [](const Value&) -> std::vector<WorkloadMetric> { return {{"time-avg"}, {"time-max"}}; },
      .page = "cloudai_ucc_test_bokeh_report.html"};
}

}  // namespace paceline::cloudai
