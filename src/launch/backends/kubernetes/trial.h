#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "launch/backends/kubernetes/objects.h"
#include "launch/backends/streams.h"

namespace paceline::launch::kubernetes {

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
  static constexpr int kQuickLooks = 20;
  static constexpr double kEventSeconds = 5;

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

}  // namespace paceline::launch::kubernetes
