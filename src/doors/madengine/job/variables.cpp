#include <algorithm>
#include <cctype>

#include "base/errors.h"
#include "base/text.h"
#include "doors/madengine/job/model_job.h"
#include "doors/madengine/repository/secrets.h"

namespace paceline::madengine {
namespace {

using Kind = Deployment::Kind;

Text on_node(std::string text) { return {Text::Kind::kExpand, std::move(text)}; }

/// A job script would have seen the submitter's variables, but the container in which this is expanded does
/// not. So each of them that `text` names goes along under another name.
std::string with_submitters_variables(const std::string& text, ModelJob& model) {
  std::string result;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t start = std::min(text.find('$', at), text.size() - 1) + 1;
    const std::size_t first = start + (text.compare(start, 1, "{") == 0 ? 1 : 0);
    std::size_t end = first;
    while (end < text.size() &&
           (std::isalnum(static_cast<unsigned char>(text[end])) != 0 || text[end] == '_'))
      ++end;
    const std::string name = text.substr(first, end - first);
    result += text.substr(at, first - at);
    const auto value = environment_variable(name.c_str());
    const bool is_nodes_own = name.starts_with("SLURM_") || name.ends_with("PATH") ||
                              find_variable(model.job().env, name) != nullptr;
    if (value && !is_nodes_own) {
      result += "PACELINE_HOST_";
      model.set_variable("PACELINE_HOST_" + name, *value);
    }
    result += name;
    at = end;
  }
  return result;
}

/// In the form of Text::Kind::kExpand, in which all else stays text.
std::string with_names_expanded(const std::string& text, ModelJob& model) {
  std::string result;
  std::size_t done = 0;
  for (auto each = next_reference(text, 0); each; each = next_reference(text, done)) {
    result += replaced(text.substr(done, each->start - done), "$", "$$");
    result += with_submitters_variables("${" + each->name + "}", model);
    done = each->end;
  }
  return result + replaced(text.substr(done), "$", "$$");
}

/// This machine's variables, and the secrets that the settings spell out.
Environment known_secrets(const Request& request) {
  Environment known = current_environment();
  for (const Value* map :
       {&request.build.card["env_vars"], &request.context["env_vars"], &request.context["docker_env_vars"]}) {
    for (const auto& [name, value] : map->entries()) {
      const std::string text = python_text(value);
      if (is_secret(name) && !only_names_a_secret(name, text) && text.find("${") == std::string::npos)
        known.emplace(name, text);
    }
  }
  return known;
}

void copy_from_here(const char* group, ModelJob& model) {
  for (const std::string& name : listed(built_in("variables.yaml")["copied"][group])) {
    if (const auto value = environment_variable(name.c_str())) model.set_variable(name, *value);
  }
}

Text runner(const Deployment& deployment) {
  if (is_among(deployment.launcher_name, "primus vllm sglang sglang-disagg")) return "";
  if (deployment.nodes > 1) return on_node(paceline::launcher_of(deployment.launcher).command);
  // For one node madengine has shorter commands than Paceline's launchers, and scripts add their own options.
  return on_node(deployment.launcher_name == "deepspeed"
                     ? "deepspeed --num_gpus=${NPROC_PER_NODE}"
                     : "torchrun --standalone --nproc_per_node=${NPROC_PER_NODE}");
}

void add_primus_variables(const Request& request, ModelJob& model) {
  const Value& primus = model.deployment.distributed["primus"];
  Value backend = primus["backend"];
  for (const char* known : {"torchtitan", "megatron", "MaxText"}) {
    if (request.build.card["name"].text().starts_with("primus_pretrain/" + lowercase(known) + "_"))
      backend = first_of({backend, known});
  }
  const Kind kind = model.deployment.kind;
  const Value config = first_of({primus["config_path"], kind == Kind::kSlurm ? "exp_pretrain.yaml" : ""});
  const Value::Map variables = {{"PRIMUS_CONFIG_PATH", config},
                                {"PRIMUS_CLI_EXTRA", primus["cli_extra"]},
                                {"BACKEND", backend},
                                {"PRIMUS_ROOT", kind == Kind::kKubernetes ? "/workspace/Primus" : Value()}};
  for (const auto& [name, value] : variables) {
    if (!value.is_null()) model.set_variable(name, python_text(value));
  }
}

void add_cluster_variables(const Request& request, ModelJob& model) {
  const Deployment& deployment = model.deployment;
  const auto preset = [&](const char* group) {
    read_variables(Field(built_in("variables.yaml")[group], group), model.job().env);
  };
  preset("always");
  if (deployment.kind == Kind::kSlurm) {
    preset("slurm");
    if (deployment.nodes > 1) preset("slurm_several_nodes");
    model.set_variable("MAD_LAUNCHER_TYPE", first_of({deployment.launcher_name, "torchrun"}).text());
  } else {
    preset("kubernetes");
    if (request.context["gpu_vendor"] == "NVIDIA") {
      preset("kubernetes_nvidia");
    } else if (!deployment.launcher_name.empty()) {
      preset("kubernetes_amd_launcher");
    }
    model.set_variable("MAD_K8S_NAMESPACE", first_of({deployment.settings["namespace"], "default"}).text());
  }
  if (deployment.nodes > 1) preset("several_nodes");
  const Value& distributed = deployment.distributed;
  model.set_variable("MASTER_PORT",
                     first_of({distributed["master_port"], distributed["port"], 29500}).text());
  model.set_variable("DISTRIBUTED_BACKEND", first_of({distributed["backend"], "nccl"}).text());
}

void add_mad_variables(const Request& request, ModelJob& model) {
  const Deployment& deployment = model.deployment;
  Variables& variables = model.job().env;
  const Text system_gpus =
      deployment.is_local() ? std::to_string(request.site.gpus.count) : on_node("${PACELINE_GPUS}");
  const Text own_gpus = deployment.gpus > 0 ? std::to_string(*deployment.gpus) : on_node("${NPROC_PER_NODE}");
  variables.insert(variables.end(),
                   {{"MAD_MODEL_NAME", request.build.card["name"].text()},
                    {"JENKINS_BUILD_NUMBER", environment_variable("BUILD_NUMBER").value_or("0")},
                    {"MAD_GUEST_OS", first_of({request.context["guest_os"], "UBUNTU"}).text()},
                    {"MAD_SYSTEM_NGPUS", system_gpus},
                    {"MAD_RUNTIME_NGPUS", own_gpus}});
  if (!deployment.is_local()) variables.push_back({"GPUS_PER_NODE", own_gpus});
  if (!deployment.runs_on_host()) variables.push_back({"MAD_MULTI_NODE_RUNNER", runner(deployment)});
  if (!model.record.results_file.empty())
    model.set_variable("MAD_OUTPUT_CSV", request.build.card["multiple_results"].text());
}

}  // namespace

void add_variables(const Request& request, const Value& map, Dollar dollar, ModelJob& model) {
  const Environment known = known_secrets(request);
  for (const auto& [name, value] : map.entries()) {
    const std::string text = python_text(value);
    const bool is_hidden = is_secret(name, text);
    // A shell has more forms, such as ${NAME:-usual} and $(command).
    const bool expands = dollar == Dollar::kShell
                             ? text.find('$') != std::string::npos &&
                                   (!is_hidden || text.starts_with("${") || text.starts_with("$("))
                             : dollar == Dollar::kName && !is_hidden && next_reference(text, 0);
    const FilledIn filled = fill_in_secrets(name, text, known, request.warn);
    if (!filled.text) continue;
    if (filled.names_a_secret && !(expands && filled.names_others) && !filled.text->empty()) {
      set_variable(model.job().env, name, model.secret(name, *filled.text).value);
    } else if (expands) {
      const Text expanded = dollar == Dollar::kShell
                                ? Text(Text::Kind::kShell, with_submitters_variables(text, model))
                                : on_node(with_names_expanded(text, model));
      std::erase_if(model.job().env, [own = name](const Variable& each) { return each.name == own; });
      model.job().env.push_back({name, expanded});
    } else {
      model.set_variable(name, *filled.text);
    }
  }
}

void add_usual_variables(const Request& request, ModelJob& model) {
  const Deployment& deployment = model.deployment;
  if (!deployment.is_local()) add_cluster_variables(request, model);
  if (deployment.launcher_name == "primus") add_primus_variables(request, model);
  add_mad_variables(request, model);
  if (deployment.kind != Kind::kKubernetes) copy_from_here("local_and_slurm", model);
  if (deployment.is_local()) copy_from_here("local", model);
  if (const std::string name = deployment.settings["network_interface"].text(); !name.empty()) {
    model.set_variable("NCCL_SOCKET_IFNAME", name);
    model.set_variable("GLOO_SOCKET_IFNAME", name);
  }
  // A slurm_multi script hands them on to containers of its own.
  const bool are_text = deployment.runs_on_host();
  add_variables(request, request.build.card["env_vars"], are_text ? Dollar::kText : Dollar::kName, model);
  add_variables(request, request.context["env_vars"], are_text ? Dollar::kText : Dollar::kShell, model);
}

void add_docker_variables(const Request& request, ModelJob& model) {
  for (const auto& [name, value] : host_secrets()) {
    if (is_variable_name(name)) model.set_variable(name, value);
  }
  add_variables(request, request.context["docker_env_vars"], Dollar::kText, model);
  try {
    for (const auto& [name, value] : credential_variables(request.build.card, request.credentials)) {
      const bool is_plain = name.ends_with("_USERNAME") || name.ends_with("_FILE");
      set_variable(model.job().env, name, is_plain ? value : model.secret(name, value).value);
    }
  } catch (const InputError& error) {
    throw ModelError(error.what());
  }
}

}  // namespace paceline::madengine
