// paceline-race [node-check|link-check] CONFIG_JSON [--json]: one rank of race, or of a check. It is apart
// from `paceline` so that it links none of the libraries that a node may lack or have in another version.

#include <climits>
#include <csignal>
#include <cstdio>

#include "base/errors.h"
#include "base/json.h"
#include "base/process.h"
#include "base/unicode.h"
#include "race/checks/checks.h"
#include "race/report.h"
#include "race/session.h"

namespace paceline::race {
namespace {

void publish(const WorkloadReport& report, bool json, bool is_check) {
  const std::string document = to_json(to_value(report)) + "\n";
  const std::string text = json ? document : is_check ? check_to_text(report) : to_text(report);
  const bool printed = std::fputs(text.c_str(), stdout) >= 0 && std::fflush(stdout) == 0;
  const int error = errno;
  if (const auto folder = environment_variable(kTrialDirVariable)) {
    write_file_atomically(fs::path(*folder) / kWorkloadReportFile, document);
  }
  if (!printed) throw RunError(with_errno("cannot write the output", error));
}

int run(std::vector<std::string> arguments) {
  const std::optional<Check> check = arguments.empty() ? std::nullopt : find_check(arguments[0]);
  if (check) arguments.erase(arguments.begin());
  const bool json = arguments.size() == 2 && arguments[1] == "--json";
  if (arguments.size() != 1 && !json) throw InputError("run this through `paceline race`");
  const std::string source = "the " + (check ? name_of(*check) : "race") + " config";
  const Value settings = parse_json(arguments[0], source);
  const Field root(settings, source);
  // A lost peer is an error to report, not a reason to die.
  std::signal(SIGPIPE, SIG_IGN);
  // The transport keeps a descriptor for each peer, and rank 0's store two.
  allow_descriptors(INT_MAX);
  const Outlets outlets{
      .publish = [&](const WorkloadReport& report) { publish(report, json, check.has_value()); },
      .say = [](const std::string& text) { std::fprintf(stderr, "race: %s\n", printable(text).c_str()); }};
  if (!check) return run_rank(read_config(root), current_environment(), outlets);
  return (check == Check::kNode ? check_node : check_link)(read_check_config(*check, root),
                                                           current_environment(), outlets);
}

}  // namespace
}  // namespace paceline::race

int main(int argc, char** argv) {
  return paceline::exit_status_of([&] { return paceline::race::run({argv + 1, argv + argc}); });
}
