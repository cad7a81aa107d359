#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "agent/containers/payload.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/unicode.h"
#include "base/units.h"
#include "launch/backends/backends.h"
#include "launch/backends/client.h"
#include "launch/backends/kubernetes/objects.h"
#include "launch/backends/streams.h"

namespace paceline::launch {
namespace kubernetes {
namespace {

constexpr int kQuickLooks = 20;
constexpr int kMostFailedCalls = 5;
constexpr double kEventSeconds = 5;
/// An agent sends something every ten seconds.
constexpr double kLongestSilence = 120;
/// A connection that breaks sooner does not show that its pod is in reach.
constexpr double kSteadySeconds = 5;
/// As long as Kubernetes itself waits, by default, before it gives up the pods of a silent node.
constexpr double kLongestUnreachable = 300;
constexpr double kLongestDeletion = 90;

/// A Trial is one attempt at a trial, from the making of its objects until they are gone.
class Trial {
 public:
  Trial(KubernetesTarget target, const RunPlace& run, const Environment& secrets, Job job, fs::path folder,
        std::vector<std::string>& news)
      : target_(std::move(target)),
        run_(run),
        secrets_(secrets),
        job_(std::move(job)),
        folder_(std::move(folder)),
        news_(news) {}

  /// Acts on a fresh view of its objects, and returns its end when they are gone. With `may_queue`, some
  /// trial of ours holds room that this one may be waiting for.
  std::optional<JobEnd> advance(const Objects& objects, bool may_queue);
  /// Takes in what the pods have sent. True when a fresh view is wanted soon.
  bool listen();
  void cancel(StopReason reason);

  /// Its objects were made by an earlier Paceline, which may also have fetched its files.
  void adopt(bool has_ended);
  bool is_created() const { return created_ || cancelled_ || end_; }
  /// Some of its pods have yet to get a node.
  bool seeks_room() const { return created_ && !is_placed_ && !end_; }
  bool has_begun() const { return assigned_; }
  bool holds_room() const { return is_placed_ || end_.has_value(); }
  /// Something is about to change by itself.
  bool is_in_transit() const { return quick_looks_ > 0 && is_created() && (end_ || !assigned_); }
  /// Null once its files are in.
  RemoteJob* remote() { return remote_ ? &*remote_ : nullptr; }

 private:
  void create(const Objects& objects);
  void look_for_fault(const Objects& objects);
  void reach(const Pod& pod);
  void mind_obstacles(const Objects& objects, bool may_queue);
  std::string warning_about(const std::string& object) const;
  void assign();
  void conclude();
  std::optional<JobEnd> remove(const Objects& objects);

  KubernetesTarget target_;
  const RunPlace& run_;
  const Environment& secrets_;
  Job job_;
  fs::path folder_;
  std::vector<std::string>& news_;
  std::optional<RemoteJob> remote_{std::in_place, job_.nodes, folder_};

  bool created_ = false;
  bool is_placed_ = false;
  bool assigned_ = false;
  bool cancelled_ = false;
  /// By node. A name is empty until its pod has been seen.
  std::vector<Pod> pods_ = std::vector<Pod>(job_.nodes);
  std::set<std::string> given_payload_;
  int failed_calls_ = 0;
  /// By node.
  std::map<int, double> unreachable_since_;
  /// How many more times the cluster is asked without a pause. It is refilled whenever a pod gets further.
  int quick_looks_ = kQuickLooks;
  double next_event_look_ = monotonic_seconds() + kEventSeconds;
  std::string warning_;
  std::optional<double> obstructed_since_;
  std::optional<JobEnd> fault_;
  std::optional<JobEnd> end_;
  std::optional<double> deleted_at_;
};

using Stage = RemoteJob::Stage;

/// Whether the server has said no, as against not having been reached or being busy.
bool is_refusal(const Captured& answer) {
  return std::ranges::any_of(
      std::vector{"(Forbidden)", "(NotFound)", "(BadRequest)", "is invalid", "denied the request"},
      [&](const char* words) { return answer.err.find(words) != std::string::npos; });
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

std::optional<JobEnd> Trial::advance(const Objects& objects, bool may_queue) {
  quick_looks_ = std::max(quick_looks_ - 1, 0);
  if (!end_ && !created_ && !cancelled_) {
    create(objects);
    if (!fault_) return std::nullopt;
  }
  if (!end_) {
    if (!fault_ && !cancelled_) look_for_fault(objects);
    for (const Pod& pod : pods_) {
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
    if (answer.status.ok() || answer.err.find("(AlreadyExists)") != std::string::npos) return answer.out;
    if (is_refusal(answer) || ++failed_calls_ >= kMostFailedCalls)
      fault_ = {.error = "Kubernetes refused the job: " + last_words(answer)};
    return std::nullopt;
  };
  // The Secret comes first, since a registry that refuses a pod's first pull ends the trial.
  const bool logs_in = !target_.registry_logins.empty();
  if (logs_in && !create_from(pull_secret_manifest(target_, run_, job_, secrets_), nullptr)) return;
  const std::string uid = !objects.job_uid.empty()
                              ? objects.job_uid
                              : create_from(job_manifest(target_, run_, job_), kJobManifest).value_or("");
  created_ = !uid.empty() && create_from(service_manifest(target_, run_, job_, uid), kServiceManifest);
  // This may be forbidden. It matters only if Paceline never comes back to delete the Secret.
  if (created_ && logs_in)
    ask({kubectl(target_,
                 {"patch", "secret", object_name(job_.id), "--patch=" + to_json(owned_by_job(job_, uid))})});
}

void Trial::look_for_fault(const Objects& objects) {
  for (Pod& known : pods_) {
    if (known.name.empty() || std::ranges::count(objects.pods, known.name, &Pod::name) > 0) continue;
    known.stage = Pod::Stage::kLeaving;
    known.fault = {.error = "pod " + known.name + " was deleted", .worth_retrying = true};
  }
  for (const Pod& pod : objects.pods) {
    if (pod.index < 0 || pod.index >= job_.nodes) continue;
    Pod& known = pods_[pod.index];
    if (!known.name.empty() && known.name != pod.name) continue;
    if (known.stage != pod.stage) quick_looks_ = kQuickLooks;
    known = pod;
  }
  is_placed_ = objects.suspended || std::ranges::all_of(pods_, &Pod::has_node);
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

void Trial::reach(const Pod& pod) {
  const auto exec = [&](const char* container, const std::vector<std::string>& command) {
    std::vector<std::string> words = {"exec", "--stdin", pod.name, std::string("--container=") + container,
                                      "--"};
    words.insert(words.end(), command.begin(), command.end());
    return open_channel("pod " + pod.name, {.arguments = kubectl(target_, words)});
  };
  if (pod.stage == Pod::Stage::kWantsPayload && !given_payload_.contains(pod.name)) {
    const std::string script = std::string("d=") + kPodFolder + "; " +
                               payload_receiver(payload_agent_bytes()) + " && : >\"$d/" + kPayloadMark +
                               "\" && echo";
    Channel channel = exec(kSetupContainer, {"sh", "-c", script});
    try {
      send_payload(channel);
      // The container may end before that line gets out.
      agent::read_line(channel.socket.get());
      hang_up(channel, 0);
      given_payload_.insert(pod.name);
    } catch (const RunError& error) {
      if (++failed_calls_ >= kMostFailedCalls) fault_ = {.error = error.what()};
    }
  }
  if (pod.stage != Pod::Stage::kRunning) return;
  const RemoteJob::Node& node = remote_->nodes()[pod.index];
  if (node.stage != Stage::kApart) return;
  if (!node.loss.empty()) {
    const double since = unreachable_since_.try_emplace(pod.index, monotonic_seconds()).first->second;
    if (!fault_ && monotonic_seconds() - since > kLongestUnreachable)
      fault_ = {.error = node.loss, .worth_retrying = true};
    if (fault_) return;
  }
  remote_->connect(pod.index,
                   exec(kMainContainer, {fs::path(kPodFolder) / agent::kAgentProgram, "attach", kPodFolder}));
}

std::string Trial::warning_about(const std::string& object) const {
  const Captured answer = ask({kubectl(
      target_, {"get", "events", "--field-selector=involvedObject.name=" + object, "--output=json"})});
  try {
    return answer.status.ok() ? latest_warning(parse_json(answer.out, "kubectl's output")) : "";
  } catch (const InputError&) {
    return "";
  }
}

void Trial::mind_obstacles(const Objects& objects, bool may_queue) {
  const double now = monotonic_seconds();
  const auto obstructed = std::ranges::find_if(pods_, [](const Pod& pod) { return !pod.obstacle.empty(); });
  const auto waiting = std::ranges::find(pods_, Pod::Stage::kWaiting, &Pod::stage);
  // A quota that refuses the pods, or a volume that cannot be mounted, shows only in events.
  if (obstructed != pods_.end() || waiting == pods_.end() || objects.suspended) {
    warning_.clear();
  } else if (now >= next_event_look_) {
    warning_ = warning_about(waiting->name.empty() ? object_name(job_.id) : waiting->name);
    next_event_look_ = now + kEventSeconds;
  }
  const std::string obstacle = obstructed != pods_.end() ? obstructed->obstacle : warning_;
  if (obstacle.empty() || (may_queue && !is_placed_)) return obstructed_since_.reset();
  if (!obstructed_since_) {
    obstructed_since_ = now;
    news_.push_back(printable(job_.name) + " is waiting: " + obstacle);
  }
  if (now - *obstructed_since_ >= target_.start_timeout)
    fault_ = {.error = "the pods did not start within " + format_duration(target_.start_timeout) + ": " +
                       obstacle};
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

void Trial::conclude() {
  remote_->gather();
  end_ = fault_.value_or(JobEnd{});
  for (int node = 0; node < job_.nodes && !fault_ && !cancelled_; ++node) {
    if (remote_->nodes()[node].has_delivered()) continue;
    end_ = {.error = "the agent in pod " + pods_[node].name +
                     (remote_->nodes()[node].interrupted ? " was told to end" : " died"),
            .worth_retrying = true};
  }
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

constexpr double kLongestPause = 10;

class KubernetesBackend : public Backend {
 public:
  KubernetesBackend(KubernetesTarget target, Environment secrets)
      : target_(std::move(target)), secrets_(std::move(secrets)) {}

  std::size_t capacity() const override { return target_.parallel; }

  std::string submit(const Job& job, const fs::path& folder) override {
    if (!objects_) look();
    advance(add(job, folder), {});
    pace_.hurry();
    return object_name(job.id);
  }

  bool adopt(const Job& job, const fs::path& folder, const std::string& /*handle*/) override {
    if (!objects_) look();
    const bool has_ended = ran_to_its_end(job.nodes, folder);
    if (!has_ended && (*objects_)[job.id].job_uid.empty()) {
      // The earlier Paceline may have died after it made the pull Secret and before it made the Job.
      if (!settings_for(job).registry_logins.empty())
        ask({kubectl(target_, {"delete", "secrets", object_name(job.id), "--ignore-not-found"})});
      return false;
    }
    add(job, folder).adopt(has_ended);
    return true;
  }

  std::vector<JobEnd> wait(double seconds) override {
    for (const JobEnd& end : ended_) trials_.erase(end.job_id);
    if (!ended_.empty()) return std::exchange(ended_, {});
    std::vector<pollfd> streams;
    for (auto& [id, trial] : trials_) {
      if (const RemoteJob* remote = trial.remote()) remote->add_streams(streams);
    }
    poll(streams.data(), streams.size(), static_cast<int>(seconds * 1000));
    for (auto& [id, trial] : trials_) {
      if (trial.listen() || trial.is_in_transit()) pace_.hurry();
    }
    if (!pace_.is_due() || !look()) return {};
    for (auto& [id, trial] : trials_) advance(trial, (*objects_)[id]);
    return {};
  }

  bool has_begun(const std::string& job_id) override { return trials_.at(job_id).has_begun(); }

  void cancel(const std::string& job_id, StopReason reason) override {
    trials_.at(job_id).cancel(reason);
    pace_.hurry();
  }

  std::optional<trace::LiveProgress> progress(const std::string& job_id) override {
    RemoteJob* remote = trials_.at(job_id).remote();
    return remote != nullptr ? remote->progress() : std::nullopt;
  }

 private:
  KubernetesTarget settings_for(const Job& job) const {
    const auto own = own_target(job);
    return own ? std::get<KubernetesTarget>(own->settings) : target_;
  }

  Trial& add(const Job& job, const fs::path& folder) {
    return trials_.try_emplace(job.id, settings_for(job), run_, secrets_, job, folder, news_).first->second;
  }

  void advance(Trial& trial, const Objects& objects) {
    const auto any = [&](auto holds) {
      return std::ranges::any_of(trials_, [&](const auto& each) { return (each.second.*holds)(); });
    };
    // Trials are created one at a time, or two could each get half of their pods and wait for each other.
    if (!trial.is_created() && objects.job_uid.empty() && any(&Trial::seeks_room)) return;
    if (auto end = trial.advance(objects, any(&Trial::holds_room))) ended_.push_back(std::move(*end));
  }

  /// Fetches the objects of all trials in one call. Returns false when the server is away.
  bool look() {
    const Captured answer =
        ask({kubectl(target_, {"get", "jobs,pods", std::string("--selector=") + kRunLabel + "=" + run_.id,
                               "--output=json"})});
    if (!answer.status.ok()) {
      pace_.failed(last_words(answer), news_);
      return false;
    }
    objects_ = read_objects(parse_json(answer.out, "kubectl's output"));
    pace_.answered(news_);
    return true;
  }

  KubernetesTarget target_;
  Environment secrets_;
  Pace pace_{"Kubernetes", kLongestPause};
  std::optional<std::map<std::string, Objects>> objects_;
  std::map<std::string, Trial> trials_;
  std::vector<JobEnd> ended_;
};

}  // namespace
}  // namespace kubernetes

std::unique_ptr<Backend> backend_for(const KubernetesTarget& target, const Experiment& experiment) {
  require_programs({"kubectl"}, "kubernetes");
  KubernetesTarget shared = target;
  shared.parallel = trials_at_once(experiment);
  return std::make_unique<kubernetes::KubernetesBackend>(shared, experiment.secrets);
}

}  // namespace paceline::launch
