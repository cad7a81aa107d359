#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.h"
#include "base/value.h"

// This header describes how the engine asks the agents of a running job for its ranks' stacks.
namespace paceline {

/// A LookRequest asks each node to look at its ranks for some seconds, while the job goes on.
struct LookRequest {
  /// It differs between any two requests to one job, so that a late answer is not taken for the next.
  std::int64_t number = 0;
  double seconds = 0;
};

/// The request as a line of an agent's control stream, with its end.
std::string look_request_line(const LookRequest& request);
/// Nothing for any other line.
std::optional<LookRequest> look_request_in(std::string_view line);

/// LookAnswers holds what the nodes have answered to one request so far.
struct LookAnswers {
  std::int64_t number = 0;
  /// Each node's stored `inspect::NodeLook`, or null from a node that has no rank left.
  std::map<int, Value> by_node;
  /// No further answer will come.
  bool is_whole = false;

  /// Returns true when the request is a new one, and then forgets the earlier answers.
  bool turn_to(const LookRequest& request);
  /// Takes in the answers that agents have left in a trial's folder which they share with this process.
  void collect(const fs::path& folder, int nodes);
};

/// An agent leaves its answer in the trial's folder, in a form that no reader of traces knows. Throws
/// RunError.
void leave_answer(const fs::path& folder, int node, std::int64_t number, const Value& look);
/// Reads the node's answer and removes it. Nothing while it has not come.
std::optional<Value> take_answer(const fs::path& folder, int node, std::int64_t number);
/// Removes an answer that nobody has taken.
void withdraw_answer(const fs::path& folder, int node);

}  // namespace paceline
