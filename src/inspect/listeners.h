#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

// This header finds the TCP ports on which a process listens, and talks to them within its network.
namespace paceline::inspect {

/// A Listener is a listening socket that a process holds.
struct Listener {
  int pid = 0;
  int descriptor = 0;
  int port = 0;
  /// Where a client reaches it, which for a socket on all interfaces is loopback.
  sockaddr_storage address{};
  /// So many sockets listen at this very address, this one among them.
  int sharers = 1;
};

std::vector<Listener> listeners_of(int pid);

/// The numeric addresses of the network that a process is in.
std::vector<std::string> addresses_seen_by(int pid);

/// A Conversation is a connection to a listener. No call waits past its deadline, by `monotonic_seconds`.
class Conversation {
 public:
  /// Connects. Afterwards `is_forbidden` tells whether the listener is in a network that may not be entered.
  Conversation(const Listener& listener, double deadline);

  bool is_forbidden() const { return is_forbidden_; }
  /// Sends a request, and returns the answer's first line. It is empty when none came.
  std::string ask_for_line(std::string_view request, double deadline);
  /// Sends a request, and returns all up to the end of the stream, unless that is late or too long.
  std::optional<std::string> ask_for_all(std::string_view request, double deadline, std::size_t most_bytes);

 private:
  bool await(short event, double deadline) const;
  bool send(std::string_view request) const;

  Descriptor socket_;
  bool is_forbidden_ = false;
};

}  // namespace paceline::inspect
