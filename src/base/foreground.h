#pragma once

#include "base/process.h"

namespace paceline {

/// Runs a program in this process's stead. Unlike `spawn`, it lets the program inherit ignored and blocked
/// signals, which is how nohup works. Signals that are sent to this process alone are passed on; the
/// terminal's reach the program by themselves.
ExitStatus run_in_foreground(const SpawnRequest& request);

}  // namespace paceline
