#pragma once

#include <map>
#include <optional>
#include <string>

#include "agent/mailbox.h"
#include "launch/backend.h"
#include "launch/backends/slurm/queue.h"

namespace paceline::launch::slurm {

/// What is the same whether a trial is a job of its own or a step in an allocation: the talk with its agents,
/// and the reading of what they left.
class Trials : public Backend {
 public:
  std::size_t capacity() const override { return target_.parallel; }
  std::string submit(const Job& job, const fs::path& folder) override;
  bool adopt(const Job& job, const fs::path& folder, const std::string& handle) override;
  std::vector<JobEnd> wait(double seconds) override;
  bool has_begun(const std::string& job_id) override;
  void cancel(const std::string& job_id, StopReason reason) override;
  std::optional<trace::LiveProgress> progress(const std::string& job_id) override;

 protected:
  struct Trial {
    Job job;
    fs::path folder;
    Mailbox mailbox{folder, job.id};
    /// What we have asked of it, and when to stop asking nicely.
    std::optional<StopReason> stop;
    std::optional<double> kill_at;
    bool script_ended = false;
    std::int64_t look = 0;

    bool has_started() const { return !mailbox.read(Mailbox::kStarted).is_null(); }
    bool was_interrupted() const { return !mailbox.read(Mailbox::kInterrupted).is_null(); }
  };

  explicit Trials(SlurmTarget target) : target_(std::move(target)), queue_(news_) {}

  /// Returns Slurm's id for it, if there is one yet.
  virtual std::string launch(const Trial& trial) = 0;
  /// False when nothing of it ever reached a node, or will.
  virtual bool rejoin(const Trial& trial, const std::string& handle) = 0;
  /// What Slurm has to say once the trial is over. Not called again after that.
  virtual std::optional<JobEnd> take_end(const Trial& trial) = 0;
  virtual void kill(const Trial& trial) = 0;

  /// Its `exclude` grows with what the preflight finds.
  SlurmTarget target_;
  Queue queue_;
  std::map<std::string, Trial> trials_;

 private:
  JobEnd conclude(const Trial& trial, JobEnd said);
  std::optional<JobEnd> exclude_unfit_nodes(const Trial& trial);

  std::vector<JobEnd> adopted_;
  double next_round_ = 0;
};

/// Runs trials as steps: in the allocation `existing`, or when that is empty in one that it asks for.
std::unique_ptr<Backend> make_allocation_backend(SlurmTarget target, int most_nodes, std::string existing);

}  // namespace paceline::launch::slurm
