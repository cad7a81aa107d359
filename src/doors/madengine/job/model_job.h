#pragma once

#include <string>
#include <vector>

#include "doors/madengine/job/record.h"

namespace paceline::madengine {

/// A ModelJob is one model's experiment, with the record from which its files are written afterwards.
struct ModelJob {
  Deployment deployment;
  Experiment experiment;
  ModelRecord record;
  /// The repository itself is the container's workspace, and not a copy of it.
  bool is_in_place = false;

  JobSpec& job() { return experiment.cases.front().job; }
  const JobSpec& job() const { return experiment.cases.front().job; }

  /// A variable whose value is not written down.
  Variable secret(const std::string& name, const std::string& value);
  /// For all steps. A secret's value is kept out of the job.
  void set_variable(const std::string& name, const std::string& value);
};

/// Calls node.sh.
std::vector<Text> node_command(const std::vector<std::string>& words);

/// Shell text that runs a script of the model's folder by bash, or by sh in an image without bash.
std::string script_line(const std::string& name, const std::string& args);

/// Throws InputError for bad or unsupported settings, and ModelError.
ModelJob make_model_job(const Request& request, Warnings& warnings);

}  // namespace paceline::madengine
