#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

// These are the TCP sockets, over IPv4 or IPv6, on which ranks find each other.
namespace paceline::rendezvous {

/// Tries each of the host's addresses once. On failure the result is closed, and `reason` says why.
Descriptor try_to_connect(const std::string& host, int port, double limit_seconds, std::string& reason);

/// Listens on `host`, or on all interfaces when there is none. Port 0 picks a free one. The port may be held
/// by a socket that is bound but does not listen, which is how launchers reserve one. Throws RunError.
Descriptor listen_on(const std::optional<std::string>& host, int port);

/// The numeric addresses that a name has on this machine. When there are none, `reason` says why.
std::vector<std::string> addresses_of(const std::string& host, std::string& reason);

/// The first numeric address of one of this machine's interfaces.
std::optional<std::string> address_of_interface(const std::string& name);

/// Endpoint is one end of a TCP connection.
struct Endpoint {
  std::string address;
  int port = 0;
  bool operator==(const Endpoint&) const = default;
};

Endpoint own_end(int socket);
Endpoint far_end(int socket);

/// Judges the text alone: a machine's own name may lead to loopback there, and to the machine from elsewhere.
bool is_loopback(std::string_view host);

/// Small messages go out at once, and a call that blocks for this long fails.
void tune_socket(int socket, double limit_seconds);
/// False when the connection is lost.
bool send_all(int socket, std::string_view bytes);

}  // namespace paceline::rendezvous
