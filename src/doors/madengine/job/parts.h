#pragma once

#include <set>

#include "doors/madengine/job/model_job.h"

// The parts of `make_model_job`, each of which adds to the plan's job. Later variables beat earlier ones.
namespace paceline::madengine {

/// Where the repository is mounted when the workspace is a copy of it.
inline constexpr const char* kRepositoryInside = "/.paceline-repository";

/// What a `$` means in a variable's value, besides naming a secret.
enum class Dollar { kText, kName, kShell };
/// A map of variables that the user wrote.
void add_variables(const Request& request, const Value& map, Dollar dollar, ModelJob& model,
                   Warnings& warnings);

/// Presets, this machine's own, the MAD_ ones, and `env_vars`.
void add_usual_variables(const Request& request, ModelJob& model, Warnings& warnings);
/// `docker_env_vars`, secrets and credentials.
void add_docker_variables(const Request& request, ModelJob& model, Warnings& warnings);
/// `additional_docker_run_options`, of which `-e` becomes a variable.
void add_run_options(const Request& request, ModelJob& model, Warnings& warnings);

/// The image, the mounts and madengine's own options, which go before the card's.
void describe_container(const Request& request, ModelJob& model);

/// A pre- or post-script: a file of the repository with its arguments, or with no `path` just shell text.
struct Script {
  std::string path;
  std::string args;
};
struct Scripts {
  std::vector<Script> before;
  std::vector<Script> after;
};
std::vector<Script> scripts_in(const Value& list);

/// Returns the tools' own scripts.
Scripts add_tools(const Request& request, ModelJob& model, Warnings& warnings);

/// `shipped` gets the repository's files that the steps need.
void add_data(const Request& request, ModelJob& model, std::set<fs::path>& shipped, Warnings& warnings);

/// Puts these files and folders of the repository into the job, for nodes that share no storage.
void ship_files(const std::set<fs::path>& paths, ModelJob& model, Warnings& warnings);

}  // namespace paceline::madengine
