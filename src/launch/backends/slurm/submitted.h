#pragma once

#include <string>
#include <string_view>
#include <vector>

// This header finds the jobs that a user's command has handed to Slurm and not waited for.
namespace paceline::launch::slurm {

/// A Submitter is a command that has ended, and may have called sbatch.
struct Submitter {
  /// Its words, and the text of the scripts among them; see `command_text`.
  std::string text;
  /// What it printed, as far as that is known.
  std::string output;
  /// The sessions of its processes, by which Slurm knows who submitted a job.
  std::vector<int> sessions;
  /// Unix seconds.
  double started = 0;
  double ended = 0;
};

/// The words, and the start of each script that one of them names in `directory` or on the PATH.
std::string command_text(const std::vector<std::string>& words, const std::string& directory);

/// Whether there is a sign of sbatch, so that asking Slurm is worth the controller's time.
bool may_have_submitted(const Submitter& command);

/// The ids of the command's jobs that had not ended when it did.
std::vector<std::string> jobs_left_behind(const Submitter& command);

/// "Slurm job 12", "Slurm jobs 12, 13"
std::string jobs_text(const std::vector<std::string>& ids);

}  // namespace paceline::launch::slurm
