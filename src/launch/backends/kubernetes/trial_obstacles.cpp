// These members of Trial say why its pods have not started, and end a wait that has lasted too long.
#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "job/architecture.h"
#include "launch/backends/kubernetes/trial.h"
#include "launch/backends/kubernetes/waiting.h"
#include "launch/placed.h"

namespace paceline::launch::kubernetes {

void Trial::announce_wait(const std::string& reason) {
  constexpr double kLongestPause = 600;
  if (reason == announced_ || monotonic_seconds() < next_announcement_) return;
  announced_ = reason;
  news_.push_back(printable(job_.name) + " is waiting: " + reason);
  next_announcement_ = monotonic_seconds() + announcement_pause_;
  announcement_pause_ = std::min(2 * announcement_pause_, kLongestPause);
}

/// Returns whether a queue holds the trial, which may last for any time.
bool Trial::mind_queue(const Objects& objects) {
  const auto gated = std::ranges::find_if(pods_, [](const Pod& pod) { return !pod.gates.empty(); });
  if (!objects.suspended && gated == pods_.end()) return false;
  if (monotonic_seconds() >= std::max(next_queue_look_, next_announcement_)) {
    announce_wait(objects.suspended
                      ? reason_for_suspension(target_, objects)
                      : "its pods are behind the scheduling gate " + join(gated->gates, " and "));
    next_queue_look_ = monotonic_seconds() + kEventSeconds;
  }
  return true;
}

std::string Trial::find_obstacle(const Objects& objects) {
  const auto obstructed = std::ranges::find_if(pods_, [](const Pod& pod) { return !pod.obstacle.empty(); });
  const auto waiting = std::ranges::find(pods_, Pod::Stage::kWaiting, &Pod::stage);
  // A quota that refuses the pods, or a volume that cannot be mounted, shows only in events.
  if (obstructed != pods_.end() || waiting == pods_.end()) {
    warning_.clear();
  } else if (monotonic_seconds() >= next_event_look_) {
    warning_ = warning_about(target_, waiting->name.empty() ? objects.job_uid : waiting->uid);
    next_event_look_ = monotonic_seconds() + kEventSeconds;
    if (warning_.empty() && waiting->is_in_gang && !waiting->has_node())
      warning_ = "Volcano has yet to place its pods";
  }
  if (obstructed == pods_.end()) return warning_;
  if (is_pinned() || !contains_any(obstructed->obstacle, {"node affinity/selector"}))
    return obstructed->obstacle;
  if (!foreign_nodes_) foreign_nodes_ = foreign_nodes(target_);
  if (!foreign_nodes_->empty()) return *foreign_nodes_;
  return obstructed->obstacle + fmt::format(" (This Paceline is for {}, so its pods select {}={}.)",
                                            kOwnArchitecture.machine, kArchitectureLabel,
                                            kOwnArchitecture.label);
}

/// Returns whether the obstacle is one that no wait removes. It then ends the attempt.
bool Trial::mind_refusal(const std::string& obstacle) {
  if (std::string remedy = restrictions_.learn(obstacle, job_.container->image, confinement_);
      !remedy.empty()) {
    fault_ = {.error = std::move(remedy), .worth_retrying = true, .retry_is_free = true};
  } else if (std::string refusal = security_refusal(obstacle); !refusal.empty()) {
    news_.push_back(printable(job_.name) + " is refused: " + obstacle);
    fault_ = {.error = std::move(refusal)};
  } else if (obstacle == foreign_nodes_ && !target_.start_timeout) {
    // Who sets a start_timeout may be waiting for an autoscaler, which can add other nodes.
    fault_ = {.error = obstacle};
  }
  return fault_.has_value();
}

void Trial::mind_obstacles(const Objects& objects, bool may_queue) {
  const std::string obstacle = mind_queue(objects) ? "" : find_obstacle(objects);
  // The run's other trials hold none of a placed job's nodes, but they may hold its quota.
  const bool is_behind_others = may_queue && (is_pinned() ? seeks_quota() : !is_placed_);
  if (obstacle.empty() || mind_refusal(obstacle) || is_behind_others) return obstructed_since_.reset();
  announce_wait(obstacle);
  const bool is_queued = !is_placed_ && std::ranges::any_of(pods_, &Pod::is_in_gang);
  double patience = patience_for(target_, obstacle, is_queued);
  if (is_pinned() && !target_.start_timeout) patience = std::min(patience, kBusySeconds);
  // A long wait for room must not count against a pod that has a node at last.
  if (std::exchange(was_placed_, is_placed_) != is_placed_ || !obstructed_since_)
    obstructed_since_ = monotonic_seconds();
  if (monotonic_seconds() - *obstructed_since_ >= patience)
    fault_ = {.error = error_of_wait(obstacle, patience)};
}

std::string Trial::error_of_wait(const std::string& obstacle, double patience) const {
  std::vector<FleetHost> unavailable;
  for (int node = 0; node < std::ssize(job_.hosts); ++node) {
    const Pod& pod = pods_[node];
    // Volcano places none of a gang while one node is wanting, so the others are not to blame.
    if (!pod.has_node() && !pod.obstacle.empty() && !pod.is_in_gang)
      unavailable.push_back(
          {job_.hosts[node], "it took no pod within " + format_duration(patience) + ": " + pod.obstacle});
  }
  if (!unavailable.empty()) return unavailable_error(unavailable);
  return "the pods did not start" + (is_pinned() ? " on " + some_names(job_.hosts) : "") + " within " +
         format_duration(patience) + ": " + obstacle;
}

/// A fleet has many jobs at once, so a quota on their number must only make them take turns.
void Trial::mind_quota(bool may_queue) {
  announce_wait(over_quota_);
  if (may_queue || !obstructed_since_) obstructed_since_ = monotonic_seconds();
  if (monotonic_seconds() - *obstructed_since_ > target_.start_timeout.value_or(kBusySeconds))
    fault_ = {.error = "Kubernetes refused the job: " + over_quota_};
}

bool Trial::seeks_quota() const {
  if (end_ || cancelled_) return false;
  if (!created_) return !over_quota_.empty();
  return !is_placed_ && std::ranges::any_of(pods_, [](const Pod& pod) { return pod.name.empty(); });
}

}  // namespace paceline::launch::kubernetes
