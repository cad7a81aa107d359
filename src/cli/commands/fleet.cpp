#include "cli/experiments.h"

namespace paceline::cli {

Command fleet_command() {
  return {
      .name = "fleet",
      .summary = "Test the nodes of a cluster, and say which to drain and why",
      .options = experiment_options({"FILE", "--out", "--target", "--dry-run"}),
      .takes_command = true,
      .run = [](const Arguments& arguments) { return run_loaded(load_experiment(arguments), arguments); }};
}

}  // namespace paceline::cli
