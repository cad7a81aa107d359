#include <algorithm>

#include "base/errors.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/unicode.h"
#include "doors/madengine/job/model_job.h"
#include "doors/madengine/repository/interpreters.h"

namespace paceline::madengine {
namespace {

bool holds_a_secret(const std::string& text) {
  return std::ranges::any_of(current_environment(), [&](const auto& each) {
    return each.second.size() >= kShortestSecret && text.find(each.second) != std::string::npos &&
           is_secret(each.first, each.second);
  });
}

void add_assignment(const std::string& assignment, ModelJob& model) {
  const std::size_t equals = assignment.find('=');
  const std::string name = assignment.substr(0, equals);
  if (!is_variable_name(name))
    throw InputError("additional_docker_run_options: \"" + printable(name) + "\" is no variable's name");
  const auto value =
      equals == std::string::npos ? environment_variable(name.c_str()) : assignment.substr(equals + 1);
  if (value && holds_a_secret(*value)) {
    set_variable(model.job().env, name, model.secret(name, *value).value);
  } else if (value) {
    model.set_variable(name, *value);
  }
}

}  // namespace

void add_run_options(const Request& request, ModelJob& model) {
  const std::string text = request.build.card["additional_docker_run_options"].text();
  if (trim(text).empty()) return;
  const std::vector<std::string> words = expand_run_options(text, request.context["env_vars"]);
  std::vector<std::string>& kept = model.job().container.options;
  std::vector<std::string> dropped;
  for (auto word = words.begin(); word != words.end(); ++word) {
    const std::string option = word->substr(0, word->find('='));
    const bool has_value = option != *word;
    const bool takes_next =
        !has_value && is_among(option, "-e --env --name --entrypoint") && word + 1 != words.end();
    if (is_among(option, "-e --env")) {
      add_assignment(takes_next ? *++word : word->substr(std::min(option.size() + 1, word->size())), model);
    } else if (word->starts_with("-e")) {
      add_assignment(word->substr(2), model);
    } else if (is_among(option,
                        "-t -i -d -it -ti -itd -dit --tty --interactive --detach --rm --name --entrypoint")) {
      dropped.push_back(option);
      word += takes_next ? 1 : 0;
    } else if (holds_a_secret(*word)) {
      throw InputError("additional_docker_run_options: a secret can be passed only by -e NAME=VALUE");
    } else {
      (model.deployment.kind == Deployment::Kind::kKubernetes ? dropped : kept).push_back(*word);
    }
  }
  if (!dropped.empty())
    request.warn("additional_docker_run_options: without effect here: " + join(dropped, " "));
}

void describe_container(const Request& request, ModelJob& model) {
  JobSpec& job = model.job();
  Container& container = job.container;
  const bool in_pod = model.deployment.kind == Deployment::Kind::kKubernetes;
  job.image = image_of(request.build);
  container.workdir = "/";
  std::vector<std::string> options;
  for (const auto& [inside, source] : request.context["docker_mounts"].entries()) {
    const std::string path =
        source.text().starts_with('.') ? fs::absolute(source.text()).string() : source.text();
    // Unlike a mount of the engine's, this makes a folder that the node lacks.
    options.push_back(join({"--volume=" + path, inside}, ":"));
    if (in_pod)
      container.mounts.push_back({path, inside.substr(0, inside.find(':')), inside.ends_with(":ro")});
  }
  if (in_pod) {
    const Value policy = first_of({model.deployment.settings["image_pull_policy"], "Always"});
    container.pull = static_cast<Container::Pull>(
        Field(policy, "k8s.image_pull_policy").choice({"IfNotPresent", "Always", "Never"}));
    return;
  }
  container.as_root = true;
  container.gpus = model.deployment.chosen_gpus;
  container.capabilities = {"SYS_PTRACE", "SYS_ADMIN"};
  if (request.context["gpu_vendor"] == "NVIDIA") container.capabilities.emplace_back("SYS_NICE");
  container.mounts.insert(container.mounts.begin(),
                          {".", model.is_in_place ? kWorkspace : kRepositoryInside});
  const Value& image = request.build.image;
  if (!model.deployment.is_local() && job.image == image["registry_image"].text() &&
      !is_on(image["prebuilt"], false))
    container.pull = Container::Pull::kAlways;
  options.insert(options.end(), {"--security-opt=seccomp=unconfined", "--security-opt=apparmor=unconfined"});
  const auto sizes_memory = [](const std::string& word) {
    return word.starts_with("--ipc") || word.starts_with("--shm-size");
  };
  if (std::ranges::none_of(container.options, sizes_memory)) options.emplace_back("--ipc=host");
  if (const std::string cpus = request.context["docker_cpus"].text(); !cpus.empty())
    options.push_back("--cpuset-cpus=" + replaced(cpus, " ", ""));
  container.options.insert(container.options.begin(), options.begin(), options.end());
}

}  // namespace paceline::madengine
