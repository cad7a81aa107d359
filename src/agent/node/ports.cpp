#include "agent/node/ports.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "base/errors.h"

namespace paceline::agent {
namespace {

Descriptor tcp_socket() { return Descriptor(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)); }

}  // namespace

ReservedPort reserve_port() {
  ReservedPort port{tcp_socket()};
  sockaddr_in address{.sin_family = AF_INET};
  socklen_t size = sizeof address;
  const int yes = 1;
  // The option is set after binding, so that the kernel picks a port that nobody shares.
  if (bind(port.socket.get(), reinterpret_cast<sockaddr*>(&address), size) != 0 ||
      setsockopt(port.socket.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) != 0 ||
      getsockname(port.socket.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    throw RunError(with_errno("cannot find a free port"));
  }
  port.number = ntohs(address.sin_port);
  return port;
}

int rendezvous_port(const std::string& job_id) {
  // These ports are below the range from which Linux picks ports for outgoing connections.
  return 20000 + static_cast<int>(std::hash<std::string>{}(job_id) % 12000);
}

bool is_port_free(int port) {
  const Descriptor probe = tcp_socket();
  const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
  const int yes = 1;
  setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  return bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ||
         errno != EADDRINUSE;
}

bool accepts_connections_on_loopback(int port) {
  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  return connect(tcp_socket().get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

}  // namespace paceline::agent
