#include "launch/backends/kubernetes/cluster_nodes.h"

#include <algorithm>
#include <map>

#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "base/unicode.h"
#include "job/architecture.h"
#include "launch/backends/client.h"
#include "launch/backends/kubernetes/objects.h"

namespace paceline::launch::kubernetes {
namespace {

/// `value` is null for a label that the node lacks.
bool meets_requirement(const Value& requirement, const Value& value) {
  const std::string relation = requirement["operator"].text();
  const std::vector<std::string> values = texts_of(requirement["values"]);
  const bool is_in = !value.is_null() && std::ranges::count(values, value.text()) > 0;
  if (relation == "In" || relation == "NotIn") return is_in == (relation == "In");
  if (relation == "Exists" || relation == "DoesNotExist") return value.is_null() != (relation == "Exists");
  const auto number = parse_integer(value.text());
  const auto bound = parse_integer(values.empty() ? "" : values.front());
  return number && bound && (relation == "Gt" ? *number > *bound : *number < *bound);
}

bool suits_affinity(const KubernetesTarget& target, const Value& metadata) {
  const Value::List& terms =
      target.pod["affinity"]["nodeAffinity"][kRequiredRules]["nodeSelectorTerms"].items();
  const auto by_label = [&](const Value& each) {
    return meets_requirement(each, metadata["labels"][each["key"].text()]);
  };
  const auto by_name = [&](const Value& each) { return meets_requirement(each, metadata["name"]); };
  return terms.empty() || std::ranges::any_of(terms, [&](const Value& term) {
           return std::ranges::all_of(term["matchExpressions"].items(), by_label) &&
                  std::ranges::all_of(term["matchFields"].items(), by_name);
         });
}

bool is_tolerated(const KubernetesTarget& target, const Value& taint) {
  const std::string key = taint["key"].text();
  if (taint["effect"].text() == "PreferNoSchedule") return true;
  // Managed clusters add this toleration to each pod that asks for the resource.
  if (key == target.gpu_resource && target.gpus_per_node.value_or(0) > 0) return true;
  const Value& tolerations =
      target.pod["tolerations"].is_list() ? target.pod["tolerations"] : target.tolerations;
  return std::ranges::any_of(tolerations.items(), [&](const Value& each) {
    const auto covers = [&](const char* field) {
      return each[field].text().empty() || each[field].text() == taint[field].text();
    };
    return covers("key") && covers("effect") &&
           (each["operator"].text() == "Exists" || each["value"].text() == taint["value"].text());
  });
}

std::string node_problem(const KubernetesTarget& target, const Value& node, std::int64_t gpus_in_use) {
  const Value& ready = item_with(node["status"]["conditions"], "type", "Ready");
  if (ready["status"].text() != "True")
    return "not ready" + (ready.is_null() ? "" : ": " + reason_and_message(ready));
  if (node["spec"]["unschedulable"].boolean()) return "cordoned";
  for (const Value& taint : node["spec"]["taints"].items()) {
    if (!is_tolerated(target, taint))
      return "has the taint " + taint["key"].text() + ":" + taint["effect"].text() +
             ", which is not tolerated";
  }
  const Value& architecture = node["metadata"]["labels"][kArchitectureLabel];
  if (!architecture.is_null() && architecture.text() != kOwnArchitecture.label)
    return foreign_architecture("it", architecture.text());
  const std::int64_t gpus =
      parse_integer(node["status"]["allocatable"][target.gpu_resource].text()).value_or(0);
  if (gpus < target.gpus_per_node.value_or(0))
    return "has " + count_of(gpus, "GPU") + ", and the target asks for " +
           std::to_string(*target.gpus_per_node);
  return gpus_in_use > 0 ? "other pods hold " + std::to_string(gpus_in_use) + " of its GPUs" : "";
}

/// Asks for two fields alone, since a large cluster's pods fill hundreds of megabytes.
std::string gpu_limits_of_pods(const KubernetesTarget& target) {
  const std::string limit =
      "{.spec.containers[*].resources.limits." + replaced(target.gpu_resource, ".", "\\.") + "}";
  const Captured answer = ask({kubectl(
      target,
      {"get", "pods", "--all-namespaces", "--field-selector=status.phase!=Succeeded,status.phase!=Failed",
       R"(--output=jsonpath={range .items[*]}{.spec.nodeName}{" "})" + limit + R"({"\n"}{end})"})});
  if (!answer.status.ok() && !contains_any(answer.err, {"(Forbidden)"}))
    throw RunError("Kubernetes does not list its pods: " + last_words(answer));
  return answer.status.ok() ? answer.out : "";
}

}  // namespace

std::vector<FleetHost> read_nodes(const KubernetesTarget& target, const Value& list,
                                  std::string_view gpu_limits) {
  std::map<std::string, std::int64_t> in_use;
  for (const std::string_view line : split(gpu_limits, '\n')) {
    const auto words = split(line, ' ');
    for (std::size_t word = 1; word < words.size(); ++word)
      in_use[std::string(words.front())] += parse_integer(words[word]).value_or(0);
  }
  std::vector<FleetHost> hosts;
  for (const Value& node : list["items"].items()) {
    const std::string name = node["metadata"]["name"].text();
    if (suits_affinity(target, node["metadata"]))
      hosts.push_back({name, printable(node_problem(target, node, in_use[name]))});
  }
  return hosts;
}

std::vector<FleetHost> list_nodes(const KubernetesTarget& target) {
  require_programs({"kubectl"}, "kubernetes");
  const std::string selector = selector_of_any_architecture(target);
  const Captured answer = ask({kubectl(target, {"get", "nodes", "--selector=" + selector, "--output=json"})});
  if (!answer.status.ok()) throw RunError("Kubernetes does not list its nodes: " + last_words(answer));
  std::vector<FleetHost> hosts =
      read_nodes(target, parse_json(answer.out, "kubectl's output"), gpu_limits_of_pods(target));
  if (hosts.empty()) {
    throw InputError("no node of Kubernetes' fits the target" +
                     (selector.empty() ? "" : "'s node_selector " + printable(selector)));
  }
  return hosts;
}

}  // namespace paceline::launch::kubernetes
