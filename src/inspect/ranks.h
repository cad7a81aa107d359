#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "inspect/sampler.h"

// This header finds a job's ranks among a node's processes.
namespace paceline::inspect {

/// FoundRanks is one job's part of this node. `NodeLook` explains the fields that it shares.
struct FoundRanks {
  /// Each rank's own process, past launchers and wrapper scripts, and then the rank's helpers.
  std::vector<Subject> subjects;
  int world_size = 0;
  bool ranks_are_guessed = false;
  std::vector<int> absent_ranks;
};

/// Certainty says how sure it is that some processes are the ranks of a distributed job.
enum class Certainty : std::uint8_t {
  /// They merely run where a job was looked for.
  kProcesses,
  /// srun has started them, as it also starts shells and monitors.
  kTasks,
  /// A launcher of ranks has started them, or they have begun to communicate.
  kRanks,
};

/// A FoundJob is one of the jobs that some processes belong to.
struct FoundJob {
  FoundRanks ranks;
  Certainty certainty = Certainty::kProcesses;
  /// The parts of one job have the same key on every node. Different jobs may share one too.
  std::string key;
  /// The process that started the ranks.
  int launcher = 0;
};

/// Finds the jobs at and below these processes, by the variables that launchers set.
std::vector<FoundJob> find_jobs(const std::vector<int>& roots);
/// The same, but a rank or a helper also leads to the other ranks of its launcher.
std::vector<FoundJob> find_jobs_around(const std::vector<int>& pids);

/// Gives the ranks of the most certain job at and below these processes, and of those the largest.
FoundRanks find_ranks(const std::vector<int>& roots);

/// The ranks' own processes, without their helpers.
std::vector<Subject> without_helpers(const std::vector<Subject>& subjects);

}  // namespace paceline::inspect
