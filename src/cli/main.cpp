#include <cstdio>
#include <string_view>

#include "base/program_main.h"
#include "cli/program.h"

namespace paceline::cli {
namespace {

/// Through a link named after a replaced tool, the program is that tool's command line.
std::vector<std::string> words_of(int argc, char** argv) {
  if (argc == 0) return {};
  std::vector<std::string> words(argv + 1, argv + argc);
  std::string_view name = argv[0];
  name.remove_prefix(name.rfind('/') + 1);
  if (name == "aorta" || name == "cloudai" || name == "madengine") words.emplace(words.begin(), name);
  return words;
}

}  // namespace
}  // namespace paceline::cli

int main(int argc, char** argv) {
  using namespace paceline;
  return exit_status_of([&] {
    const int status = cli::parse_and_run(cli::program(), cli::words_of(argc, argv));
    if (std::fflush(stdout) != 0) throw RunError(with_errno("cannot write the output"));
    return status;
  });
}
