#include "cli/experiments.h"

namespace paceline::cli {

Command bisect_command() {
  return {
      .name = "bisect",
      .summary = "Find the first bad commit or case, even when it fails only sometimes",
      .options = experiment_options({"FILE", "--out", "--target", "--dry-run"}),
      .takes_command = true,
      .run = [](const Arguments& arguments) { return run_loaded(load_experiment(arguments), arguments); }};
}

}  // namespace paceline::cli
