#include "launch/backends/kubernetes/pods.h"

#include <algorithm>

#include "base/text.h"
#include "launch/backends/client.h"
#include "launch/backends/kubernetes/manifests.h"

namespace paceline::launch::kubernetes {
namespace {

std::string reason_and_message(const Value& status) {
  const std::string message = last_words(status["message"].text());
  return status["reason"].text() + (message.empty() ? "" : ": " + message);
}

const Value& item_with(const Value& list, const char* key, std::string_view wanted) {
  static const Value nothing;
  const auto found =
      std::ranges::find(list.items(), wanted, [&](const Value& item) { return item[key].text(); });
  return found == list.items().end() ? nothing : *found;
}

void read_waiting(const Value& waiting, Pod& pod) {
  const std::string reason = waiting["reason"].text();
  const std::string message = lowercase(waiting["message"].text());
  const auto says = [&](const char* words) { return message.find(words) != std::string::npos; };
  // A registry that is slow or busy gets more time than one that has said no.
  const bool is_refused =
      says("not found") || says("denied") || says("unauthorized") || says("manifest unknown");
  if (reason == "ErrImageNeverPull" || reason == "InvalidImageName" || is_refused) {
    pod.fault = {.error = "pod " + pod.name + " cannot start: " + reason_and_message(waiting)};
  } else if (!reason.empty() && reason != "ContainerCreating" && reason != "PodInitializing") {
    pod.obstacle = reason_and_message(waiting);
  }
}

void read_end(const Value& status, const Value& setup, const Value& main, Pod& pod) {
  const Value& ended = main.is_null() ? setup : main;
  const Value& disruption = item_with(status["conditions"], "type", "DisruptionTarget");
  const std::string name = "pod " + pod.name;
  if (ended["reason"].text() == "OOMKilled") {
    pod.fault = {.out_of_memory = true};
  } else if (!status["reason"].text().empty() || disruption["status"].text() == "True") {
    pod.fault = {
        .error = name + " was ended: " + reason_and_message(status["reason"].is_null() ? disruption : status),
        .worth_retrying = true};
  } else if (ended["reason"].text() == "StartError" || ended["reason"].text() == "ContainerCannotRun") {
    pod.fault = {.error = name + " cannot start: " + reason_and_message(ended) +
                          (main.is_null() ? "; an image with no sh needs the target's helper_image" : "")};
  } else if (pod.stage == Pod::Stage::kLeaving) {
    pod.fault = {.error = name + " was deleted", .worth_retrying = true};
  } else {
    pod.fault = {.error = name + " ended before its files were fetched (" + reason_and_message(ended) + ")",
                 .worth_retrying = true};
  }
}

Pod read_pod(const Value& object) {
  const Value& status = object["status"];
  const Value& index = object["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"];
  Pod pod{.name = object["metadata"]["name"].text(),
          .index = static_cast<int>(parse_integer(index.text()).value_or(-1)),
          .address = status["podIP"].text(),
          .has_node = !object["spec"]["nodeName"].text().empty()};
  const Value& setup = item_with(status["initContainerStatuses"], "name", kSetupContainer)["state"];
  const Value& main = item_with(status["containerStatuses"], "name", kMainContainer)["state"];
  const std::string phase = status["phase"].text();
  const bool is_leaving = !object["metadata"]["deletionTimestamp"].is_null();
  if (is_leaving || phase == "Failed" || phase == "Succeeded" || !main["terminated"].is_null()) {
    pod.stage = is_leaving ? Pod::Stage::kLeaving : Pod::Stage::kEnded;
    read_end(status, setup["terminated"], main["terminated"], pod);
  } else if (!main["running"].is_null() && !pod.address.empty()) {
    pod.stage = Pod::Stage::kRunning;
  } else if (!setup["running"].is_null()) {
    pod.stage = Pod::Stage::kWantsKit;
  } else {
    const Value& scheduling = item_with(status["conditions"], "type", "PodScheduled");
    // A pod behind a scheduling gate is in a queue, and may wait.
    if (scheduling["reason"].text() == "Unschedulable") pod.obstacle = reason_and_message(scheduling);
    read_waiting(setup["waiting"].is_null() ? main["waiting"] : setup["waiting"], pod);
  }
  return pod;
}

}  // namespace

std::map<std::string, Objects> read_objects(const Value& list) {
  std::map<std::string, Objects> all;
  for (const Value& object : list["items"].items()) {
    const Value& metadata = object["metadata"];
    Objects& objects = all[metadata["labels"][kJobLabel].text()];
    if (object["kind"].text() == "Pod") {
      objects.pods.push_back(read_pod(object));
    } else if (metadata["deletionTimestamp"].is_null()) {
      objects.job_uid = metadata["uid"].text();
      objects.suspended = object["spec"]["suspend"].boolean();
      objects.failure = reason_and_message(item_with(object["status"]["conditions"], "type", "Failed"));
    }
  }
  return all;
}

std::string latest_warning(const Value& events) {
  const Value* latest = nullptr;
  // Times are in whole seconds. An event's name ends in its first time, in nanoseconds.
  const auto order = [](const Value& event) {
    return (event["lastTimestamp"].is_null() ? event["eventTime"] : event["lastTimestamp"])
               .text()
               .substr(0, 19) +
           event["metadata"]["name"].text();
  };
  for (const Value& event : events["items"].items()) {
    if (latest == nullptr || order(event) > order(*latest)) latest = &event;
  }
  return latest != nullptr && (*latest)["type"].text() == "Warning" ? reason_and_message(*latest) : "";
}

}  // namespace paceline::launch::kubernetes
