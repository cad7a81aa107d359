#include "selftest/selftest.h"

#include <cstdio>

#include "base/command.h"
#include "base/errors.h"
#include "base/unicode.h"
#include "engine/run_folder.h"

namespace paceline::cli {
namespace {

fs::path choose_folder(const Arguments& arguments) {
  const auto given = arguments.value("--out");
  if (!given) return engine::new_run_folder("selftest");
  if (given->empty()) throw InputError("--out needs the name of a folder");
  std::error_code error;
  if (fs::exists(*given, error) && !(fs::is_directory(*given, error) && fs::is_empty(*given, error)))
    throw InputError(printable(*given) + " is in use; give --out a new or empty folder");
  return *given;
}

int run_selftest(const Arguments& arguments) {
  selftest::Settings settings{
      .installation = {fs::read_symlink("/proc/self/exe"), installed_file("paceline-selftest"),
                       installed_file("selftest_pytorch_job.py")},
      .checks = selftest::plan_checks(arguments.values("--only"))};
  settings.folder = choose_folder(arguments);
  return selftest::run_selftest(settings, [](const std::string& text) {
    if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0)
      throw RunError(with_errno("cannot write the output"));
  });
}

}  // namespace

Command selftest_command() {
  return {.name = "selftest",
          .summary = "Prove Paceline on this machine's GPUs, with planted faults, in under ten minutes",
          .options = {{"--out", "DIR", "Where the traces stay (default: paceline-runs/selftest-TIME)"},
                      {.names = "--only",
                       .value_name = "PREFIX",
                       .help = "Only the checks whose names begin so, such as nccl or tcp/straggler",
                       .repeatable = true}},
          .footer =
              "One GPU is enough. With none, the checks run over TCP, MPI and PyTorch's Gloo.\n"
              "Exits with 1 on a wrong answer, and with 3 when a check could not be run.",
          .run = run_selftest};
}

}  // namespace paceline::cli
