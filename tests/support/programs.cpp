#include "support/programs.h"

#include <unistd.h>

#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "support/places.h"

namespace paceline::testing {

fs::path paceline_program() { return build_dir() / "bin/paceline"; }

std::string plain_path() { return environment_variable("PACELINE_TEST_PATH").value_or("/usr/bin:/bin"); }

std::string plain_python() { return find_program("python3", plain_path()).value(); }

Ran run(std::vector<std::string> arguments, Environment environment, const fs::path& directory) {
  const std::string command = shell_command(arguments);
  Captured captured = run_captured({.arguments = std::move(arguments),
                                    .environment = std::move(environment),
                                    .directory = directory,
                                    .dies_with_parent = true},
                                   590);
  if (captured.timed_out) throw RunError(command + " did not end\n" + captured.out + captured.err);
  return {captured.status.shell_code(), std::move(captured.out), std::move(captured.err)};
}

Ran run_paceline(std::vector<std::string> arguments, Environment environment, const fs::path& directory) {
  arguments.insert(arguments.begin(), paceline_program());
  return run(std::move(arguments), std::move(environment), directory);
}

Environment open_mpi_environment() {
  return {{"OMPI_ALLOW_RUN_AS_ROOT", "1"},
          {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
          {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
          {"OMPI_MCA_mpi_yield_when_idle", "1"},
          {"OMPI_MCA_pml", "ob1"},
          {"OMPI_MCA_btl", "self,vader"},
          {"OMPI_MCA_oob_tcp_if_include", "lo"},
          {"OMPI_MCA_btl_tcp_if_include", "lo"},
          {"PMIX_MCA_ptl_base_if_include", "lo"}};
}

Value read_json(const fs::path& path) { return parse_json(read_file(path), path.string()); }

bool eventually(const std::function<bool()>& condition, double seconds) {
  const double deadline = monotonic_seconds() + seconds;
  while (!condition()) {
    if (monotonic_seconds() > deadline) return false;
    usleep(5000);
  }
  return true;
}

}  // namespace paceline::testing
