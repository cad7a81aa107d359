#pragma once

#include <optional>
#include <string>

#include "base/files.h"
#include "base/value.h"
#include "launch/agent/run_job.h"

// How the engine talks to an agent with which it shares a byte stream but no storage.
//
// Each message is a line of JSON. The engine sends a job, and perhaps a `stop_request`. When the job has
// ended, the agent sends {"file": PATH, "size": N} and N bytes for each file in the trial's folder, then
// {"done": true, "ok": whether the job ran through}. When the stream closes, the agent ends its job and
// exits.
namespace paceline::launch {

/// Nothing at the end of the stream. It never reads past the line.
std::optional<std::string> read_line(int fd);

/// `placement.folder` is not sent: the agent works in a temporary folder.
std::string job_message(const Job& job, const Placement& placement);

/// The agent's side. Returns when the stream closes.
void serve(int input, int output);

void send_folder(const fs::path& folder, int output);
/// Stores the file that `header` announces below `folder`. False when the stream ends first. Throws RunError
/// for a path that leads elsewhere.
bool receive_file(const Value& header, int input, const fs::path& folder);

}  // namespace paceline::launch
