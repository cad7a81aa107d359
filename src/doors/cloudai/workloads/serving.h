#pragma once

#include <string>
#include <vector>

#include "doors/cloudai/shell.h"
#include "doors/cloudai/workload.h"

// What vllm and sglang share: servers in the background, perhaps a router, and then a client.
namespace paceline::cloudai {

/// One server, on one node or several.
struct Role {
  /// "serve", "prefill" or "decode"
  std::string name;
  /// Its table of the test, and of that the server's own flags.
  Value settings;
  Value flags = Value::map();
  int first_node = 0;
  int nodes = 1;
  /// On each node.
  std::vector<std::string> gpus;
  std::int64_t port = 0;

  /// "${SERVE_NODE}", which the script exports.
  std::string host() const;
};

/// With [prefill], that role and then decode.
std::vector<Role> roles_of(const TestRun& run);

struct Engine {
  /// For each of the role's nodes, which finds its number in $SLURM_PROCID.
  std::string (*server)(const TestRun& run, const Role& role);
  std::string (*router)(const TestRun& run, const Role& prefill, const Role& decode);
  std::string (*client)(const TestRun& run, const std::string& url);
};

/// The keys, checks and reports that both have.
Workload serving_workload(const std::string& name, const char* model, const char* healthcheck,
                          const std::vector<Key>& more_arguments, const Value& bench_defaults);
Program serving_program(const TestRun& run, const Engine& engine);
/// `results` is the client's file of JSON.
Reading read_serving(const TestRun& run, const std::string& results);

}  // namespace paceline::cloudai
