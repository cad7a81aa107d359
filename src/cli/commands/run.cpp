#include <fmt/core.h>

#include "base/process.h"
#include "base/unicode.h"
#include "cli/experiments.h"

namespace paceline::cli {
namespace {

int run_experiment(const Arguments& arguments) { return run_loaded(load_experiment(arguments), arguments); }

int run_demo(Arguments arguments) {
  const std::string file = fs::canonical(installed_file("../../share/paceline/examples/demo.yaml"));
  fmt::print(stderr, "Running {}\n", printable(file));
  arguments.given["FILE"] = {file};
  return run_experiment(arguments);
}

}  // namespace

Command run_command() {
  return {.name = "run",
          .summary = "Run an experiment, an aorta recipe, a batch script or a command, and judge its cases",
          .options = experiment_options(),
          .takes_command = true,
          .footer =
              "A command after -- is run once for each rank, with torchrun's variables:\n"
              "  paceline run --ranks 8 --try nccl_p2p_disable,hsa_no_sdma -- python3 train.py\n"
              "`paceline mitigations` lists the names. After a batch script, -- starts its arguments:\n"
              "  paceline run --hang-timeout 5m job.sbatch -- config.yaml",
          .run = run_experiment};
}

Command demo_command() {
  return {.name = "demo",
          .summary = "Plant a fault on one of four ranks, then name the rank and find the cure; needs no GPU",
          .options = {{"--out", "DIR", "The run's folder (default: paceline-runs/demo-TIME)"}},
          .run = run_demo};
}

}  // namespace paceline::cli
