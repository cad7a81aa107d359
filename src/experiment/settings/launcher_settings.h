#pragma once

#include <optional>
#include <string>
#include <vector>

#include "job/job.h"

namespace paceline {

/// LauncherSettings holds the `launcher:` key of an experiment.
struct LauncherSettings {
  /// The name of one of `launchers()`.
  std::string name = "direct";
  /// Replaces the launcher's usual program, as `python3 -m torch.distributed.run` replaces `torchrun`.
  std::vector<Text> program;
  /// More arguments for the launcher.
  std::vector<Text> args;
  /// The command is a script that runs once on each node and starts the ranks with $PACELINE_RUNNER.
  bool script = false;
  /// How a disaggregated server's nodes are split. The first node is the proxy.
  std::optional<int> prefill_nodes;
  std::optional<int> decode_nodes;

  /// Whether the agent starts each rank itself.
  bool is_direct() const { return name == "direct"; }
  bool operator==(const LauncherSettings&) const = default;
};

/// A Launcher says how one program or framework starts a job's ranks. Its commands are words between single
/// spaces, in which each node fills in ${NAME}.
struct Launcher {
  std::string name;
  std::string alias;
  /// What goes before the rank's command. When it is empty, the job's own command runs once on each node.
  std::string command;
  /// Replaces `command` for a job of one node, unless it is empty.
  std::string one_node_command;
  /// The arguments with which the launcher starts a program that is not Python.
  std::string for_any_program;
  /// Whether the command runs on each node, or runs once and reaches the other nodes itself.
  Scope scope = Scope::kEachNode;
  /// The first of these variables that is set tells a process its rank.
  std::vector<std::string> rank_variables = {"RANK"};
  /// The groups from which `variables` chooses, as data/launchers.yaml has them.
  Value env;
  /// The nodes have the roles proxy, prefill and decode.
  bool is_disaggregated = false;

  /// The variables that the framework reads, which the job gets unless the user sets them.
  Variables variables(const Job& job) const;
  /// The first word of `command`.
  std::string program() const { return command.substr(0, command.find(' ')); }
};

const std::vector<Launcher>& launchers();
const Launcher& launcher_of(const LauncherSettings& settings);

/// Reads a launcher's name, or a map of `name` and the other settings.
LauncherSettings read_launcher_settings(const Field& field);
Value to_value(const LauncherSettings& settings);

}  // namespace paceline
