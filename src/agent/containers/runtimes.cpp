#include "agent/containers/runtimes.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <optional>
#include <vector>

#include "base/errors.h"
#include "base/process.h"
#include "base/text.h"
#include "base/unicode.h"
#include "job/architecture.h"

namespace paceline::agent {
namespace {

using Runtime = Container::Runtime;

Captured ask_runtime(const ContainerRuntime& runtime, std::vector<std::string> words) {
  constexpr double kPatienceSeconds = 30;
  words.insert(words.begin(), runtime.program);
  return run_captured({.arguments = std::move(words)}, kPatienceSeconds);
}

/// Slurm carries the login node's XDG_RUNTIME_DIR to nodes that lack the folder. Rootless Podman stops at
/// that, but finds a place of its own when the variable is unset.
void forget_foreign_runtime_folder() {
  const auto folder = environment_variable("XDG_RUNTIME_DIR");
  struct stat status{};
  if (folder && (stat(folder->c_str(), &status) != 0 || status.st_uid != geteuid()))
    unsetenv("XDG_RUNTIME_DIR");
}

std::vector<ContainerRuntime> installed_runtimes(Runtime wanted) {
  forget_foreign_runtime_folder();
  const std::vector<ContainerRuntime> known = {{Runtime::kDocker, "docker"},
                                               {Runtime::kPodman, "podman"},
                                               {Runtime::kApptainer, "apptainer"},
                                               {Runtime::kApptainer, "singularity"}};
  std::vector<ContainerRuntime> installed;
  for (ContainerRuntime runtime : known) {
    if (wanted != Runtime::kAuto && wanted != runtime.kind) continue;
    const auto path = find_program(runtime.program);
    if (!path) continue;
    // Some systems call Podman docker.
    const bool is_podman =
        fs::canonical(*path).filename() == "podman" ||
        (fs::file_size(*path) < 4096 && read_file(*path).find("podman") != std::string::npos);
    if (is_podman) runtime.kind = Runtime::kPodman;
    installed.push_back(std::move(runtime));
  }
  return installed;
}

/// Docker's `version` needs the daemon, and Podman's `info` its storage and a user namespace.
std::optional<std::string> why_unusable(const ContainerRuntime& runtime) {
  const char* question = runtime.kind == Runtime::kPodman ? "info" : "version";
  const Captured answer = ask_runtime(runtime, {question});
  if (answer.status.ok()) return std::nullopt;
  if (answer.timed_out) return "it does not answer";
  const std::string said = printable(trim(split(trim(answer.err), '\n').back()));
  return said.empty() ? "it " + answer.status.describe() : shortened(said, 300);
}

/// Its program is empty when none works.
const ContainerRuntime& first_working_runtime() {
  static const ContainerRuntime first = [] {
    std::string passed_over;
    for (ContainerRuntime runtime : installed_runtimes(Runtime::kAuto)) {
      runtime.passed_over = passed_over;
      const auto reason = why_unusable(runtime);
      if (!reason) return runtime;
      passed_over += "; " + runtime.program + ": " + *reason;
    }
    return ContainerRuntime{.passed_over = passed_over};
  }();
  return first;
}

}  // namespace

ContainerRuntime find_runtime(Runtime wanted) {
  if (wanted == Runtime::kPyxis)
    throw RunError("the runtime pyxis is part of Slurm, so it needs a slurm target");
  const std::vector<ContainerRuntime> installed = installed_runtimes(wanted);
  if (installed.empty()) {
    throw RunError(host_name() + " has no " +
                   (wanted == Runtime::kAuto ? "docker, podman or apptainer" : name_of(wanted)) +
                   " on its PATH");
  }
  if (wanted != Runtime::kAuto || installed.size() == 1) return installed.front();
  const ContainerRuntime& first = first_working_runtime();
  if (first.program.empty())
    throw RunError("no container runtime works on " + host_name() + first.passed_over);
  return first;
}

bool has_working_runtime() { return !first_working_runtime().program.empty(); }

ContainerRuntime with_abilities(ContainerRuntime runtime) {
  if (geteuid() == 0) return runtime;
  runtime.rootless = runtime.kind != Runtime::kDocker ||
                     ask_runtime(runtime, {"info", "--format={{.SecurityOptions}}"}).out.find("rootless") !=
                         std::string::npos;
  // Only crun knows how, and a remote Podman refuses the option.
  runtime.keeps_groups =
      runtime.kind == Runtime::kPodman &&
      trim(ask_runtime(runtime, {"info", "--format={{.Host.OCIRuntime.Name}} {{.Host.ServiceIsRemote}}"})
               .out) == "crun false";
  return runtime;
}

std::string architecture_problem(const ContainerRuntime& runtime, const std::string& image) {
  const std::string own(kOwnArchitecture.label);
  const Captured answer = ask_runtime(runtime, {"image", "inspect", "--format={{.Architecture}}", image});
  const std::string images = printable(trim(answer.out));
  if (!answer.status.ok() || images.empty() || images == own || images == kOwnArchitecture.machine) return "";
  return "the image " + image + " is for " + images + " processors, but " + host_name() + " is " + own;
}

}  // namespace paceline::agent
