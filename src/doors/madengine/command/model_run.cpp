#include "doors/madengine/command/model_run.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "doors/madengine/command/common.h"
#include "doors/madengine/command/image_build.h"
#include "doors/madengine/job/cluster_targets.h"
#include "doors/madengine/repository/credentials.h"
#include "doors/madengine/repository/dockerfiles.h"
#include "doors/madengine/results/result_files.h"
#include "launch/backends/client.h"
#include "launch/backends/kubernetes/manifests.h"

namespace paceline::cli {
namespace {

using namespace madengine;
using Kind = Deployment::Kind;

bool has_program(const char* name) {
  return find_program(name, environment_variable("PATH").value_or("")).has_value();
}

void say(std::string warning) {
  Warnings warnings = {std::move(warning)};
  warn_once(warnings);
}

/// The fewest on any node that has some, from lines such as "main* gpu:mi300:8(S:0-1),nic:2".
std::optional<int> slurm_gpus(const std::string& partition) {
  if (!has_program("sinfo")) return std::nullopt;
  const Captured answer = launch::ask({.arguments = {"sinfo", "--noheader", "--format=%P %G"}});
  std::optional<int> fewest;
  for (const std::string_view line : split(answer.out, '\n')) {
    const std::string name(line.substr(0, line.find(' ')));
    const bool is_ours = partition.empty()
                             ? name.ends_with('*')
                             : std::ranges::count(listed(partition), replaced(name, "*", "")) > 0;
    if (!is_ours) continue;
    int gpus = 0;
    for (std::string_view resource : split(trim(line.substr(name.size())), ',')) {
      resource = resource.substr(0, resource.find('('));
      if (resource.starts_with("gpu:"))
        gpus += whole_number(resource.substr(resource.rfind(':') + 1)).value_or(0);
    }
    if (fewest.value_or(0) == 0 || (gpus > 0 && gpus < *fewest)) fewest = gpus;
  }
  return fewest;
}

bool accepts_connections(const std::string& host, const std::string& port) {
  constexpr double kPatienceSeconds = 10;
  return run_captured({.arguments = {"bash", "-c", R"(: <>"/dev/tcp/$0/$1")", host, port}}, kPatienceSeconds)
      .status.ok();
}

/// Where $MAD_DOCKER_BUILDS keeps a `local_image`; else empty.
fs::path archive_of(const Build& build) {
  const auto folder = environment_variable("MAD_DOCKER_BUILDS");
  if (!folder || !is_on(build.image["local_image"], false)) return {};
  return fs::absolute(*folder) / (replaced(replaced(image_of(build), "/", "_"), ":", "_") + ".tar");
}

/// From its archive, else from its Dockerfile, else from a registry.
void provide_local_image(const Request& request, const launch::ImageClient& client, bool is_live) {
  const std::string image = image_of(request.build);
  const std::string dockerfile = request.build.image["dockerfile"].text();
  const fs::path archive = archive_of(request.build);
  if (client.inspect(image).is_null()) {
    if (fs::exists(archive)) {
      client.run({"load", "--input", archive}, "load " + archive.string());
    } else if (fs::is_regular_file(dockerfile) && is_on(request.build.image["local_image"], false)) {
      MadImage recipe{image, dockerfile, build_folder(request.build.card)};
      recipe.log = log_stem(request.build) + ".build.live.log";
      recipe.is_live = is_live;
      set_build_arguments(request.build.card, request.context, request.credentials, recipe);
      build_here(recipe);
    } else {
      log_in_to(image.find('/') == std::string::npos ? "dockerhub" : image, request.credentials, client);
      client.run({"pull", image}, "pull " + image);
    }
  }
  if (archive.empty() || fs::exists(archive)) return;
  make_directories(archive.parent_path());
  const ScratchFolder draft(archive.string() + ".");
  client.run({"save", "--output", draft.path() / "image.tar", image}, "save " + image);
  fs::rename(draft.path() / "image.tar", archive);
}

void provide_image_here(const Request& request, Plan& plan, const MadRunExtras& extras) {
  const launch::ImageClient client(Container::Runtime::kAuto, [&](std::string_view line) {
    if (extras.is_live) fmt::print("{}\n", line);
  });
  const Value& record = request.build.image;
  const std::string own = first_of({record["docker_image"], request.build.key}).text();
  std::string& image = plan.job().image;
  const bool is_listed = image == record["registry_image"].text();
  if (!is_listed &&
      (extras.registry.empty() || is_on(record["local_image"], false) || !client.inspect(own).is_null()))
    return provide_local_image(request, client, extras.is_live);
  if (!is_listed) image = pushed_name(own, extras.registry, request.credentials);
  try {
    log_in_to(first_of({record["registry"], extras.registry, image}).text(), request.credentials, client);
    client.run({"pull", image}, "pull " + image);
  } catch (const RunError& error) {
    if (client.inspect(image).is_null()) image = own;
    if (client.inspect(image).is_null()) throw;
    say(std::string(error.what()) + "; this machine's " + image + " is used");
  }
}

void provide_image_for_cluster(const Request& request, Plan& plan, const MadRunExtras& extras) {
  const Value& record = request.build.image;
  const bool is_local = is_on(record["local_image"], false);
  if (!record["push_error"].is_null())
    throw RunError("its image was not pushed: " + record["push_error"].text());
  if (!is_local && record["registry_image"].text().empty()) {
    if (!extras.registry.empty() && !plan.job().image.empty()) {
      plan.job().image = pushed_name(plan.job().image, extras.registry, request.credentials);
    } else {
      say(image_of(request.build) +
          " is in no registry, so each node must have it already; build with --registry");
    }
  }
  if (plan.deployment.kind != Kind::kSlurm) return;
  const fs::path archive = archive_of(request.build);
  if (!archive.empty() && fs::exists(archive)) plan.job().container.archive = archive;
  if (!has_program("docker") && !has_program("podman")) return;
  const launch::ImageClient client(Container::Runtime::kAuto);
  // Nodes that share the home folder share the login.
  if (!record["registry"].text().empty()) log_in_to(record["registry"].text(), request.credentials, client);
  if (archive.empty() || fs::exists(archive)) return;
  provide_local_image(request, client, extras.is_live);
  plan.job().container.archive = archive;
}

void choose_kubeconfig(const Value& k8s) {
  const std::string path = k8s["kubeconfig"].text();
  // kubectl falls back on the usual file by itself, and $KUBECONFIG should beat a preset.
  if (path.empty() || path == "~/.kube/config") return;
  const std::string home = environment_variable("HOME").value_or("");
  setenv("KUBECONFIG", (path.starts_with("~/") ? home + path.substr(1) : path).c_str(), 1);
}

/// The `dockerhub` credential, for as long as a model's pods need it.
class PullSecret {
 public:
  PullSecret(const Request& request, const Plan& plan)
      : target_(std::get<KubernetesTarget>(plan.experiment.target.settings)),
        name_(own_pull_secret(request)) {
    if (name_.empty()) return;
    const Value& account = request.credentials["dockerhub"];
    const Value login =
        Value::map({{"username", account["username"].text()}, {"password", account["password"].text()}});
    const Value config = Value::map({{"auths", Value::map({{"docker.io", login}})}});
    const Value secret = Value::map({{"apiVersion", "v1"},
                                     {"kind", "Secret"},
                                     {"metadata", Value::map({{"name", name_}, {"labels", target_.labels}})},
                                     {"type", "kubernetes.io/dockerconfigjson"},
                                     {"stringData", Value::map({{".dockerconfigjson", to_json(config)}})}});
    Pipe pipe = make_pipe();
    write_all(pipe.write.get(), to_json(secret), "the pull secret");
    pipe.write.close();
    const Captured answer =
        launch::ask({.arguments = launch::kubernetes::create_command(target_), .input = pipe.read.get()});
    if (!answer.status.ok()) throw RunError("cannot create the pull secret: " + launch::last_words(answer));
  }
  PullSecret(const PullSecret&) = delete;
  PullSecret& operator=(const PullSecret&) = delete;
  ~PullSecret() {
    try {
      if (!name_.empty())
        launch::ask({.arguments = launch::kubernetes::kubectl(target_, {"delete", "secret", name_})});
    } catch (const std::exception& error) {
      std::fprintf(stderr, "The Secret %s is left: %s\n", name_.c_str(), error.what());
    }
  }

 private:
  KubernetesTarget target_;
  std::string name_;
};

/// A file's time, since a file server's clock need not be ours.
fs::file_time_type files_now() {
  make_directories("paceline-runs");
  const ScratchFolder mark("paceline-runs/.now-");
  return fs::last_write_time(mark.path());
}

void keep_a_container(const LoneTrial& trial) {
  Job job = trial.job;
  job.container->workdir = kWorkspace;
  const std::string name = "container_" + replaced(replaced(job.container->image, "/", "_"), ":", "_");
  try {
    launch::ImageClient(Container::Runtime::kAuto, [](std::string_view) {
    }).start_idle(job, fs::absolute(trial.folder), name);
    fmt::print("The container {} has the model's image and folders; remove it when you are done.\n", name);
  } catch (const RunError& error) {
    say(error.what());
  }
}

}  // namespace

Site probe_site() {
  return {.gpus = launch::find_gpus(current_environment()),
          .slurm_gpus = slurm_gpus,
          .answers = accepts_connections};
}

std::optional<ModelOutcome> run_model(const Request& request, Plan plan, const MadRunExtras& extras) {
  try {
    std::optional<PullSecret> pull_secret;
    if (plan.deployment.is_local()) {
      provide_image_here(request, plan, extras);
    } else {
      provide_image_for_cluster(request, plan, extras);
    }
    if (plan.deployment.kind == Kind::kKubernetes) {
      choose_kubeconfig(plan.deployment.settings);
      pull_secret.emplace(request, plan);
    }
    const fs::file_time_type started = files_now();
    const std::size_t rows =
        plan.deployment.runs_on_host() ? check_result_files({.perf_csv = request.flags.output}) : 0;
    const LoneTrial trial = run_lone_trial(plan.experiment, extras.is_live);
    if (!trial.outcome) return std::nullopt;
    ModelOutcome outcome =
        read_model_outcome(request, plan, {trial.folder, *trial.outcome, trial.handle, started, rows});
    for (const fs::path& log : outcome.logs) {
      if (extras.is_live) break;
      std::ifstream stream(log);
      for (std::string line; std::getline(stream, line);) fmt::print("{}\n", line);
    }
    if (outcome.status == kFailure) outcome.notes.push_back("its files are in " + trial.folder.string());
    if (extras.keep_alive && plan.deployment.is_local()) keep_a_container(trial);
    return outcome;
  } catch (const RunError& error) {
    return without_running(request, kFailure, error.what());
  } catch (const InputError& error) {
    return without_running(request, kFailure, error.what());
  }
}

}  // namespace paceline::cli
