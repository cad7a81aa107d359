#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "agent/run_job.h"
#include "base/files.h"
#include "base/value.h"

// How the engine talks to an agent with which it shares a byte stream but no storage. Both ends are of the
// same build, and each message is a line.
//
//   The engine sends         a job, as JSON; then perhaps `kLookRequest`s, `look_request_line`s and
//                            `stop_request`s.
//   The agent sends JSON:    {"hello": true, "has_job"}      from a pod, to each new connection
//                            {"progress": ...}               for each `kLookRequest`
//                            {"stacks": LOOK, "number"}      when the look of a `LookRequest` has ended
//                            {"stopping": REASON}            as soon as the job goes wrong on its node
//                            {"output": NAME, "at", "size"}  and those bytes, as the job's output grows
//                            {"file": PATH, "size": N, ...}  and N bytes, for each file of the ended job
//                            {"done": true, "progress", ...} after the files. "interrupted" says that a
//                                                            signal told the agent to end, and
//                                                            "out_of_memory" that a pod's job failed after
//                                                            the kernel had killed one of its processes
//                            {}                              as a heartbeat
namespace paceline::agent {

inline constexpr std::string_view kLookRequest = "look\n";

std::pair<Descriptor, Descriptor> make_socket_pair();

/// Returns the next line, or nothing at the end of the stream. It never reads past the line.
std::optional<std::string> read_line(int fd);
/// Returns the next `size` bytes, or nothing when the stream ends first.
std::optional<std::string> read_bytes(int fd, std::int64_t size);
void send_message(int output, const Value& message);

/// An Assignment is the message that gives an agent its part of a job.
struct Assignment {
  Job job;
  /// Its folder is not sent: the agent chooses one.
  Placement placement;
  /// Variables of the node that also hold in its container.
  Environment variables;
  /// The job runs where the agent does if the node lacks its directory.
  bool directory_is_optional = false;
  /// Jobs whose connection was lost, and whose processes must not run beside this one.
  std::vector<std::string> abandoned;
};
Value to_value(const Assignment& assignment);
/// Reads an assignment, sets its variables in this process and kills the processes of its abandoned jobs.
Assignment take_assignment(const std::string& line, const fs::path& folder);

/// Sends each file below the folder, and then `last`.
void send_folder(const fs::path& folder, int output, const Value& last);
/// Stores the file that `header` announces below `folder`. False when the stream ends first. Throws RunError
/// for a path that leads elsewhere.
bool receive_file(const Value& header, int input, const fs::path& folder);

}  // namespace paceline::agent
