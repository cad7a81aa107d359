#pragma once

#include <functional>
#include <memory>
#include <string>

#include "launch/backend.h"

namespace paceline::launch {

/// A stream to a `paceline-agent serve`.
struct Channel {
  /// For messages: "rank 3", "host a".
  std::string name;
  Descriptor socket;
  /// A child of ours that carries the stream, or 0.
  pid_t carrier = 0;
};

/// Starts `command` with the other end of the stream as its input and output.
Channel open_channel(std::string name, SpawnRequest command);

struct StreamOptions {
  /// Called when a node is first needed, and again after its stream was lost. Throws RunError.
  std::function<Channel(int node)> connect;
  std::string master_address;
  /// An outer launcher has started this many agents, one for each rank.
  std::optional<int> outer_ranks;
};

/// Runs one job at a time on agents that share no storage with us. Their jobs end when we do.
std::unique_ptr<Backend> make_stream_backend(StreamOptions options);

}  // namespace paceline::launch
