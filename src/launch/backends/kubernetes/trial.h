#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "launch/backends/delivery.h"
#include "launch/backends/kubernetes/objects.h"
#include "launch/backends/kubernetes/security.h"
#include "launch/backends/streams.h"

namespace paceline::launch::kubernetes {

/// A Trial is one attempt at a trial, from the making of its objects until they are gone.
class Trial {
 public:
  Trial(KubernetesTarget target, const RunPlace& run, const Environment& secrets, Job job, fs::path folder,
        std::vector<std::string>& news, Restrictions& restrictions)
      : target_(std::move(target)),
        run_(run),
        secrets_(secrets),
        job_(std::move(job)),
        folder_(std::move(folder)),
        news_(news),
        restrictions_(restrictions),
        confinement_(restrictions.confinement_of(job_.container->image)) {}

  /// Acts on a fresh view of its objects, and returns its end when they are gone. With `may_queue`, some
  /// trial of ours holds room that this one may be waiting for.
  std::optional<JobEnd> advance(const Objects& objects, bool may_queue);
  /// Takes in what the pods have sent. True when a fresh view is wanted soon.
  bool listen();
  void cancel(StopReason reason);

  /// Its objects were made by an earlier Paceline, which may also have fetched its files.
  void adopt(bool has_ended);
  bool is_created() const { return created_ || cancelled_ || end_; }
  bool is_pinned() const { return !job_.hosts.empty(); }
  int nodes() const { return job_.nodes; }
  /// A quota has refused its objects, or some of its pods have yet to be made.
  bool seeks_quota() const;
  /// Some of its pods have yet to get a node.
  bool seeks_room() const { return created_ && !is_placed_ && !end_; }
  bool has_begun() const { return assigned_; }
  bool holds_room() const { return is_placed_ || end_.has_value(); }
  /// Something is about to change by itself.
  bool is_in_transit() const { return quick_looks_ > 0 && is_created() && (end_ || !assigned_); }
  /// Null once its files are in.
  RemoteJob* remote() { return remote_ ? &*remote_ : nullptr; }

 private:
  static constexpr int kQuickLooks = 20;
  static constexpr double kEventSeconds = 5;

  void create(const Objects& objects);
  void mind_quota(bool may_queue);
  void note_pods(const Objects& objects);
  void look_for_fault(const Objects& objects);
  void mind_suspension(const Objects& objects);
  Channel exec(const Pod& pod, const char* container, const std::vector<std::string>& command) const;
  void deliver(const Pod& pod);
  void reach(const Pod& pod);
  void mind_obstacles(const Objects& objects, bool may_queue);
  bool mind_queue(const Objects& objects);
  std::string find_obstacle(const Objects& objects);
  bool mind_refusal(const std::string& obstacle);
  std::string error_of_wait(const std::string& obstacle, double patience) const;
  void announce_wait(const std::string& reason);
  void read_logs();
  void assign();
  void conclude();
  std::optional<JobEnd> remove(const Objects& objects);

  KubernetesTarget target_;
  const RunPlace& run_;
  const Environment& secrets_;
  Job job_;
  fs::path folder_;
  std::vector<std::string>& news_;
  Restrictions& restrictions_;
  Confinement confinement_;
  std::optional<RemoteJob> remote_{std::in_place, job_.nodes, folder_};

  bool created_ = false;
  /// The words in which a quota has refused a placed job's objects at the latest try.
  std::string over_quota_;
  bool is_placed_ = false;
  /// Whether it was placed when an obstacle was last seen.
  bool was_placed_ = false;
  bool assigned_ = false;
  bool cancelled_ = false;
  /// By node. A name is empty until its pod has been seen.
  std::vector<Pod> pods_ = std::vector<Pod>(job_.nodes);
  /// These three hold pods' names. A dismissed pod went when its Job was suspended, before any rank had
  /// started.
  std::map<std::string, Delivery> deliveries_;
  std::set<std::string> given_payload_;
  std::set<std::string> dismissed_;
  /// By node.
  std::map<int, int> failed_deliveries_;
  int failed_calls_ = 0;
  /// By node.
  std::map<int, double> unreachable_since_;
  /// How many more times the cluster is asked without a pause. It is refilled whenever a pod gets further.
  int quick_looks_ = kQuickLooks;
  double next_event_look_ = monotonic_seconds() + kEventSeconds;
  std::string warning_;
  /// What the nodes' architectures add to an obstacle. They are listed once.
  std::optional<std::string> foreign_nodes_;
  /// The latest reason for waiting that the user has heard. Changes are told ever more seldom.
  std::string announced_;
  double announcement_pause_ = 1;
  double next_announcement_ = 0;
  double next_queue_look_ = 0;
  std::optional<double> obstructed_since_;
  std::optional<JobEnd> fault_;
  std::optional<JobEnd> end_;
  std::optional<double> deleted_at_;
};

}  // namespace paceline::launch::kubernetes
