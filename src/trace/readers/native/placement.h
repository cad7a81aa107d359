#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "trace/live/process_file.h"
#include "trace/table.h"

namespace paceline::trace::native {

/// Which of the job's ranks a process is.
struct Placement {
  /// Also where everything goes that belongs to no communicator.
  int rank = 0;
  /// For a process that drives several GPUs as ranks of their own.
  std::map<int, int> rank_of_device;
  /// It took part in no communicator, as a data loader does, so its end is not the rank's.
  bool is_helper = false;
  /// A later process has its rank, as after a restart.
  bool is_superseded = false;
  /// Keeps apart the MPI_COMM_WORLDs of jobs that ran into one folder.
  std::string job;

  int rank_in(const recorder::CommunicatorEntry& entry) const;
};

struct Placements {
  /// One for each file.
  std::vector<Placement> processes;
  /// The launcher's numbers could not be used, so members' world ranks are not the table's.
  bool renumbered = false;
};

/// Believes MPI and the launcher's variables where they tell the processes apart. Otherwise, as under
/// `torch.multiprocessing` or with several GPUs in one process, ranks are those of the largest NCCL
/// communicator.
Placements place_processes(std::span<const ProcessFile> files, EventTable& table);

}  // namespace paceline::trace::native
