#pragma once

#include <string>

namespace paceline::trace::telemetry {

/// Follows the health of this node's "gpus" or "ports" for an agent. The agent ends that by writing a line
/// with the seconds that it will wait for a last reading. Each line that it gets back is an
/// `inspect::Health`, and the last one counts. The thread that answers never asks a driver, so it answers in
/// time whatever the driver does.
[[noreturn]] void follow_health(const std::string& subject, int socket);

}  // namespace paceline::trace::telemetry
