#include "doors/madengine/job/deployment.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "base/errors.h"
#include "base/host_ranges.h"
#include "base/text.h"
#include "base/unicode.h"
#include "doors/madengine/repository/context.h"
#include "experiment/job_spec.h"
#include "launch/survey.h"

namespace paceline::madengine {
namespace {

Target target_from(const char* kind, const Value& settings, const char* place) {
  const Value document = Value::map({{kind, merged(Value::map(), settings)}});
  return read_target(Field(document, place));
}

void name_idle_keys(const char* name, const Value& block, const Warn& warn) {
  for (const Value& idle : built_in("keys.yaml")["without_effect"][name].items()) {
    std::vector<std::string> found;
    for (const auto& [key, value] : block.entries()) {
      if (std::ranges::count(listed(idle["keys"]), key) > 0 && is_on(value, false))
        found.push_back(join({name, key}, "."));
    }
    if (!found.empty()) warn(join(found, ", ") + ": without effect, since " + idle["since"].text());
  }
}

/// Slurm's forms are M, M:S, H:M:S, D-H, D-H:M and D-H:M:S.
Value time_limit(const std::string& text) {
  constexpr std::int64_t kYear = 365LL * 24 * 3600;
  if (text.empty()) return {};
  const std::size_t dash = text.find('-');
  const std::string digits = replaced(text, "-", ":");
  const std::vector<std::string_view> parts = split(digits, ':');
  const std::vector<std::int64_t> units = {86400, 3600, 60, 1};
  std::size_t unit = dash != std::string::npos ? 0 : parts.size() == 3 ? 1 : 2;
  std::int64_t seconds = 0;
  for (const std::string_view part : parts) {
    const int number = is_among(lowercase(text), "unlimited infinite") ? 0 : whole_number(part).value_or(-1);
    if (number < 0 || unit == units.size())
      throw InputError("slurm.time: expected a time such as 02:00:00 or 1-12:00:00, found " +
                       printable(text));
    seconds += number * units[unit++];
  }
  return std::to_string(seconds == 0 ? kYear : std::min(seconds, kYear)) + "s";
}

Value hosts(const Value& given) {
  return given.is_string() ? null_if_empty(replaced(given.text(), " ", "")) : given;
}

/// A preset is used only when neither the request nor the limit is given, since it might contradict them.
Value resources(const Value& k8s, bool is_large) {
  Value requests = Value::map();
  Value limits = Value::map();
  const auto add = [&](const std::string& name, int usual, const char* unit) {
    const bool is_given = !first_of({k8s[name], k8s[name + "_limit"]}).is_null();
    const Value request = is_given ? k8s[name] : std::to_string(usual) + unit;
    const Value limit = is_given ? k8s[name + "_limit"] : std::to_string(2 * usual) + unit;
    if (!request.text().empty()) requests.set(name, request.text());
    if (!limit.text().empty()) limits.set(name, limit.text());
  };
  add("memory", is_large ? 64 : 16, "Gi");
  add("cpu", is_large ? 16 : 8, "");
  return Value::map({{"requests", requests}, {"limits", limits}});
}

using Kind = Deployment::Kind;

std::optional<int> gpus_in(const Value& map) {
  for (const char* key : {"gpus_per_node", "gpu_count", "n_gpus", "num_gpus", "ngpus"}) {
    if (const auto count = whole_number(map[key])) return count;
  }
  return std::nullopt;
}

std::optional<int> at_least(int least, std::optional<int> count) {
  return count >= least ? count : std::nullopt;
}

/// From "0,2-4"; in order, and each once.
std::vector<int> gpu_list(const Value& text) {
  std::set<int> numbers;
  for (const std::string& item : listed(text)) {
    const std::size_t dash = item.find('-');
    const auto first = whole_number(item.substr(0, dash));
    const auto last = dash == std::string::npos ? first : whole_number(item.substr(dash + 1));
    if (!first || last < first || last >= kMaxRanksPerNode)
      throw InputError("docker_gpus: expected numbers and ranges such as \"0,2-4\", found " +
                       printable(item));
    for (int number = *first; number <= *last; ++number) numbers.insert(number);
  }
  return {numbers.begin(), numbers.end()};
}

void shape_here(const Request& request, Deployment& deployment) {
  const Value& stated = request.context["docker_env_vars"]["MAD_SYSTEM_NGPUS"];
  const int present = whole_number(stated).value_or(request.site.gpus.count);
  std::vector<int> usable = gpu_list(request.context["docker_gpus"]);
  const int wanted = gpus_in(request.context).value_or(gpus_in(request.build.card).value_or(1));
  if (present <= 0 || wanted == 0) {
    deployment.gpus = 0;
    deployment.processes = 1;
    return;
  }
  if (usable.empty()) usable = gpu_list("0-" + std::to_string(present - 1));
  if (usable.back() >= present || wanted > std::ssize(usable)) {
    throw ModelError("it asks for " + count_of(wanted < 0 ? std::ssize(usable) : wanted, "GPU") +
                     " of those numbered " + range_list(usable) + ", and this machine has " +
                     std::to_string(present));
  }
  if (wanted > 0) usable.resize(wanted);
  deployment.gpus = deployment.processes = static_cast<int>(usable.size());
  if (deployment.gpus < request.site.gpus.count) deployment.chosen_gpus = usable;
}

int node_count(const Request& request, const Deployment& deployment) {
  const Value& context = request.context;
  const bool on_slurm = deployment.kind == Kind::kSlurm;
  const Value asked = first_of({context["launcher"]["nnodes"], context["distributed"]["nnodes"]});
  const Value allocated = context["slurm"]["nodes"];
  const Value listed_nodes =
      on_slurm && deployment.settings["nodelist"].is_string()
          ? Value(expand_hosts(replaced(deployment.settings["nodelist"].text(), " ", "")).size())
          : Value();
  const Value count =
      first_of({deployment.runs_on_host() ? allocated : Value(), asked, allocated,
                deployment.distributed["nnodes"], deployment.settings["nodes"], listed_nodes, 1});
  const int nodes = whole_number(count).value_or(0);
  if (nodes < 1 || nodes > kMaxRanks) throw InputError("the number of nodes cannot be " + count.text());
  if (!allocated.is_null() && !asked.is_null() && whole_number(asked) != whole_number(allocated))
    request.warn("slurm.nodes and distributed.nnodes differ; the job takes " + count_of(nodes, "node"));
  return nodes;
}

void shape_on_cluster(const Request& request, Deployment& deployment) {
  constexpr int kUsualGpus = 8;
  deployment.nodes = node_count(request, deployment);
  deployment.processes = at_least(1, whole_number(deployment.distributed["nproc_per_node"]));
  deployment.gpus = at_least(0, gpus_in(request.context));
  if (!deployment.gpus) deployment.gpus = at_least(0, gpus_in(deployment.settings));
  if (!deployment.gpus && deployment.kind == Kind::kSlurm) {
    const auto present = request.site.may_ask
                             ? launch::slurm_gpus_per_node(listed(deployment.settings["partition"]))
                             : std::nullopt;
    deployment.gpus = std::min(present.value_or(kUsualGpus), kUsualGpus);
  }
  if (!deployment.gpus)
    deployment.gpus = deployment.processes.value_or(at_least(1, gpus_in(request.build.card)).value_or(1));
  if (!deployment.processes) deployment.processes = at_least(1, deployment.gpus);
}

void choose_launcher(Deployment& deployment, const Warn& warn) {
  std::string& name = deployment.launcher_name;
  if (name.empty() && deployment.kind == Kind::kKubernetes && (deployment.gpus > 1 || deployment.nodes > 1))
    name = "torchrun";
  deployment.launcher = {.name = "torchrun", .script = true};
  if (deployment.runs_on_host()) {
    deployment.launcher.name = deployment.is_local() ? "direct" : "srun";
    return;
  }
  const std::string usual = name == "megatron" ? "megatron-lm" : name;
  constexpr std::string_view kKnown =
      "torchrun deepspeed megatron-lm torchtitan primus vllm sglang sglang-disagg";
  if (is_among(usual, kKnown)) {
    // The frameworks' variables are for clusters.
    if (!deployment.is_local()) deployment.launcher.name = usual;
  } else if (!name.empty() && !is_among(name, "docker native")) {
    warn("the launcher \"" + printable(name) + "\" is unknown, so scripts get torchrun's command; " +
         "the launchers are " + replaced(kKnown, " ", ", ") + " and slurm_multi");
  }
  if (deployment.launcher.name == "sglang-disagg") {
    deployment.launcher.prefill_nodes =
        whole_number(deployment.distributed["sglang_disagg"]["prefill_nodes"]);
    deployment.launcher.decode_nodes = whole_number(deployment.distributed["sglang_disagg"]["decode_nodes"]);
  }
}

Target kubernetes_target(const Request& request, const Deployment& deployment) {
  const Value& k8s = deployment.settings;
  name_idle_keys("k8s", k8s, request.warn);
  const std::string strategy = k8s["secrets"]["strategy"].text();
  if (!strategy.empty() && !is_among(strategy, "from_local_credentials existing omit"))
    throw InputError("k8s.secrets.strategy: expected from_local_credentials, existing or omit");

  Value volumes = Value::List{Value::map({{"path", kWorkspace}, {"emptyDir", Value::map()}})};
  if (!k8s["data_pvc"].text().empty())
    volumes.push(Value::map({{"path", kDataVolume}, {"claim", k8s["data_pvc"]}}));
  if (const std::string name = k8s["secrets"]["runtime_secret_name"].text(); !name.empty())
    volumes.push(
        Value::map({{"path", "/.paceline-secrets"}, {"secret", Value::map({{"secretName", name}})}}));
  Value logins;
  const Value& account = request.credentials["dockerhub"];
  if (!is_among(strategy, "existing omit") && !account["password"].text().empty()) {
    logins.push(Value::map({{"username", account["username"].text()},
                            {"password", Value::map({{"secret", kDockerHubPassword}})}}));
  }

  Value container = Value::map({{"resources", resources(k8s, !deployment.launcher_name.empty())}});
  if (is_on(k8s["allow_privileged_profiling"], !request.context["tools"].items().empty())) {
    container.set("securityContext",
                  Value::map({{"capabilities", Value::map({{"add", Value::List{"SYS_PTRACE"}}})},
                              {"seccompProfile", Value::map({{"type", "Unconfined"}})}}));
  }
  const char* usual_resource = request.context["gpu_vendor"] == "NVIDIA" ? "nvidia.com/gpu" : "amd.com/gpu";
  const bool shares_ipc = is_on(k8s["host_ipc"], deployment.nodes > 1);
  const Value labels = Value::map({{"app", "madengine"},
                                   {"model", kubernetes_name(request.build.card["name"].text())},
                                   {"madengine-job", "true"}});
  return target_from("kubernetes",
                     Value::map({{"namespace", first_of({k8s["namespace"], "default"})},
                                 {"gpus_per_node", deployment.gpus},
                                 {"gpu_resource", first_of({k8s["gpu_resource_name"], usual_resource})},
                                 {"shared_memory", "16Gi"},
                                 {"node_selector", k8s["node_selector"]},
                                 {"tolerations", k8s["tolerations"]},
                                 {"labels", labels},
                                 {"volumes", volumes},
                                 {"image_pull_secrets", listed(k8s["secrets"]["image_pull_secret_names"])},
                                 {"registry_logins", logins},
                                 {"start_timeout", k8s["start_timeout"]},
                                 {"pod", shares_ipc ? Value::map({{"hostIPC", true}}) : Value()},
                                 {"container", container}}),
                     "the context");
}

}  // namespace

Target slurm_target(const Value& slurm, std::optional<int> gpus, const Warn& warn) {
  if (is_on(slurm["auto_cleanup_nodes"], false)) {
    throw InputError(
        "slurm.auto_cleanup_nodes is not supported, since it kills others' processes by name; nodes with "
        "leftover processes are excluded instead");
  }
  name_idle_keys("slurm", slurm, warn);
  Value settings = Value::map({{"nodelist", hosts(slurm["nodelist"])},
                               {"exclude", hosts(slurm["exclude"])},
                               {"modules", slurm["modules"]},
                               {"memory", first_of({slurm["mem"]})},
                               {"gpus_per_node", gpus > 0 ? Value(gpus) : Value()},
                               {"time", time_limit(slurm["time"].text())},
                               {"exclusive", is_on(slurm["exclusive"], true)}});
  for (const char* key : {"partition", "account", "qos", "reservation", "constraint"})
    settings.set(key, first_of({slurm[key]}));
  settings.set("preflight", is_on(slurm["enable_node_check"], true) && settings["nodelist"].is_null() &&
                                !is_on(slurm["allow_submit_without_clean_nodes"], false));
  return target_from("slurm", settings, "the context");
}

std::string kubernetes_name(const std::string& model) {
  constexpr std::size_t kLongest = 63;
  std::string name;
  for (const char c : lowercase(model)) {
    const bool is_plain = std::isalnum(static_cast<unsigned char>(c)) != 0;
    if (is_plain || (!name.empty() && name.back() != '-' && name.back() != '.'))
      name += is_plain || c == '.' ? c : '-';
  }
  name.resize(std::min(name.size(), kLongest));
  return name.substr(0, name.find_last_not_of("-.") + 1);
}

std::string launcher_of(const Value& card, const Value& context) {
  const Value name = first_of({context["launcher"]["type"], context["distributed"]["launcher"],
                               card["distributed"]["launcher"], environment_variable("MAD_LAUNCHER")});
  return replaced(replaced(lowercase(name.text()), "_", "-"), "slurm-multi", "slurm_multi");
}

Deployment::Kind deployment_kind(const Value& card, const Value& context) {
  const std::string target = target_of(context);
  if (target == "k8s") return Kind::kKubernetes;
  return target == "slurm" || launcher_of(card, context) == "slurm_multi" ? Kind::kSlurm : Kind::kLocal;
}

Deployment read_deployment(const Request& request) {
  const Value& card = request.build.card;
  const Value& context = request.context;
  Deployment deployment{
      .kind = deployment_kind(card, context),
      .distributed = merged(merged(card["distributed"], context["distributed"]), context["launcher"]),
      .launcher_name = launcher_of(card, context)};
  if (deployment.is_local()) {
    shape_here(request, deployment);
    choose_launcher(deployment, request.warn);
    if (whole_number(deployment.distributed["nnodes"]) > 1)
      request.warn("distributed.nnodes needs a slurm or k8s block; the model runs on this machine alone");
    return deployment;
  }
  if (target_of(context) == "local")
    throw InputError("deploy says local, but the launcher slurm_multi needs Slurm");
  if (!is_on(context["monitor"], true))
    throw InputError("monitor: false is not supported, since results are collected by waiting for the job");
  const bool on_slurm = deployment.kind == Kind::kSlurm;
  if (!context["docker_gpus"].text().empty())
    request.warn("docker_gpus has no effect here, since the cluster chooses");
  if (!on_slurm && !context["docker_cpus"].text().empty())
    request.warn("docker_cpus has no effect here, since the cluster chooses");
  if (!on_slurm && deployment.runs_on_host())
    throw InputError("the launcher slurm_multi is not supported on Kubernetes");
  deployment.settings = on_slurm ? merged(card["slurm"], context["slurm"]) : context["k8s"];
  shape_on_cluster(request, deployment);
  choose_launcher(deployment, request.warn);
  const Value usual_time = Value::map({{"time", deployment.nodes > 1 ? "24:00:00" : "12:00:00"}});
  deployment.target =
      on_slurm ? slurm_target(merged(usual_time, deployment.settings), deployment.gpus, request.warn)
               : kubernetes_target(request, deployment);
  return deployment;
}

}  // namespace paceline::madengine
