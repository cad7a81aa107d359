#include "agent/containers/kit.h"
#include "base/text.h"
#include "launch/backends/slurm/scripts.h"
#include "launch/backends/slurm/slurm.h"
#include "launch/backends/slurm/trials.h"

namespace paceline::launch::slurm {
namespace {

/// Each trial is a job of its own.
class BatchBackend : public Trials {
 public:
  explicit BatchBackend(SlurmTarget target) : Trials(std::move(target)) {}

 private:
  std::string launch(const Trial& trial) override {
    const std::string name = job_name(trial.job.id);
    const SlurmTarget settings = settings_for(trial.job, target_);
    write_file_atomically(trial.folder / kScriptFile,
                          job_script(settings, trial.job, trial.folder, kit_folder()));
    std::vector<std::string> busy;
    for (const auto& each : nodes_taken_) busy.insert(busy.end(), each.second.begin(), each.second.end());
    nodes_taken_[name] = choose_nodes(settings, trial.job.nodes, busy);
    queue_.submit(name, {.arguments = job_command(settings, trial.job, trial.folder, busy),
                         .environment = secrets_for_agent(trial.job)});
    return queue_.find(name)->listed.id;
  }

  bool rejoin(const Trial& trial, const std::string& handle) override {
    const std::string name = job_name(trial.job.id);
    queue_.adopt(name);
    // The journal's handle may be an earlier attempt's, unless this one has got as far as a node.
    if (queue_.find(name)->vanished && trial.has_started()) queue_.adopt(name, handle);
    const bool is_lost = queue_.find(name)->vanished && !trial.has_started();
    if (is_lost) queue_.forget(name);
    return !is_lost;
  }

  std::optional<JobEnd> take_end(const Trial& trial) override {
    const std::string name = job_name(trial.job.id);
    const Queue::Entry& entry = *queue_.find(name);
    std::optional<JobEnd> end = entry.end;
    if (!end) return end;
    if (entry.vanished && !trial.has_started())
      end = {.error = "Slurm no longer knows job " + entry.listed.id, .worth_retrying = true};
    if (entry.listed.id.empty() && !end->error.empty() && !target_.exclude.empty())
      end->error += " (excluded: " + join(target_.exclude, ",") + ")";
    queue_.forget(name);
    nodes_taken_.erase(name);
    return end;
  }

  void kill(const Trial& trial) override { queue_.cancel(job_name(trial.job.id)); }

  std::map<std::string, std::vector<std::string>> nodes_taken_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const SlurmTarget& target, int most_nodes) {
  require_programs({"sbatch", "squeue", "scancel", "srun"}, "slurm");
  const std::string existing = environment_variable("SLURM_JOB_ID").value_or("");
  if (existing.empty() && !target.one_allocation) return std::make_unique<BatchBackend>(target);
  return make_allocation_backend(target, most_nodes, existing);
}

}  // namespace paceline::launch::slurm
