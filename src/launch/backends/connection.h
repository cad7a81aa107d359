#pragma once

#include <string>

#include "base/process.h"

namespace paceline::launch {

/// A stream to an agent, which speaks as agent/channel.h says.
struct Channel {
  /// For messages: "rank 3", "host a".
  std::string name;
  Descriptor socket;
  /// A child of ours that carries the stream, or 0; and a file that takes its errors.
  pid_t carrier = 0;
  Descriptor errors;
};

/// Starts `command` with the other end of the stream as its input and output.
Channel open_channel(std::string name, SpawnRequest command);

/// Closes the stream, gives its carrier `patience` seconds to end, and returns its last words after a colon.
std::string hang_up(Channel& channel, double patience);

/// Shell text that takes the kit from its input and stores it in the folder $d. It needs only `head` and
/// `chmod`, and is one line with no single quote, so that any login shell can pass it on.
std::string kit_receiver(const std::string& agent_bytes);
/// What `kit_receiver` needs to know of the real kit.
std::string kit_agent_bytes();

/// The other side of `kit_receiver`. Returns $SSH_CONNECTION as the node has it. Throws RunError.
std::string send_kit(Channel& channel);

}  // namespace paceline::launch
