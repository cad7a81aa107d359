#include "samples.h"

#include <fmt/core.h>

#include "engine/simulation.h"
#include "report/html/sections.h"

namespace paceline::testing {

std::string training_log(int steps, int stall) {
  std::string log;
  for (int step = 1; step <= steps; ++step) {
    log += fmt::format(" iteration {}/{} | elapsed time per iteration (ms): {}.0 | lm loss: {:.4f} |\n", step,
                       steps,
                       step <= 2       ? 5000
                       : step == stall ? 900
                                       : 100,
                       2 + 9.0 / step);
  }
  return log;
}

std::string nccl_tests_log() {
  std::string log =
      "#  size  count  type  redop  root  time  algbw  busbw  #wrong  time  algbw  busbw  #wrong\n"
      "#  (B)  (elements)  (us)  (GB/s)  (GB/s)  (us)  (GB/s)  (GB/s)\n";
  for (int size = 1; size <= 32; size *= 2) {
    log += fmt::format("  {0}  {1}  float  sum  -1  1.02  {2}.00  {2}.00  0  1.02  {2}.00  {2}.00  0\n",
                       1024 * size, 256 * size, size);
  }
  return log;
}

report::html::Page page_of(const engine::RunState& state) {
  return report::html::run_page({state, engine::make_result(state, "gone"), "gone", "gone/report.html"});
}

report::html::Page page_of(trace::EventTable table) {
  const trace::Diagnosis diagnosis = trace::diagnose(table);
  report::html::Page page{.title = "simulated", .answer = report::html::answer_for(diagnosis)};
  report::html::add_trace_sections(page, table, diagnosis, "");
  return page;
}

engine::RunState crowded_run(int cases) {
  Experiment experiment = cases_to_try(cases - 1);
  experiment.design = Fixed{.trials = 2};
  for (Case& each : experiment.cases) each.name += std::string(80, 'n');
  return simulate(experiment, 1, [&](const Case& of, std::size_t tick, stats::Random& random) {
    Outcome outcome = passes_unless(tick < static_cast<std::size_t>(cases), 1 + random.uniform());
    outcome.evidence = of.name + std::string(500, 'e');
    for (int metric = 0; metric < 20; ++metric)
      outcome.metrics[fmt::format("metric_{}", metric)] = random.uniform();
    return outcome;
  });
}

std::vector<Value> blocks_in(const Value& content, const std::string& heading, const std::string& type) {
  std::vector<Value> blocks;
  for (const Value& section : content["sections"].items()) {
    for (const Value& block : section["blocks"].items()) {
      if (section["heading"].text().starts_with(heading) && block["type"].text() == type)
        blocks.push_back(block);
    }
  }
  return blocks;
}

}  // namespace paceline::testing
