#include "launch/backends/kubernetes/waiting.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "base/unicode.h"
#include "job/architecture.h"
#include "launch/backends/client.h"

namespace paceline::launch::kubernetes {
namespace {

/// A Listing is the answer to a `kubectl get` that only explains a wait, and so may fail without harm.
struct Listing {
  Value list;
  bool is_forbidden = false;
};

Listing try_to_list(const KubernetesTarget& target, const char* kind, const std::string& selector) {
  const Captured answer = ask({kubectl(target, {"get", kind, selector, "--output=json"})});
  if (!answer.status.ok()) return {.is_forbidden = contains_any(answer.err, {"(Forbidden)"})};
  try {
    return {parse_json(answer.out, "kubectl's output")};
  } catch (const InputError&) {
    return {};
  }
}

}  // namespace

std::string latest_warning(const Value& events) {
  // Times are in whole seconds. An event's name ends in its first time, in nanoseconds.
  const auto order = [](const Value& event) {
    return (event["lastTimestamp"].is_null() ? event["eventTime"] : event["lastTimestamp"])
               .text()
               .substr(0, 19) +
           event["metadata"]["name"].text();
  };
  const Value::List& all = events["items"].items();
  const auto latest = std::ranges::max_element(all, {}, order);
  return latest != all.end() && (*latest)["type"].text() == "Warning" ? reason_and_message(*latest) : "";
}

std::string warning_about(const KubernetesTarget& target, const std::string& uid) {
  return latest_warning(try_to_list(target, "events", "--field-selector=involvedObject.uid=" + uid).list);
}

std::string admission_obstacle(const Value& workloads) {
  if (workloads["items"].items().empty()) return "";
  const Value& status = workloads["items"].items().back()["status"];
  const Value& quota = item_with(status["conditions"], "type", "QuotaReserved");
  if (quota["status"].text() == "False") return reason_and_message(quota);
  for (const Value& check : status["admissionChecks"].items()) {
    if (check["state"].text() == "Ready") continue;
    const std::string message = last_words(check["message"].text());
    return printable("the admission check " + check["name"].text() + " is " + check["state"].text()) +
           (message.empty() ? "" : ": " + message);
  }
  return "";
}

std::string reason_for_suspension(const KubernetesTarget& target, const Objects& objects) {
  const Listing workloads =
      try_to_list(target, "workloads.kueue.x-k8s.io", "--selector=kueue.x-k8s.io/job-uid=" + objects.job_uid);
  const std::string state =
      "its Job is suspended" + (objects.queue.empty() ? "" : " in Kueue's queue " + printable(objects.queue));
  if (workloads.is_forbidden) return state + " (the right to list Kueue's workloads would show why)";
  const std::string obstacle = admission_obstacle(workloads.list);
  return obstacle.empty() ? state : state + ": " + obstacle;
}

std::string foreign_nodes(const KubernetesTarget& target) {
  const Listing listing = try_to_list(target, "nodes", "--selector=" + selector_of_any_architecture(target));
  const Value::List& nodes = listing.list["items"].items();
  const auto architecture = [](const Value& node) {
    return node["metadata"]["labels"][kArchitectureLabel].text();
  };
  const auto may_be_ours = [&](const Value& node) {
    return architecture(node).empty() || architecture(node) == kOwnArchitecture.label;
  };
  if (nodes.empty() || std::ranges::any_of(nodes, may_be_ours)) return "";
  return printable(
             foreign_architecture("node " + nodes[0]["metadata"]["name"].text(), architecture(nodes[0]))) +
         "; the target selects no node of that kind";
}

bool may_have_quota(const KubernetesTarget& target) {
  const Value list = try_to_list(target, "resourcequotas", "--selector=").list;
  return list.is_null() || !list["items"].items().empty();
}

double patience_for(const KubernetesTarget& target, const std::string& obstacle, bool in_gang) {
  constexpr double kUsualSeconds = 60;
  if (target.start_timeout) return *target.start_timeout;
  if (in_gang) return HUGE_VAL;
  // The scheduler looks for victims only on nodes that would fit the pod if they were empty.
  const bool is_busy = contains_any(obstacle, {"No preemption victims found", "exceeded quota"});
  return is_busy ? kBusySeconds : kUsualSeconds;
}

}  // namespace paceline::launch::kubernetes
