#include <cstdio>
#include <exception>

#include "base/errors.h"
#include "cli/command.h"

int main(int argc, char** argv) {
  using namespace paceline;
  try {
    const cli::Command program{
        .name = "paceline",
        .summary =
            "Runs and measures distributed AI workloads, names the rank and the cause when one is slow,\n"
            "wrong or hung, and finds the setting that cures it.",
        .footer = "Exit status: 0 good news, 1 bad news, 2 bad usage or input, 3 could not run.",
        .subcommands = cli::all_commands()};
    const int status = cli::parse_and_run(program, {argv + 1, argv + argc});
    if (std::fflush(stdout) != 0) throw RunError(with_errno("cannot write the output"));
    return status;
  } catch (const InputError& error) {
    std::fprintf(stderr, "paceline: %s\n", error.what());
    return kExitBadInput;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "paceline: %s\n", error.what());
    return kExitCouldNotRun;
  }
}
