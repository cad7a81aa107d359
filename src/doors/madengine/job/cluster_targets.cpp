#include "doors/madengine/job/cluster_targets.h"

#include <cctype>

#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline::madengine {
namespace {

Target target_from(const char* kind, const Value& settings, const char* place) {
  const Value document = Value::map({{kind, merged(Value::map(), settings)}});
  return read_target(Field(document, place));
}

Value unless_empty(const Value& value) { return first_of({value}); }

void name_idle_keys(const Value& block, const std::string& prefix, std::string_view keys, const char* reason,
                    Warnings& warnings) {
  std::vector<std::string> found;
  for (const auto& [key, value] : block.entries()) {
    if (is_among(key, keys) && is_on(value, false)) found.push_back(prefix + key);
  }
  if (!found.empty()) warnings.push_back(join(found, ", ") + ": without effect, since " + reason);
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
  return given.is_string() ? unless_empty(replaced(given.text(), " ", "")) : given;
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

}  // namespace

Target slurm_target(const Value& slurm, std::optional<int> gpus, Warnings& warnings) {
  if (is_on(slurm["auto_cleanup_nodes"], false)) {
    throw InputError(
        "slurm.auto_cleanup_nodes is not supported, since it kills others' processes by name; nodes with "
        "leftover processes are excluded instead");
  }
  name_idle_keys(slurm, "slurm.", "shared_workspace", "jobs work in the repository's folder", warnings);
  Value settings = Value::map({{"nodelist", hosts(slurm["nodelist"])},
                               {"exclude", hosts(slurm["exclude"])},
                               {"modules", slurm["modules"]},
                               {"memory", unless_empty(slurm["mem"])},
                               {"gpus_per_node", gpus > 0 ? Value(gpus) : Value()},
                               {"time", time_limit(slurm["time"].text())},
                               {"exclusive", is_on(slurm["exclusive"], true)}});
  for (const char* key : {"partition", "account", "qos", "reservation", "constraint"})
    settings.set(key, unless_empty(slurm[key]));
  settings.set("preflight", is_on(slurm["enable_node_check"], true) && settings["nodelist"].is_null() &&
                                !is_on(slurm["allow_submit_without_clean_nodes"], false));
  return target_from("slurm", settings, "the context");
}

Target kubernetes_target(const Request& request, const Deployment& deployment, Warnings& warnings) {
  const Value& k8s = deployment.settings;
  name_idle_keys(k8s, "k8s.",
                 "results_pvc storage_class nfs_storage_class data_storage_class local_path_storage_class "
                 "single_node_results_storage_class multi_node_results_storage_class results_storage_size "
                 "data_storage_size recreate_shared_data_pvc",
                 "results come back without a volume and none is created; keep data on a k8s.data_pvc",
                 warnings);
  name_idle_keys(k8s, "k8s.", "backoff_limit ttl_seconds_after_finished",
                 "only a lost pod is run again, and the Job is deleted once its files are back", warnings);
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

}  // namespace paceline::madengine
