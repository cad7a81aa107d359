#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "launch/backend.h"
#include "launch/backends/client.h"

// This header follows Paceline's jobs in Slurm's queue, and says what Slurm's states mean for a trial.
namespace paceline::launch::slurm {

/// A job whose script is NAME.sbatch, for one of Paceline's names, goes by that name and not by its own.
inline constexpr std::string_view kNamingSuffix = ".sbatch";

/// A Listed is one job as `squeue` lists it.
struct Listed {
  std::string id;
  std::string state;
  std::string reason;
  std::string name;
  /// A waiting job may have several, between commas.
  std::string partitions;

  bool operator==(const Listed&) const = default;
};

/// Reads lines of ID|STATE|REASON|PARTITIONS|NAME, and the script's path after a tab. Those two come last,
/// since they may hold anything.
std::vector<Listed> parse_listing(std::string_view text);

/// How the job ended, or nothing while it may still run. An end with no error leaves the outcome to the
/// nodes' records.
std::optional<JobEnd> end_in_state(const Listed& job);

/// Whether `sbatch` may succeed later: too many jobs are queued, or the controller did not answer. In that
/// case it may have taken the job all the same.
bool is_passing_refusal(std::string_view sbatch_errors);

/// A Queue holds Paceline's jobs in Slurm, by name. All talk with the controller goes through it: one
/// `squeue` covers every job, and what could not be said while the controller was away is said when it is
/// back.
class Queue {
 public:
  struct Entry {
    /// Its id is empty until Slurm has taken the job.
    Listed listed;
    std::optional<JobEnd> end;
    /// It has left Slurm's memory without our seeing how it ended.
    bool vanished = false;

    /// The `sbatch` that has yet to succeed.
    std::optional<SpawnRequest> unsent;
    /// Earlier jobs of the same name.
    std::set<std::string> namesakes;
    bool unwanted = false;
    bool cancel_sent = false;
    std::optional<double> completing_since;
  };

  explicit Queue(std::vector<std::string>& news);

  void submit(const std::string& name, SpawnRequest sbatch);
  /// Watches the newest job of this name, or the one with this id. Throws RunError when Slurm does not
  /// answer.
  void adopt(const std::string& name, const std::string& id = "");
  void cancel(const std::string& name);
  void forget(const std::string& name) { entries_.erase(name); }

  /// Null for a job that is not watched.
  const Entry* find(const std::string& name) const;

  /// Asks the controller if it is time to.
  void poll();
  void hurry() { pace_.hurry(); }
  /// How often the controller has answered.
  int polls() const { return polls_; }

 private:
  void list_jobs();
  void update(Entry& entry);
  void send(Entry& entry);
  void send_cancels();

  std::vector<std::string>& news_;
  Pace pace_;
  std::map<std::string, Entry> entries_;
  std::vector<Listed> listing_;
  int polls_ = 0;
  /// How often `sbatch` has been put off since the last poll, and its words the last time.
  int refusals_ = 0;
  std::string refusal_;
};

}  // namespace paceline::launch::slurm
