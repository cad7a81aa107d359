#include "step_loop.h"

#include <algorithm>
#include <cmath>

#include "simulated_job.h"
#include "trace/analysis/diagnose.h"

namespace paceline::testing {

using namespace trace;

namespace {

constexpr double kMeanWork = 10 * kMillisecond;

/// The mean is 1.
double draw(StepLoop::Work work, stats::Random& random) {
  switch (work) {
    case StepLoop::Work::kEven:
      return std::max(0.0, 1 + 0.1 * random.normal());
    case StepLoop::Work::kUniform:
      return 2 * random.uniform();
    case StepLoop::Work::kExponential:
      return -std::log1p(-random.uniform());
    case StepLoop::Work::kLogNormal:
      return std::exp(random.normal() - 0.5);
    default:
      return std::pow(1 - random.uniform(), -1 / 1.5) / 3;
  }
}

}  // namespace

EventTable simulate(const StepLoop& loop) {
  using enum StepLoop::Layout;
  SimulatedJob job({.ranks = loop.ranks, .seed = loop.seed});
  stats::Random random(stats::mix(loop.seed, "work"));
  const int parts = loop.layout == kLayers ? 8 : loop.layout == kBuckets ? 4 : 1;
  std::vector<double> loads(static_cast<std::size_t>(loop.ranks));
  for (int step = 0; step < loop.steps; ++step) {
    const bool has_barriers = loop.has_barriers && loop.has_barriers(step);
    if (has_barriers) job.collective(SimulatedJob::kWorld, {.kind = OperationKind::kBarrier});
    for (int rank = 0; rank < loop.ranks && loop.pause; ++rank) job.compute(rank, loop.pause(rank, step));
    if (has_barriers) job.collective(SimulatedJob::kWorld, {.kind = OperationKind::kBarrier});

    for (int part = 0; part < parts; ++part) {
      for (int rank = 0; rank < loop.ranks; ++rank) {
        double& load = loads[static_cast<std::size_t>(rank)];
        if (part == 0 || loop.layout == kBuckets) load = draw(loop.work, random);
        const double time = load * kMeanWork * (rank == loop.slow_rank ? loop.slowdown : 1);
        job.compute(rank, static_cast<Nanoseconds>(time * (1 + 0.01 * random.normal())));
      }
      job.collective(SimulatedJob::kWorld,
                     {.bytes = std::uint64_t{1024} << (loop.layout == kBuckets ? part : 0)});
    }
    for (int more = 0; more < 3 && loop.layout == kBackToBack; ++more) job.collective();
  }
  return job.finish();
}

Verdicts count_verdicts(StepLoop loop, int runs) {
  const std::uint64_t seed = loop.seed;
  Verdicts verdicts;
  for (int run = 0; run < runs; ++run) {
    loop.seed = stats::mix(seed, static_cast<std::uint64_t>(run));
    EventTable table = simulate(loop);
    const std::vector<Finding> findings = diagnose(table).findings;
    if (!findings.empty()) ++verdicts.findings;
    if (findings.size() == 1 && findings[0].kind == FindingKind::kStraggler &&
        findings[0].ranks == std::vector{loop.slow_rank})
      ++verdicts.exact;
  }
  return verdicts;
}

}  // namespace paceline::testing
