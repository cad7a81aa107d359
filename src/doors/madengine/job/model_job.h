#pragma once

#include <set>
#include <string>
#include <vector>

#include "doors/madengine/job/record.h"

// `make_model_job` translates a card into an experiment. The other functions are its parts, each of which
// adds to the job. A variable that is set later beats an earlier one.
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

  /// Makes a variable whose value is not written down.
  Variable secret(const std::string& name, const std::string& value);
  /// Sets a variable for all steps. A secret's value is kept out of the job.
  void set_variable(const std::string& name, const std::string& value);
};

/// Makes the command that calls node.sh with these words.
std::vector<Text> node_command(const std::vector<std::string>& words);

/// Shell text that runs a script of the model's folder by bash, or by sh in an image without bash.
std::string script_line(const std::string& name, const std::string& args);

/// Throws InputError for bad or unsupported settings, and ModelError.
ModelJob make_model_job(const Request& request);

/// Where the repository is mounted when the workspace is a copy of it.
inline constexpr const char* kRepositoryInside = "/.paceline-repository";

/// Dollar says what a `$` means in a variable's value, besides naming a secret.
enum class Dollar { kText, kName, kShell };
/// Adds a map of variables that the user wrote.
void add_variables(const Request& request, const Value& map, Dollar dollar, ModelJob& model);

/// Adds the preset variables, those copied from this machine, the MAD_ ones, and `env_vars`.
void add_usual_variables(const Request& request, ModelJob& model);
/// Adds `docker_env_vars`, secrets and credentials.
void add_docker_variables(const Request& request, ModelJob& model);
/// Adds `additional_docker_run_options`, of which `-e` becomes a variable.
void add_run_options(const Request& request, ModelJob& model);

/// Sets the image, the mounts and madengine's own options, which go before the card's.
void describe_container(const Request& request, ModelJob& model);

/// Scripts holds those that run before the model and those that run after it. Each is a map with the `path`
/// of a file of the repository and its `args`, or with only shell text as `args`.
struct Scripts {
  Value::List before;
  Value::List after;
};

/// Returns the context's scripts, with the tools' own around them.
Scripts add_tools(const Request& request, ModelJob& model);

/// `shipped` gets the repository's files that the steps need.
void add_data(const Request& request, ModelJob& model, std::set<fs::path>& shipped);

/// Puts these files and folders of the repository into the job, for nodes that share no storage.
void ship_files(const std::set<fs::path>& paths, ModelJob& model, const Warn& warn);

}  // namespace paceline::madengine
