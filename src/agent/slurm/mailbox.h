#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "base/value.h"

namespace paceline::agent {

/// A Mailbox is how the engine and the agents of one job talk when they share storage and nothing else. It
/// outlives the engine, so that another can take over. Once it is gone, the job is not wanted.
///
/// It is a hidden folder in the trial's, with a small JSON file for each note.
class Mailbox {
 public:
  /// From the engine: a StopReason's name; the number of its latest look; what to check before the start.
  static constexpr std::string_view kStop = "stop";
  static constexpr std::string_view kLook = "look";
  static constexpr std::string_view kPreflight = "preflight";
  /// From the engine: the line of its latest `LookRequest`, which the nodes answer in the trial's folder.
  static constexpr std::string_view kStacks = "stacks";
  /// From Slurm's script: its exit status.
  static constexpr std::string_view kEnded = "ended";
  /// From the node that runs a batch script: {"job", "nodes", "output", "errors"}.
  static constexpr std::string_view kAllocation = "allocation";
  /// From any node: how often Slurm had requeued the job; the StopReason of the node's own part; that a
  /// signal told it to end.
  static constexpr std::string_view kStarted = "started";
  static constexpr std::string_view kStopping = "stopping";
  static constexpr std::string_view kInterrupted = "interrupted";
  /// From each node: {"look", "progress"}; {"host", "fault"}.
  static constexpr std::string_view kProgress = "progress";
  static constexpr std::string_view kChecked = "checked";

  Mailbox(const fs::path& trial_folder, const std::string& job_id)
      : folder_(trial_folder / (".mailbox-" + job_id)) {}

  const fs::path& folder() const { return folder_; }
  void create() const;
  void remove() const;
  /// True only when the storage says that the folder is gone, and not when it merely fails.
  bool is_gone() const;

  /// A note that cannot be written is dropped: the job's records, not its notes, decide the outcome.
  void post(std::string_view name, const Value& note) const;
  /// Posts a note that every node may post alike. It is not replaced, so it never seems absent again.
  void post_once(std::string_view name, const Value& note) const;
  /// Null when there is none, and for a moment while it is being replaced.
  Value read(std::string_view name) const;

  void post_for_node(std::string_view name, int node, const Value& note) const;
  std::vector<Value> read_for_nodes(std::string_view name) const;

 private:
  fs::path folder_;
};

}  // namespace paceline::agent
