#pragma once

#include <map>
#include <string>
#include <vector>

#include "doors/madengine/job/deployment.h"
#include "experiment/experiment.h"

namespace paceline::madengine {

/// A `gpu_info_*_profiler`.
struct Sampler {
  bool is_power = true;
  /// Empty for all.
  std::vector<std::string> devices;
  std::string file;
};

/// One model's experiment, and what is needed to read its outcome as madengine would.
struct Plan {
  Build build;
  Deployment deployment;
  Experiment experiment;

  /// The repository itself is the container's workspace.
  bool is_in_place = false;
  /// As the card names it, from the workspace.
  std::string results_file;
  fs::path script_folder;
  std::string args;
  std::vector<std::string> data_providers;
  std::vector<std::string> tools;
  std::vector<Sampler> samplers;
  std::string library_trace_file = "library_trace.csv";

  JobSpec& job() { return experiment.cases.front().job; }
  const JobSpec& job() const { return experiment.cases.front().job; }

  /// A variable whose value is not written down.
  Variable secret(const std::string& name, const std::string& value);
  /// For all steps. A secret's value is kept out of the job.
  void set_variable(const std::string& name, const std::string& value);
};

/// Where node.sh leaves what it found on one node, below the trial's folder.
std::string node_folder_name(int node);

/// Calls node.sh.
std::vector<Text> node_command(const std::vector<std::string>& words);

/// Shell text that runs a script of the model's folder by bash, or by sh in an image without bash.
std::string script_line(const std::string& name, const std::string& args);

/// Throws InputError for bad or unsupported settings, and ModelError.
Plan make_plan(const Request& request, Warnings& warnings);

/// The image that the manifest asks for.
std::string image_of(const Build& build);

}  // namespace paceline::madengine
