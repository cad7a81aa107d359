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
//   lib/GROUP/                          their libraries and the loader
//
// The starter prefers the node's own C, C++ and RDMA libraries, since its NCCL and CUDA or ROCm were built
// against those, and uses the payload's where they are missing or too old.
namespace paceline::agent {

inline constexpr const char* kAgentProgram = "paceline-agent";

/// Makes the payload below $XDG_CACHE_HOME/paceline unless it is there. It holds only plain files and
/// folders, and its own name is a digest of them. An agent that runs from a payload gets that one. Throws
/// RunError.
fs::path payload_folder();

/// Whether the agent, when called by this name, is a starter.
bool is_payload_program(const std::string& name);

/// Replaces this process with that program of the payload in which it lies. Throws RunError.
[[noreturn]] void start_payload_program(const std::string& name, const std::vector<std::string>& arguments);

}  // namespace paceline::agent
