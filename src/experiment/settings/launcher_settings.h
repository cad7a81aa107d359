#pragma once

#include <optional>
#include <string>
#include <vector>

#include "job/text.h"

namespace paceline {

/// The `launcher:` key of an experiment.
struct LauncherSettings {
  enum class Kind {
    kDirect,
    kTorchrun,
    kMpirun,
    kSrun,
    kDeepSpeed,
    kMegatron,
    kTorchTitan,
    kPrimus,
    kVllm,
    kSglang,
    kSglangDisaggregated,
  };

  Kind kind = Kind::kDirect;
  /// In place of the launcher's usual program, such as `python3 -m torch.distributed.run`.
  std::vector<Text> program;
  /// More arguments for it.
  std::vector<Text> args;
  /// The command is a script that runs once on each node and starts the ranks with $PACELINE_RUNNER.
  bool script = false;
  /// For disaggregated SGLang. The first node is the proxy.
  std::optional<int> prefill_nodes;
  std::optional<int> decode_nodes;

  bool operator==(const LauncherSettings&) const = default;
};

const std::string& name_of(LauncherSettings::Kind kind);

/// From a name, or a map of `name` and the members above.
LauncherSettings read_launcher_settings(const Field& field);
Value to_value(const LauncherSettings& settings);

}  // namespace paceline
