#include <fmt/core.h>

#include "base/command.h"
#include "base/process.h"
#include "base/unicode.h"

namespace paceline::cli {

Command run_command();

namespace {

int run_demo(Arguments arguments) {
  const std::string file = fs::canonical(installed_file("../../share/paceline/examples/demo.yaml"));
  fmt::print(stderr, "Running {}\n", printable(file));
  arguments.given["FILE"] = {file};
  return run_command().run(arguments);
}

}  // namespace

Command demo_command() {
  return {.name = "demo",
          .summary = "Plant a fault on one of four ranks, then name the rank and find the cure; needs no GPU",
          .options = {{"--out", "DIR", "The run's folder (default: paceline-runs/demo-TIME)"}},
          .run = run_demo};
}

}  // namespace paceline::cli
