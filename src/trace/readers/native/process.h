#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "trace/live/process_file.h"
#include "trace/readers/reader.h"
#include "trace/table.h"

// This header places one process's file in the job: its rank, its communicators and its calls.
namespace paceline::trace::native {

/// Placement says which of the job's ranks a process is.
struct Placement {
  /// Events that belong to no communicator go to this rank too.
  int rank = kNoRank;
  /// For a process that drives several GPUs as ranks of their own.
  std::map<int, int> rank_of_device;
  /// It took part in no communicator, as a data loader does, so its end is not the rank's.
  bool is_helper = false;
  /// A later process has its rank, as after a restart.
  bool is_superseded = false;
  /// The launcher's numbers could not be used, so members' world ranks are not the table's.
  bool is_renumbered = false;
  /// Keeps apart the MPI_COMM_WORLDs of jobs that ran into one folder.
  std::string job;

  int rank_in(const recorder::CommunicatorEntry& entry) const;
};

/// Gives each file a placement. It believes MPI and the launcher's variables where they tell the processes
/// apart. Otherwise, as under `torch.multiprocessing` or with several GPUs in one process, ranks are those of
/// the largest NCCL communicator.
std::vector<Placement> place_processes(std::span<const ProcessFile> files, EventTable& table);

/// Membership is one of a file's communicators, as the table knows it.
struct Membership {
  const recorder::CommunicatorEntry* entry;
  CommunicatorId id;
  /// The table's rank.
  int rank;
  NameId name;
  /// Whether its sequence numbers mean anything on other ranks.
  bool is_shared;
  /// Its GPU times have proved false, and there is no telling since when.
  bool has_false_times = false;
};

/// Process is what the parts of the reader share while they put one file into the table.
class Process {
 public:
  /// Adds the file's communicators to the table.
  Process(ProcessFile& file, const Clock& clock, const Placement& placement, const ReadOptions& options,
          EventTable& table);

  ProcessFile& file;
  const Clock& clock;
  const Placement& placement;
  const ReadOptions& options;
  EventTable& table;

  /// Null for 0 and for a number that the file does not have.
  const Membership* membership(std::uint64_t number) const;
  const std::vector<Membership>& memberships() const { return memberships_; }
  void mark_times_false(std::uint64_t number) { memberships_[number - 1].has_false_times = true; }
  int rank_of(const recorder::Record& record) const;
  NameId name(std::uint64_t number);

  /// Nanoseconds for each tick of a communicator's GPU. Nothing when that cannot be told.
  std::optional<double> device_rate(std::uint64_t number) const;

  /// A track's index among the rank's tracks. The track is added if it is new.
  std::uint32_t track(int rank, TrackKind kind, std::int64_t id, const std::string& name, int device = -1);

  /// Nothing for a function that is no operation.
  std::optional<CallId> call_id(recorder::Function function, std::uint8_t flags, std::uint8_t type,
                                std::uint8_t reduction, bool two_groups = false);

  /// All of an operation but its times and state.
  std::optional<Operation> operation_of(const recorder::Record& record);

 private:
  void add_members(std::size_t number, Communicator& communicator);
  void name_calls_as_kernels();

  std::vector<Membership> memberships_;
  /// Any communicator's GPU rate, which stands in for those that were used too briefly to measure.
  std::optional<double> usual_device_rate_;
  std::map<std::tuple<int, TrackKind, std::int64_t>, std::uint32_t> tracks_;
  std::unordered_map<std::uint64_t, std::optional<CallId>> call_ids_;
};

/// "MPI_Send", PyTorch's own "gloo:send", and "ncclSend" for a kernel too.
std::string function_name(const recorder::FunctionInfo& info);
/// Empty when the record names none.
std::string_view type_name(recorder::Library library, std::uint8_t type);
std::string_view reduction_name(recorder::Library library, std::uint8_t reduction);

/// Names the members that left no file, where all the others show that the communicator is the whole job.
void complete_members(EventTable& table);

/// Adds the process's running totals, and how far it got on each communicator, to its ranks.
void add_totals(Process& process);

}  // namespace paceline::trace::native
