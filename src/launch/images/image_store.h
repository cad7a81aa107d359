#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/containers/container_command.h"
#include "experiment/experiment.h"

// These functions build, pull, push, load and save images with this machine's Docker or Podman. Each throws
// RunError when a command fails.
namespace paceline::launch {

/// An ImageStore says which runtime holds the images, and where the output of its commands goes.
struct ImageStore {
  Container::Runtime runtime = Container::Runtime::kAuto;
  /// Takes the output a line at a time. Without it, the output goes to standard error.
  std::function<void(std::string_view line)> output;
};

/// A RegistryAccount is what `docker login` needs. With no password there is no login.
struct RegistryAccount {
  /// Empty for Docker Hub.
  std::string host;
  std::string user;
  std::string password;
};

/// An ImageRecipe describes one `docker build`.
struct ImageRecipe {
  /// The tag to give the image; may be empty.
  std::string name;
  std::string dockerfile;
  std::string context;
  /// The build arguments. One that is also among `secrets` is only named on the command line.
  Environment arguments;
  /// The variables that the builder gets.
  Environment secrets;
  std::vector<std::string> options;
  bool use_cache = true;
  bool pulls_bases = false;
  /// The folder in which the builder runs; the current one when empty.
  fs::path directory;
};

/// The program that serves the store, which is Docker or Podman.
agent::ContainerRuntime client_of(const ImageStore& store);

/// What follows `docker` in the recipe's command.
std::vector<std::string> build_arguments(const ImageRecipe& recipe);
void build_image(const ImageStore& store, const ImageRecipe& recipe);

/// An experiment whose one job builds the image on a node of `target` and pushes it as `pushed_as`. The job's
/// command is `bash -c SCRIPT`, and the script holds no secret.
Experiment remote_build(const ImageRecipe& recipe, const std::string& pushed_as,
                        const RegistryAccount& account, Target target);

/// The runtime's description of an image, or null when this machine lacks it.
Value inspect_image(const ImageStore& store, const std::string& image);
/// Whether this machine has the image and no registry will give it.
bool is_only_here(const ImageStore& store, const std::string& image);
/// The digest under which `repository` has an image of this machine, or an empty text.
std::string digest_in(const ImageStore& store, const std::string& repository, const std::string& image);
/// The first digest in the manifest that a registry has for the image, or an empty text.
std::string manifest_digest(const ImageStore& store, const std::string& image);

/// Logs in, unless this process has done so before.
void log_in(const ImageStore& store, const RegistryAccount& account);
void pull_image(const ImageStore& store, const std::string& image, const RegistryAccount& account = {});
void tag_image(const ImageStore& store, const std::string& image, const std::string& name);
void rename_image(const ImageStore& store, const std::string& old_name, const std::string& name);
/// Returns the digest of the pushed image, or an empty text when the runtime tells none.
std::string push_image(const ImageStore& store, const std::string& image, const std::string& pushed_as);

/// Sees that this machine has the image: from the file `archive` if that exists, and else through `obtain`.
/// An archive that is named but missing is then saved.
void provide_image(const ImageStore& store, const std::string& image, const fs::path& archive,
                   const std::function<void()>& obtain);

/// Leaves a container running that has the job's image, devices, mounts and literal variables, but nothing to
/// do. It replaces any container of that name.
void start_idle_container(const ImageStore& store, const Job& job, const fs::path& trial_folder,
                          const std::string& name);

}  // namespace paceline::launch
