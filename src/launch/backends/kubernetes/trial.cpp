#include "launch/backends/kubernetes/trial.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "agent/containers/payload.h"
#include "agent/streams/pod_log.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/units.h"
#include "launch/backends/client.h"
#include "launch/backends/kubernetes/waiting.h"

namespace paceline::launch::kubernetes {
namespace {

constexpr int kMostFailedCalls = 5;
/// An agent sends something every ten seconds.
constexpr double kLongestSilence = 120;
/// A connection that breaks sooner does not show that its pod is in reach.
constexpr double kSteadySeconds = 5;
/// As long as Kubernetes itself waits, by default, before it gives up the pods of a silent node.
constexpr double kLongestUnreachable = 300;
constexpr double kLongestDeletion = 90;

using Stage = RemoteJob::Stage;

/// Whether the server has said no, as against not having been reached or being busy.
bool is_refusal(const Captured& answer) {
  return contains_any(answer.err,
                      {"(Forbidden)", "(NotFound)", "(BadRequest)", "is invalid", "denied the request"});
}

/// Lets an mpirun in the first pod reach the others, as Kubeflow's MPIJob does, but with no operator to
/// install.
void add_ssh_between_pods(Job& job) {
  constexpr const char* kKey = "PODS_SECRET";
  Step& step = job.launcher ? job.launcher->step : job.main;
  if (step.scope != Scope::kOnce || job.nodes == 1) return;
  std::random_device source;
  std::string digits;
  for (int word = 0; word < 8; ++word) digits += fmt::format("{:08x}", source());
  // The leading zero keeps the key below the order of its curve.
  job.secrets[kKey] = digits.replace(0, 1, "0");
  step.env.push_back({kKey, {Text::Kind::kSecret, kKey}});
  step.scope = Scope::kEachNode;
  const char* script =
#include "data/mpi_pods.sh.inc"
      ;
  step.command.insert(step.command.begin(), {"bash", "-c", script, "mpi-pods"});
}

}  // namespace

std::optional<JobEnd> Trial::advance(const Objects& objects, bool may_queue) {
  quick_looks_ = std::max(quick_looks_ - 1, 0);
  if (!end_ && !created_ && !cancelled_) {
    over_quota_.clear();
    create(objects);
    if (!over_quota_.empty()) mind_quota(may_queue);
    if (!fault_) return std::nullopt;
  }
  if (!end_) {
    if (!fault_ && !cancelled_) mind_suspension(objects);
    if (!cancelled_) look_for_fault(objects);
    for (const Pod& pod : pods_) {
      if (!cancelled_ && !fault_) deliver(pod);
      if (!cancelled_ && (!fault_ || assigned_)) reach(pod);
    }
    if (!fault_ && !cancelled_ && !assigned_) mind_obstacles(objects, may_queue);
    if (fault_) remote_->stop(StopReason::kCancelled);
    const bool awaits_files = remote_->count(Stage::kRunning) + remote_->count(Stage::kConnected) > 0;
    if (((fault_ || cancelled_) && !awaits_files) || remote_->count(Stage::kDone) == pods_.size()) conclude();
  }
  return end_ ? remove(objects) : std::nullopt;
}

void Trial::create(const Objects& objects) {
  // Returns the new object's uid, and keeps a copy of the manifest in `file` if one is named.
  const auto create_from = [&](const Value& manifest, const char* file) -> std::optional<std::string> {
    const std::string text = to_pretty_json(manifest);
    if (file != nullptr) write_file_atomically(folder_ / file, text);
    const Captured answer = ask_with_input(create_command(target_), text);
    // A mere warning does not show whether the level is enforced. The Job's events will.
    if (contains_any(answer.err, {"PodSecurity"})) next_event_look_ = monotonic_seconds() + 1;
    if (answer.status.ok() || answer.err.find("(AlreadyExists)") != std::string::npos) return answer.out;
    if (is_pinned() && contains_any(answer.err, {"exceeded quota"})) {
      over_quota_ = last_words(answer);
    } else if (is_refusal(answer) || ++failed_calls_ >= kMostFailedCalls) {
      fault_ = {.error = "Kubernetes refused the job: " + last_words(answer, kLongestMessage)};
    }
    return std::nullopt;
  };
  // The Secret comes first, since a registry that refuses a pod's first pull ends the trial.
  const bool logs_in = !target_.registry_logins.empty();
  if (logs_in && !create_from(pull_secret_manifest(target_, run_, job_, secrets_), nullptr)) return;
  const std::string uid =
      !objects.job_uid.empty()
          ? objects.job_uid
          : create_from(job_manifest(target_, run_, job_, confinement_), kJobManifest).value_or("");
  created_ = !uid.empty() && create_from(service_manifest(target_, run_, job_, uid), kServiceManifest);
  // This may be forbidden. It matters only if Paceline never comes back to delete the Secret.
  if (created_ && logs_in)
    ask({kubectl(target_,
                 {"patch", "secret", object_name(job_.id), "--patch=" + to_json(owned_by_job(job_, uid))})});
}

/// A queue takes its room back by suspending the Job, whose pods Kubernetes then deletes.
void Trial::mind_suspension(const Objects& objects) {
  if (!objects.suspended) return;
  if (assigned_) {
    fault_ = {.error = "the trial was pre-empted: " + reason_for_suspension(target_, objects),
              .worth_retrying = true};
    return;
  }
  // No rank has started, so the Job keeps its place in the queue and gets new pods.
  for (const Pod& pod : objects.pods) dismissed_.insert(pod.name);
  pods_.assign(job_.nodes, {});
  deliveries_.clear();
  unreachable_since_.clear();
  remote_.emplace(job_.nodes, folder_);
}

void Trial::note_pods(const Objects& objects) {
  for (Pod& known : pods_) {
    if (known.name.empty() || std::ranges::count(objects.pods, known.name, &Pod::name) > 0) continue;
    known.stage = Pod::Stage::kLeaving;
    known.has_log = false;
    known.fault = {.error = "pod " + known.name + " was deleted", .worth_retrying = true};
  }
  std::vector<Pod> listed =
      those(objects.pods, [&](const Pod& pod) { return !dismissed_.contains(pod.name); });
  if (is_pinned()) {
    listed = in_order_of_hosts(std::move(listed), job_.hosts);
    // A pod's index is settled only once it has a node.
    for (Pod& known : pods_) {
      if (!known.has_node() && !known.fault) known = {};
    }
  }
  for (const Pod& pod : listed) {
    if (pod.index < 0 || pod.index >= job_.nodes) continue;
    Pod& known = pods_[pod.index];
    if (!known.name.empty() && known.name != pod.name) continue;
    if (known.stage != pod.stage) quick_looks_ = kQuickLooks;
    known = pod;
  }
  is_placed_ = objects.suspended || std::ranges::all_of(pods_, &Pod::has_node);
}

void Trial::look_for_fault(const Objects& objects) {
  note_pods(objects);
  if (fault_) return;
  // When one pod fails, the Job deletes the others, so those that ended by themselves come first.
  for (const bool was_deleted : {false, true}) {
    for (int node = 0; node < job_.nodes; ++node) {
      const Pod& pod = pods_[node];
      if (!fault_ && !remote_->nodes()[node].has_delivered() &&
          (pod.stage == Pod::Stage::kLeaving) == was_deleted)
        fault_ = pod.fault;
    }
  }
  const std::string name = "the Job " + object_name(job_.id);
  if (!fault_ && !objects.failure.empty())
    fault_ = {.error = name + " failed: " + objects.failure, .worth_retrying = true};
  if (objects.job_uid.empty()) fault_ = {.error = name + " was deleted from outside"};
}

Channel Trial::exec(const Pod& pod, const char* container, const std::vector<std::string>& command) const {
  std::vector<std::string> words = {"exec", "--stdin", pod.name, std::string("--container=") + container,
                                    "--"};
  words.insert(words.end(), command.begin(), command.end());
  allow_descriptors(4 * pods_.size());
  return open_channel("pod " + pod.name, {.arguments = kubectl(target_, words)});
}

void Trial::deliver(const Pod& pod) {
  if (pod.stage != Pod::Stage::kWantsPayload) deliveries_.erase(pod.name);
  if (pod.stage != Pod::Stage::kWantsPayload || given_payload_.contains(pod.name)) return;
  quick_looks_ = kQuickLooks;
  if (const auto delivery = deliveries_.find(pod.name); delivery != deliveries_.end()) {
    if (!delivery->second.has_ended()) return;
    try {
      Channel channel = delivery->second.finish();
      // The container may end before the script's last line gets out.
      agent::read_line(channel.socket.get());
      hang_up(channel, 0);
      given_payload_.insert(pod.name);
    } catch (const ForeignMachine& error) {
      fault_ = {.error = error.what()};
    } catch (const RunError& error) {
      if (++failed_deliveries_[pod.index] >= kMostFailedCalls) fault_ = {.error = error.what()};
    }
    deliveries_.erase(delivery);
    return;
  }
  const std::string script = std::string("d=") + kPodFolder + "; " + payload_receiver() + " && : >\"$d/" +
                             kPayloadMark + "\" && echo";
  deliveries_.try_emplace(pod.name, exec(pod, kSetupContainer, {"sh", "-c", script}));
}

void Trial::reach(const Pod& pod) {
  if (pod.stage != Pod::Stage::kRunning) return;
  const RemoteJob::Node& node = remote_->nodes()[pod.index];
  if (node.stage != Stage::kApart) return;
  if (!node.loss.empty()) {
    const double since = unreachable_since_.try_emplace(pod.index, monotonic_seconds()).first->second;
    if (!fault_ && monotonic_seconds() - since > kLongestUnreachable)
      fault_ = {.error = node.loss, .worth_retrying = true};
    if (fault_) return;
  }
  remote_->connect(pod.index, exec(pod, kMainContainer,
                                   {fs::path(kPodFolder) / agent::kAgentProgram, "attach", kPodFolder}));
}

bool Trial::listen() {
  if (end_) return false;
  const std::size_t settled = remote_->count(Stage::kApart) + remote_->count(Stage::kDone);
  remote_->listen();
  for (int index = 0; const RemoteJob::Node& node : remote_->nodes()) {
    const bool is_open = node.is_listening();
    if (is_open && node.last_heard - node.connected_at > kSteadySeconds) unreachable_since_.erase(index);
    pollfd stream{node.channel.socket.get(), POLLIN, 0};
    if (is_open && monotonic_seconds() - node.last_heard > kLongestSilence && poll(&stream, 1, 0) == 0)
      remote_->disconnect(index);
    ++index;
  }
  assigned_ |= remote_->count(Stage::kRunning) + remote_->count(Stage::kDone) > 0;
  // The job starts only when all pods are up, so that no rank waits for one that is still being pulled.
  const bool all_are_up = remote_->count(Stage::kApart) + remote_->count(Stage::kConnected) == 0;
  if (all_are_up && remote_->count(Stage::kReady) > 0 && !fault_ && !cancelled_) assign();
  const bool has_changed = remote_->count(Stage::kApart) + remote_->count(Stage::kDone) != settled;
  if (std::ranges::all_of(remote_->nodes(), &RemoteJob::Node::has_delivered)) conclude();
  // A pod that stays out of reach is tried ever more seldom.
  return has_changed && (unreachable_since_.empty() || end_);
}

void Trial::assign() {
  agent::Assignment assignment{.job = job_};
  add_ssh_between_pods(assignment.job);
  // The image's own working directory stands in for one that only the submitting machine has.
  if (job_.directory == run_.directory) assignment.job.directory.clear();
  // The pods get addresses, because a pod's name reaches the cluster's DNS some time after it has started.
  for (const Pod& pod : pods_) assignment.placement.hosts.push_back(pod.address);
  if (job_.nodes > 1) assignment.placement.master_address = pods_.front().address;
  remote_->assign(std::move(assignment));
  assigned_ = true;
}

void Trial::adopt(bool has_ended) {
  if (!has_ended) return;
  end_ = {.job_id = job_.id};
  remote_.reset();
}

void Trial::cancel(StopReason reason) {
  cancelled_ |= reason == StopReason::kCancelled;
  if (!end_) remote_->stop(reason);
}

/// Takes from the log of each pod that died the output that it had no time to send.
void Trial::read_logs() {
  constexpr double kLogSeconds = 30;
  for (int node = 0; node < job_.nodes; ++node) {
    if (!pods_[node].has_log || remote_->nodes()[node].stage == Stage::kDone) continue;
    const Captured log = run_captured(
        {kubectl(target_, {"logs", pods_[node].name, std::string("--container=") + kMainContainer})},
        kLogSeconds);
    agent::restore_output(log.out, remote_->running_output(node));
    if (!log.status.ok())
      news_.push_back("cannot read the log of pod " + pods_[node].name + ": " + last_words(log));
  }
}

void Trial::conclude() {
  deliveries_.clear();
  read_logs();
  remote_->gather();
  end_ = fault_.value_or(JobEnd{});
  for (int node = 0; node < job_.nodes && !fault_ && !cancelled_; ++node) {
    if (remote_->nodes()[node].has_delivered()) continue;
    end_ = {.error = "the agent in pod " + pods_[node].name +
                     (remote_->nodes()[node].interrupted ? " was told to end" : " died"),
            .worth_retrying = true};
  }
  if (!cancelled_ && std::ranges::any_of(remote_->nodes(), &RemoteJob::Node::out_of_memory))
    end_ = {.out_of_memory = true};
  end_->job_id = job_.id;
  remote_.reset();
  quick_looks_ = kQuickLooks;
}

std::optional<JobEnd> Trial::remove(const Objects& objects) {
  if (!deleted_at_) {
    const char* kinds = target_.registry_logins.empty() ? "jobs,services" : "jobs,services,secrets";
    const Captured answer =
        ask({kubectl(target_, {"delete", kinds, object_name(job_.id), "--ignore-not-found",
                               "--cascade=background", "--wait=false"})});
    if (!answer.status.ok() && !is_refusal(answer) && ++failed_calls_ < kMostFailedCalls) return std::nullopt;
    if (!answer.status.ok() && created_)
      news_.push_back("cannot delete " + object_name(job_.id) + ": " + last_words(answer));
    deleted_at_ = monotonic_seconds();
    if (!answer.status.ok()) return end_;
  }
  // The end waits until the pods are gone, since the next trial needs their GPUs.
  const bool is_clear = objects.pods.empty() && objects.job_uid.empty();
  return is_clear || monotonic_seconds() - *deleted_at_ > kLongestDeletion ? end_ : std::nullopt;
}

}  // namespace paceline::launch::kubernetes
