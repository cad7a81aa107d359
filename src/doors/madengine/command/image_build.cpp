#include "doors/madengine/command/image_build.h"

#include <fmt/core.h>

#include <cstdlib>
#include <fstream>

#include "base/errors.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/units.h"
#include "doors/madengine/command/madengine.h"
#include "doors/madengine/job/deployment.h"
#include "doors/madengine/repository/cards.h"
#include "doors/madengine/repository/manifest.h"
#include "doors/madengine/repository/secrets.h"
#include "engine/run_folder.h"

namespace paceline::madengine {
namespace {

/// A user's name stays off the command line, but is too often a common word to be masked.
std::string masked_for(std::string_view text, const MadImage& image) {
  Environment secrets = image.recipe.secrets;
  std::erase_if(secrets, [](const auto& each) {
    return each.first.ends_with("_USERNAME") && each.first.find("MAD_SECRETS") == std::string::npos;
  });
  // An argument that was only made from an exported secret shows all but that secret.
  for (const auto& exported : current_environment()) {
    if (exported.second.size() < kShortestSecret || !madengine::is_secret(exported.first, exported.second))
      continue;
    std::erase_if(secrets, [&](const auto& each) {
      return !madengine::is_secret(each.first, each.second) &&
             each.second.find(exported.second) != std::string::npos;
    });
    secrets["$" + exported.first] = exported.second;
  }
  return masked(text, masks_of(secrets));
}

/// Calls `use` with a store whose output goes to the image's log. Secrets are masked there and in errors.
template <typename Use>
void with_logged_store(const MadImage& image, std::ios::openmode mode, Use use) {
  std::ofstream log(image.log, mode);
  const auto note = [&](std::string_view line) {
    const std::string text = masked_for(line, image);
    log << text << std::endl;
    if (!image.is_live) return;
    fmt::print("{}\n", text);
    std::fflush(stdout);
  };
  try {
    use(launch::ImageStore{.output = note});
  } catch (const RunError& error) {
    throw RunError(masked_for(error.what(), image) + "; see " + image.log.string());
  }
}

/// The file in which $MAD_DOCKER_BUILDS keeps a `local_image`, or an empty path.
fs::path archive_of(const Build& build) {
  const auto folder = environment_variable("MAD_DOCKER_BUILDS");
  if (!folder || !is_on(build.image["local_image"], false)) return {};
  return fs::absolute(*folder) / (replaced(replaced(image_of(build), "/", "_"), ":", "_") + ".tar");
}

/// Takes the image from its archive, else from its Dockerfile, else from a registry.
void provide_local_image(const Request& request, const launch::ImageStore& store) {
  const Build& build = request.build;
  const std::string image = image_of(build);
  const std::string dockerfile = build.image["dockerfile"].text();
  launch::provide_image(store, image, archive_of(build), [&] {
    if (fs::is_regular_file(dockerfile) && is_on(build.image["local_image"], false)) {
      build_here({recipe_for(image, dockerfile, build.card, request.context, request.credentials),
                  log_stem(build) + ".build.live.log", request.flags.is_live});
    } else {
      const std::string registry = image.find('/') == std::string::npos ? "dockerhub" : image;
      launch::pull_image(store, image, account_for(registry, request.credentials));
    }
  });
}

void provide_image_here(const Request& request, std::string& image) {
  const std::string& registry = request.flags.registry;
  const launch::ImageStore store{.output = [&](std::string_view line) {
    if (request.flags.is_live) fmt::print("{}\n", line);
  }};
  const auto is_here = [&](const std::string& name) { return !launch::inspect_image(store, name).is_null(); };
  const Value& record = request.build.image;
  const std::string own = first_of({record["docker_image"], request.build.key}).text();
  const bool is_listed = image == record["registry_image"].text();
  if (!is_listed && (registry.empty() || is_on(record["local_image"], false) || is_here(own)))
    return provide_local_image(request, store);
  if (!is_listed) image = pushed_name(own, registry, request.credentials);
  try {
    const std::string source = first_of({record["registry"], registry, image}).text();
    launch::pull_image(store, image, account_for(source, request.credentials));
  } catch (const RunError& error) {
    if (!is_here(image)) image = own;
    if (!is_here(image)) throw;
    warn_once(std::string(error.what()) + "; this machine's " + image + " is used");
  }
}

void name_image_for_cluster(const Request& request, std::string& image) {
  const Value& record = request.build.image;
  if (!record["push_error"].is_null())
    throw RunError("its image was not pushed: " + record["push_error"].text());
  if (is_on(record["local_image"], false) || !record["registry_image"].text().empty()) return;
  if (!request.flags.registry.empty() && !image.empty()) {
    image = pushed_name(image, request.flags.registry, request.credentials);
  } else {
    warn_once(image_of(request.build) +
              " is in no registry, so each node must have it already; build with --registry");
  }
}

void share_image_with_slurm(const Request& request, Container& container) {
  const fs::path archive = archive_of(request.build);
  const std::string path = environment_variable("PATH").value_or("");
  if (find_program("docker", path) || find_program("podman", path)) {
    // Nodes that share the home folder share the login.
    if (const std::string registry = request.build.image["registry"].text(); !registry.empty())
      launch::log_in({}, account_for(registry, request.credentials));
    if (!archive.empty() && !fs::exists(archive)) provide_local_image(request, {});
  }
  if (fs::exists(archive)) container.archive = archive;
}

}  // namespace

launch::ImageRecipe recipe_for(const std::string& name, const std::string& dockerfile, const Value& card,
                               const Value& context, const Value& credentials) {
  launch::ImageRecipe recipe{.name = name,
                             .dockerfile = dockerfile,
                             .context = build_folder(card),
                             .options = {"--network=host"},
                             .pulls_bases = true};
  // Only BuildKit knows this option.
  if (fs::is_directory("docker/common") && read_dockerfile(dockerfile, {}).uses_tools_context)
    recipe.options.insert(recipe.options.end(), {"--build-context", "tools=docker/common"});
  recipe.arguments = recipe.secrets = host_secrets();
  const Environment known = current_environment();
  const Value given = merged(card["docker_build_arg"], context["docker_build_arg"]);
  for (const auto& [key, value] : given.entries()) {
    const auto filled = fill_in_secrets(key, python_text(value), known, warn_once);
    if (!filled.text) continue;
    recipe.arguments[key] = *filled.text;
    if (filled.names_a_secret || is_secret(key, *filled.text)) recipe.secrets[key] = *filled.text;
  }
  for (const auto& [key, value] : credential_variables(card, credentials))
    recipe.arguments[key] = recipe.secrets[key] = value;
  return recipe;
}

Value image_record(const MadImage& image) {
  const launch::ImageRecipe& recipe = image.recipe;
  const DockerfileFacts facts = read_dockerfile(recipe.dockerfile, recipe.arguments);
  Value record = Value::map({{"docker_image", recipe.name},
                             {"dockerfile", recipe.dockerfile},
                             {"base_docker", facts.base_docker},
                             {"docker_sha", ""},
                             {"build_duration", 0},
                             {"build_command", "docker " + shell_command(build_arguments(recipe))},
                             {"log_file", image.log.string()},
                             {"gpu_vendor", first_of({facts.gpu_vendor})}});
  if (!facts.gpu_architecture.empty()) record.set("gpu_architecture", facts.gpu_architecture);
  return record;
}

Value build_here(MadImage image) {
  launch::ImageRecipe& recipe = image.recipe;
  const std::string program = launch::client_of({}).program;
  const DockerfileFacts facts = read_dockerfile(recipe.dockerfile, recipe.arguments);
  for (const std::string& base : facts.bases) {
    if (!recipe.pulls_bases || !launch::is_only_here({}, base)) continue;
    recipe.pulls_bases = false;
    warn_once(base + " cannot be pulled, so this machine's copy is used");
  }
  const double started = monotonic_seconds();
  with_logged_store(image, std::ios::trunc, [&](const auto& store) { launch::build_image(store, recipe); });
  Value record = image_record(image);
  record.set("build_duration", monotonic_seconds() - started);
  record.set("build_command", program + " " + shell_command(build_arguments(recipe)));
  if (recipe.pulls_bases && !facts.base_docker.empty())
    record.set("docker_sha", launch::manifest_digest({}, facts.base_docker));
  return record;
}

Value build_on_slurm(const MadImage& image, const std::string& pushed_as,
                     const launch::RegistryAccount& account, const Value& slurm) {
  const Value settings = merged(slurm, Value::map({{"enable_node_check", false}}));
  Experiment experiment =
      launch::remote_build(image.recipe, pushed_as, account, slurm_target(settings, std::nullopt, warn_once));
  // The job has its own copy of the script, since another build may replace this file while the job waits.
  write_file_atomically("madengine_build_job.sh", experiment.cases.front().job.command.back().text);

  driver::prepare(experiment);
  const fs::path folder = engine::new_run_folder(experiment.name);
  const fs::path output = folder / engine::trial_folder(experiment.cases.front().name, 1) / "rank-0.out";
  driver::Run run = driver::Run::create(folder, std::move(experiment));
  const int signal =
      run.finish({.display = driver::Options::Display::kNews, .live_output = image.is_live}).signal;
  write_file_atomically(image.log, read_file_end(output, 64 * kMebibyte));
  if (signal != 0) throw std::runtime_error("interrupted");
  const Outcome& outcome = *run.state().trials().at(0).outcome;
  if (outcome.status != TrialStatus::kPassed)
    throw RunError("cannot build " + image.recipe.dockerfile + " on Slurm: " + outcome.evidence + "; see " +
                   image.log.string());
  return image_record(image)
      .set("build_duration", outcome.metric(kWallTimeMetric))
      .set("built_on_compute", true);
}

void push_from_here(const MadImage& image, const std::string& pushed_as,
                    const launch::RegistryAccount& account) {
  launch::log_in({}, account);
  with_logged_store(image, std::ios::app,
                    [&](const auto& store) { launch::push_image(store, image.recipe.name, pushed_as); });
}

void provide_image(const Request& request, ModelJob& model) {
  if (model.deployment.is_local()) return provide_image_here(request, model.job().image);
  name_image_for_cluster(request, model.job().image);
  if (model.deployment.kind == Deployment::Kind::kSlurm)
    return share_image_with_slurm(request, model.job().container);
  for (const auto& [name, value] : open_kubernetes(model.record.kubeconfig, request.credentials))
    model.experiment.secrets[name] = value;
}

Environment open_kubernetes(const std::string& kubeconfig, const Value& credentials) {
  // The client falls back on the usual file by itself, and $KUBECONFIG should beat a preset.
  if (!kubeconfig.empty() && kubeconfig != "~/.kube/config") {
    const std::string home = environment_variable("HOME").value_or("");
    setenv("KUBECONFIG", (kubeconfig.starts_with("~/") ? home + kubeconfig.substr(1) : kubeconfig).c_str(),
           1);
  }
  const std::string password = credentials["dockerhub"]["password"].text();
  return password.empty() ? Environment{} : Environment{{kDockerHubPassword, password}};
}

void keep_a_container(Job job, const fs::path& trial_folder) {
  job.container->workdir = kWorkspace;
  const std::string name = "container_" + replaced(replaced(job.container->image, "/", "_"), ":", "_");
  try {
    launch::start_idle_container({.output = [](std::string_view) {}}, job, fs::absolute(trial_folder), name);
    fmt::print("The container {} has the model's image and folders; remove it when you are done.\n", name);
  } catch (const RunError& error) {
    warn_once(error.what());
  }
}

}  // namespace paceline::madengine
