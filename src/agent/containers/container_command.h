#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/run_job.h"

// The command line that starts a job's container on a node.
namespace paceline::agent {

/// Where the second agent finds the payload and the trial's folder.
inline constexpr const char* kPayloadInside = "/.paceline/kit";
inline constexpr const char* kTrialInside = "/.paceline/trial";

struct ContainerRuntime {
  Container::Runtime kind = Container::Runtime::kDocker;
  std::string program;
  /// Root in its containers is the user who starts them.
  bool rootless = false;
};

/// Looks only at the PATH, and so leaves `rootless` false. Throws RunError when this machine lacks it.
ContainerRuntime find_runtime(Container::Runtime wanted);

/// Whether it is the path of an image for Apptainer or Enroot.
bool is_image_file(const std::string& image);
/// "host:5000/a/b" from "host:5000/a/b:tag" or "host:5000/a/b@DIGEST".
std::string without_tag(const std::string& image);

/// What of a node decides the command. Tests describe other nodes with it.
struct ContainerHost {
  ContainerRuntime runtime;
  Environment variables;
  fs::path payload;
  fs::path root = "/";
  unsigned user = 0;
  unsigned group = 0;
  bool may_lock_all_memory = false;
};
ContainerHost this_host(Container::Runtime wanted);

struct ContainerCommand {
  std::vector<std::string> arguments;
  /// The node's variables that hold inside too. They travel with the job, not on the command line.
  Environment variables;
};
ContainerCommand container_command(const Job& job, const Placement& placement, const ContainerHost& host);

std::string container_name(const std::string& job_id, int node);

/// The user's mounts with absolute sources, after the job's directory where that is mounted.
std::vector<Mount> job_mounts(const Job& job);

/// Where the steps run once inside; empty for the image's own choice.
std::string directory_inside(const Job& job);

}  // namespace paceline::agent
