#pragma once

#include <string>

#include "base/files.h"

// These functions are the ways in which an agent serves the engine over a stream. They speak as channel.h
// says.
namespace paceline::agent {

/// Runs the jobs that come on `input`, each in a new folder below `scratch`. When the stream closes, it ends
/// its job and returns.
void serve(const fs::path& scratch, int input, int output);

/// Runs the job that the agent outside a container sends on `input`, and says on `output` that it has
/// started.
void serve_inside(int input, int output);

/// Runs as a pod's first process. Its one job goes on while the engine is away, and it then keeps the files
/// for the engine. It returns after a signal, or after `keep` seconds with neither a job nor an engine.
void serve_pod(const fs::path& folder, double keep);

/// Joins two streams to the `serve_pod` of that folder, until either side closes.
void attach_to_pod(const fs::path& folder, int input, int output);

}  // namespace paceline::agent
