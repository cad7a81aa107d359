#pragma once

#include <string>
#include <vector>

#include "base/files.h"

// The payload is a folder that holds all that a node needs of Paceline, and works wherever it is mounted or
// copied:
//
//   paceline-agent, libpaceline-recorder.so
//   paceline-race, paceline-telemetry   hard links to the static agent, which then acts as their starter
//   programs/                           the real, dynamic programs
//   lib/                                this machine's glibc, which is all that they need
//
// The starter prefers the node's own glibc, since its NCCL and CUDA or ROCm were built against that, and uses
// the payload's where it is missing or too old.
namespace paceline::agent {

inline constexpr const char* kAgentProgram = "paceline-agent";

/// Makes the payload below $XDG_CACHE_HOME/paceline unless it is there. It holds only plain files and
/// folders, and its own name is a digest of them. An agent that runs from a payload gets that one. Throws
/// RunError.
fs::path payload_folder();

/// Gives a file of the payload a second name, by a hard link where the file system has them.
void link_or_copy(const fs::path& file, const fs::path& twin);

/// The agent or the recorder, for a job on this machine. LD_PRELOAD takes no path with a space or a colon, so
/// an installation at such a path uses the payload's copies.
fs::path local_helper(const std::string& name);

/// Whether the agent, when called by this name, is a starter.
bool is_payload_program(const std::string& name);

/// Replaces this process with that program of the payload in which it lies. Throws RunError.
[[noreturn]] void start_payload_program(const std::string& name, const std::vector<std::string>& arguments);

}  // namespace paceline::agent
