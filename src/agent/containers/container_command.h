#pragma once

#include <string>
#include <vector>

#include "agent/containers/runtimes.h"
#include "agent/run_job.h"

// These functions make the command line that starts a job's container on a node.
namespace paceline::agent {

/// Where the agent inside a container finds the payload and the trial's folder.
inline constexpr const char* kPayloadInside = "/.paceline/kit";
inline constexpr const char* kTrialInside = "/.paceline/trial";

/// Whether the image's name is the path of a file for Apptainer or Enroot.
bool is_image_file(const std::string& image);
/// "host:5000/a/b" from "host:5000/a/b:tag" or "host:5000/a/b@DIGEST".
std::string without_tag(const std::string& image);

/// A ContainerHost holds the facts about a node that decide the command. Tests describe other nodes with it.
struct ContainerHost {
  ContainerRuntime runtime;
  Environment variables;
  fs::path payload;
  fs::path root = "/";
  unsigned user = 0;
  unsigned group = 0;
  /// The user's supplementary groups.
  std::vector<unsigned> other_groups;
  bool may_lock_all_memory = false;
};
ContainerHost this_host(Container::Runtime wanted);

/// A ContainerCommand starts one job's container.
struct ContainerCommand {
  std::vector<std::string> arguments;
  /// The node's variables that hold inside too. They travel with the job, not on the command line.
  Environment variables;
};
ContainerCommand container_command(const Job& job, const Placement& placement, const ContainerHost& host);

std::string container_name(const std::string& job_id, int node);

/// The job's mounts with absolute sources: its own directory where that is mounted, and then the user's.
std::vector<Mount> job_mounts(const Job& job);

/// Where the steps run once inside; empty for the image's own choice.
std::string directory_inside(const Job& job);

}  // namespace paceline::agent
