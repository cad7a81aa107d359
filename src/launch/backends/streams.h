#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "launch/backend.h"
#include "launch/backends/connection.h"

namespace paceline::launch {

/// How a job's nodes reach each other. The list may be empty.
struct Addresses {
  std::string master;
  std::vector<std::string> hosts;
};

struct StreamOptions {
  /// Called when a node is first needed, and again after its stream was lost. Throws RunError.
  std::function<Channel(int node)> connect;
  /// Called when so many nodes are connected.
  std::function<Addresses(int nodes)> addresses;
  /// An outer launcher has started this many agents, one for each rank.
  std::optional<int> outer_ranks;
};

/// Runs one job at a time on agents that share no storage with us. Their jobs end when we do.
std::unique_ptr<Backend> make_stream_backend(StreamOptions options);

}  // namespace paceline::launch
