#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/slurm/mailbox.h"
#include "experiment/targets/target.h"
#include "launch/backend.h"
#include "launch/backends/slurm/availability.h"
#include "launch/backends/slurm/nodes.h"
#include "launch/backends/slurm/queue.h"

namespace paceline::launch::slurm {

/// Trials is the part of a Slurm backend that is the same whether a trial is a job of its own or a step in an
/// allocation: it talks with the agents, and reads what they left.
class Trials : public Backend {
 public:
  std::size_t capacity() const override { return target_.parallel; }

  std::string submit(const Job& job, const fs::path& folder) override;
  bool adopt(const Job& job, const fs::path& folder, const std::string& handle) override;
  std::vector<JobEnd> wait(double seconds) override;
  bool has_begun(const std::string& job_id) override;
  void cancel(const std::string& job_id, StopReason reason) override;
  std::optional<trace::LiveProgress> progress(const std::string& job_id) override;
  LookAnswers look(const std::string& job_id, const LookRequest& request) override;

 protected:
  struct Trial {
    Job job;
    fs::path folder;
    agent::Mailbox mailbox{folder, job.id};
    /// Why we have asked the job to stop, and when to kill it if it has not.
    std::optional<StopReason> stop;
    std::optional<double> kill_at;
    bool script_ended = false;
    /// The job is a user's batch script, and `job.nodes` is not yet what Slurm has given it.
    bool awaits_nodes = !job.batch_script.empty();
    std::int64_t look = 0;
    LookAnswers stacks;

    bool has_started() const { return !mailbox.read(agent::Mailbox::kStarted).is_null(); }
    bool was_interrupted() const { return !mailbox.read(agent::Mailbox::kInterrupted).is_null(); }
  };

  explicit Trials(SlurmTarget target) : target_(std::move(target)), queue_(news_) {}

  /// Returns Slurm's id for it, if there is one yet.
  virtual std::string launch(const Trial& trial) = 0;
  /// Picks up an earlier Paceline's trial. Returns false when nothing of it ever reached a node, or will.
  virtual bool rejoin(const Trial& trial, const std::string& handle) = 0;
  /// What Slurm has to say once the trial is over. Not called again after that.
  virtual std::optional<JobEnd> take_end(const Trial& trial) = 0;
  virtual void kill(const Trial& trial) = 0;

  /// Its `exclude` grows with what the preflight finds.
  SlurmTarget target_;
  Queue queue_;
  StartWatch start_watch_;
  std::map<std::string, Trial> trials_;

 private:
  void learn_nodes(Trial& trial);
  void check_architecture(const SlurmTarget& settings);
  std::optional<JobEnd> exclude_unfit_nodes(const Trial& trial);
  JobEnd conclude(const Trial& trial, JobEnd said);

  std::optional<std::vector<NodeFacts>> nodes_;
  std::vector<JobEnd> adopted_;
  double next_round_ = 0;
};

}  // namespace paceline::launch::slurm
