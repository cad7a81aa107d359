// paceline-race CONFIG_JSON [--json]: one rank. It is apart from `paceline` so that it links none of
// the libraries that a node may lack or have in another version.

#include <climits>
#include <csignal>
#include <cstdio>

#include "base/errors.h"
#include "base/json.h"
#include "base/process.h"
#include "base/unicode.h"
#include "race/report.h"
#include "race/session.h"

namespace paceline::race {
namespace {

void publish(const WorkloadReport& report, bool json) {
  const std::string document = to_json(to_value(report)) + "\n";
  const bool printed =
      std::fputs((json ? document : to_text(report)).c_str(), stdout) >= 0 && std::fflush(stdout) == 0;
  const int error = errno;
  if (const auto folder = environment_variable(kTrialDirVariable)) {
    write_file_atomically(fs::path(*folder) / kWorkloadReportFile, document);
  }
  if (!printed) throw RunError(with_errno("cannot write the output", error));
}

int run(const std::vector<std::string>& arguments) {
  const bool json = arguments.size() == 2 && arguments[1] == "--json";
  if (arguments.size() != 1 && !json) throw InputError("run this through `paceline race`");
  const Value settings = parse_json(arguments[0], "the race config");
  const Config config = read_config(Field(settings, "the race config"));
  // A lost peer is an error to report, not a reason to die.
  std::signal(SIGPIPE, SIG_IGN);
  // The transport keeps a descriptor for each peer, and rank 0's store two.
  allow_descriptors(INT_MAX);
  return run_rank(
      config, current_environment(),
      {.publish = [&](const WorkloadReport& report) { publish(report, json); },
       .say = [](const std::string& text) { std::fprintf(stderr, "race: %s\n", printable(text).c_str()); }});
}

}  // namespace
}  // namespace paceline::race

int main(int argc, char** argv) {
  return paceline::exit_status_of([&] { return paceline::race::run({argv + 1, argv + argc}); });
}
