// The CPU time of a trial in which one rank dies and the others are stopped, beside that of one in which all
// end by themselves. An argument names another build of Paceline to measure.

#include <fmt/core.h>
#include <sys/resource.h>

#include "base/errors.h"
#include "support/benchmark.h"
#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {
namespace {

/// It starts the ranks as torchrun does, and signals them all when one fails.
constexpr const char* kLauncher = R"(#!/bin/bash
for ((rank = 0; rank < NPROC_PER_NODE; rank++)); do RANK=$rank "${@: -2}" & done
wait $! || kill $(jobs -p)
wait
)";

double children_cpu_seconds() {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

double trial_cpu_seconds(const fs::path& program, const char* launcher, int ranks, bool one_dies) {
  const TempDir dir;
  fs::permissions(dir.write("torchrun", kLauncher), fs::perms::owner_all);
  const std::string script = fmt::format("[ $RANK = {} ] || exec sleep {}; sleep 2; exit {}", ranks - 1,
                                         one_dies ? 600 : 0, one_dies ? 1 : 0);
  dir.write("e.yaml",
            fmt::format("launcher: {}\nranks: {}\ncommand: [sh, -c, '{}']", launcher, ranks, script));
  const double before = children_cpu_seconds();
  const Ran ran =
      run({program, "run", "e.yaml", "--out", "run"},
          {{"PATH", dir.path().string() + ":/usr/bin:/bin"}, {"PACELINE_HISTORY", dir / "history.db"}},
          dir.path());
  if (ran.status != (one_dies ? kExitBadNews : kExitGood)) throw RunError(ran.out + ran.err);
  return children_cpu_seconds() - before;
}

bool measure(const fs::path& program) {
  constexpr double kMostRatio = 2;
  bool met = true;
  fmt::print("CPU seconds           one dies  all pass (target: under {} times)\n", kMostRatio);
  for (const char* launcher : {"direct", "torchrun"}) {
    for (const int ranks : {64, 256, 1024}) {
      const double stopped = trial_cpu_seconds(program, launcher, ranks, true);
      const double passed = trial_cpu_seconds(program, launcher, ranks, false);
      fmt::print("{:8} {:4} ranks  {:9.2f} {:9.2f}\n", launcher, ranks, stopped, passed);
      met = met && stopped < kMostRatio * passed;
    }
  }
  return met;
}

}  // namespace
}  // namespace paceline::testing

int main(int argc, char** argv) {
  using namespace paceline::testing;
  return benchmark_status([&] { return measure(argc > 1 ? argv[1] : paceline_program()); });
}
