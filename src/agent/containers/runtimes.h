#pragma once

#include <string>

#include "job/container.h"

// These functions choose among a machine's container runtimes, and ask one what it can do.
namespace paceline::agent {

/// A ContainerRuntime is the Docker, Podman or Apptainer that a machine has.
struct ContainerRuntime {
  Container::Runtime kind = Container::Runtime::kDocker;
  std::string program;
  /// Root in its containers is the user who starts them.
  bool rootless = false;
  /// It is a rootless Podman that can leave a container the user's groups.
  bool keeps_groups = false;
  /// "; NAME: REASON" for each runtime that came first and does not work.
  std::string passed_over;
};

/// For kAuto, the first runtime that works; a process asks them once, so that all its images are in one
/// store. A runtime that is named, or the only one, is not asked, since using it will tell. Throws RunError
/// when there is none. It also unsets an XDG_RUNTIME_DIR that is of no use on this machine.
ContainerRuntime find_runtime(Container::Runtime wanted);

/// Whether this machine has a runtime that works.
bool has_working_runtime();

/// Fills in `rootless` and `keeps_groups`.
ContainerRuntime with_abilities(ContainerRuntime runtime);

/// Says so when the runtime holds the image and that is for another processor; otherwise it is empty.
std::string architecture_problem(const ContainerRuntime& runtime, const std::string& image);

}  // namespace paceline::agent
