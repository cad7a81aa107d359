#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/field.h"
#include "base/process.h"

// This header describes what an agent writes down about a trial, and reads it back.
namespace paceline {

/// A StopReason says why a node agent ended a job's processes.
enum class StopReason { kTimeLimit, kHang, kCancelled, kProcessFailed };

std::string_view name_of(StopReason reason);
std::optional<StopReason> stop_reason_named(std::string_view name);

/// A ProcessRecord says how one process of a step ran and ended.
struct ProcessRecord {
  std::string step;
  /// Nothing for a step that does not run for each rank.
  std::optional<int> rank;
  /// Its output is in OUTPUT.out and OUTPUT.err, in the trial's folder.
  std::string output;
  /// Its step was traced beside the main one.
  bool traced = false;
  int pid = 0;
  /// Unix seconds.
  double started = 0;
  double ended = 0;
  ExitStatus status;
  /// It was still running when the agent ended the job, so its status says nothing about it.
  bool stopped_by_agent = false;
};

/// A NodeRecord is what the agent saw of one trial on one node: node-K.json in the trial's folder.
struct NodeRecord {
  int node = 0;
  std::string host;
  int world_size = 0;
  std::optional<StopReason> stopped;
  /// Why the job could not be started here; empty when it was.
  std::string error;
  /// Another attempt will probably not meet that error.
  bool worth_retrying = false;
  /// Why the trial's files may be incomplete, as on a full disk. Such a trial is never judged, but run again.
  std::string storage_error;
  /// In the order in which they ended.
  std::vector<ProcessRecord> processes;
  /// For a while the job wrote nothing, read nothing and left the GPUs idle.
  bool went_idle = false;
  /// Summed over the GPUs, where the driver tells.
  std::optional<std::int64_t> vram_before_mib;
  std::optional<std::int64_t> vram_after_mib;
  /// The job's variables that the node had already set to the same value.
  std::vector<std::string> redundant_variables;
  /// The node's system, GPUs, library versions and tuning variables.
  Value environment;
  /// An `inspect::Health` of its GPUs and ports over the trial. Null on a node that has neither.
  Value hardware;
};

std::string node_record_name(int node);
Value to_value(const NodeRecord& record);
NodeRecord read_node_record_file(const fs::path& path);

/// The records in a trial's folder, by node. A node that died left none.
std::vector<NodeRecord> read_node_records(const fs::path& trial_folder);
/// The same records, or none when one of them cannot be read.
std::vector<NodeRecord> readable_node_records(const fs::path& trial_folder);
/// The first `storage_error` in the records, with its host, or an empty text.
std::string find_storage_error(const fs::path& trial_folder);
/// The first `error` in the records that is worth retrying, or an empty text.
std::string find_transient_error(const fs::path& trial_folder);
/// Whether all `nodes` left a record and none was cancelled, so that the trial can be judged.
bool ran_to_its_end(int nodes, const fs::path& trial_folder);

}  // namespace paceline
