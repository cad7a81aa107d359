// A dry run of a 1,000-point sweep, beside the time that `cp -r` takes to write the same files.

#include <fmt/core.h>

#include <algorithm>

#include "base/errors.h"
#include "base/units.h"
#include "support/benchmark.h"
#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {
namespace {

constexpr const char* kScenario = R"(name = "sweep"
[[Tests]]
id = "points"
name = "megatron"
description = ""
test_template_name = "MegatronRun"
num_nodes = 2
[Tests.cmd_args]
docker_image_url = "registry.example#team/megatron:1"
run_script = "/src/pretrain_gpt.py"
micro_batch_size = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
num_layers = [2, 4, 6, 8, 10, 12, 14, 16, 18, 20]
seed = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
)";

double seconds_to_run(const std::vector<std::string>& arguments, const fs::path& directory) {
  const double start = monotonic_seconds();
  const Ran ran = run(arguments, {}, directory);
  if (ran.status != 0) throw RunError(ran.err);
  return monotonic_seconds() - start;
}

bool measure() {
  constexpr double kTargetSeconds = 1;
  std::vector<double> own(5);
  std::vector<double> copies(own.size());
  const TempDir dir;
  const fs::path scenario = dir.write("sweep.toml", kScenario);
  for (std::size_t round = 0; round < own.size(); ++round) {
    const std::string out = std::to_string(round);
    own[round] = seconds_to_run(
        {paceline_program(), "cloudai", "dry-run", "--system-config",
         source_dir() / "examples/cloudai/slurm.toml", "--test-scenario", scenario, "--output-dir", out},
        dir.path());
    if (!fs::exists(fs::directory_iterator(dir / out)->path() / "points/0/1000/cloudai_sbatch_script.sh"))
      throw RunError("the last point has no script");
    copies[round] = seconds_to_run({"cp", "-r", out, out + "-copy"}, dir.path());
  }
  std::ranges::sort(own);
  std::ranges::sort(copies);
  fmt::print("dry run of 1,000 points  {:.2f} s (target: under {})\ncp -r of its files       {:.2f} s\n",
             own[2], kTargetSeconds, copies[2]);
  return own[2] < kTargetSeconds;
}

}  // namespace
}  // namespace paceline::testing

int main() { return paceline::testing::benchmark_status(paceline::testing::measure); }
