#include <algorithm>
#include <map>

#include "base/json.h"
#include "launch/backends/backends.h"
#include "launch/backends/client.h"
#include "launch/backends/kubernetes/trial.h"
#include "launch/backends/kubernetes/waiting.h"

namespace paceline::launch {
namespace kubernetes {
namespace {

constexpr double kLongestPause = 10;
/// Each pod takes a `kubectl exec` on this machine, with tens of megabytes.
constexpr int kMostPinnedPods = 256;

/// A KubernetesBackend asks the cluster about all trials at once, and hands each Trial its own objects.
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

  LookAnswers look(const std::string& job_id, const LookRequest& request) override {
    RemoteJob* remote = trials_.at(job_id).remote();
    return remote != nullptr ? remote->look(request) : LookAnswers{.is_whole = true};
  }

 private:
  KubernetesTarget settings_for(const Job& job) const {
    const auto own = own_target(job);
    return own ? std::get<KubernetesTarget>(own->settings) : target_;
  }

  Trial& add(const Job& job, const fs::path& folder) {
    return trials_.try_emplace(job.id, settings_for(job), run_, secrets_, job, folder, news_, restrictions_)
        .first->second;
  }

  void advance(Trial& trial, const Objects& objects) {
    if (!trial.is_created() && objects.job_uid.empty() && !may_create(trial)) return;
    const bool may_queue =
        std::ranges::any_of(trials_, [](const auto& each) { return each.second.holds_room(); });
    if (auto end = trial.advance(objects, may_queue)) ended_.push_back(std::move(*end));
  }

  /// Trials are created one at a time, or two could each get half of their pods and wait for each other.
  /// Placed ones compete for no node, so only a quota can do that to them.
  bool may_create(const Trial& trial) {
    if (trial.is_pinned() && !may_have_quota_) may_have_quota_ = may_have_quota(target_);
    int pods = 0;
    for (const auto& [id, other] : trials_) {
      if (&other == &trial) continue;
      if (trial.is_pinned() ? *may_have_quota_ && other.seeks_quota() && !trial.seeks_quota()
                            : other.seeks_room())
        return false;
      if (other.is_created()) pods += other.nodes();
    }
    return !trial.is_pinned() || pods == 0 || pods + trial.nodes() <= kMostPinnedPods;
  }

  /// Fetches the objects of all trials in one call. Returns false when the server is away.
  /// The pods are listed first, so that a Job that a queue admits meanwhile never seems suspended beside its
  /// new pods.
  bool look() {
    const Captured answer =
        ask({kubectl(target_, {"get", "pods,jobs", std::string("--selector=") + kRunLabel + "=" + run_.id,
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
  Restrictions restrictions_;
  std::optional<bool> may_have_quota_;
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
  if (experiment.fleet() != nullptr) allow_descriptors(std::size_t{4} * kubernetes::kMostPinnedPods);
  return std::make_unique<kubernetes::KubernetesBackend>(shared, experiment.secrets);
}

}  // namespace paceline::launch
