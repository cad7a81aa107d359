#include "rendezvous/reserved_port.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <stdexcept>

#include "rendezvous/sockets.h"

namespace paceline::rendezvous {

ReservedPort::ReservedPort() : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  const sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw std::runtime_error("cannot reserve a port");
  }
  // Only now, or the port could be one that another test has reserved.
  const int yes = 1;
  for (const int name : {SO_REUSEADDR, SO_REUSEPORT})
    setsockopt(socket_.get(), SOL_SOCKET, name, &yes, sizeof yes);
  number_ = own_end(socket_.get()).port;
}

Environment ReservedPort::variables(int rank, int ranks) const {
  return {{"RANK", std::to_string(rank)},        {"LOCAL_RANK", std::to_string(rank)},
          {"WORLD_SIZE", std::to_string(ranks)}, {"LOCAL_WORLD_SIZE", std::to_string(ranks)},
          {"MASTER_ADDR", "127.0.0.1"},          {"MASTER_PORT", std::to_string(number_)}};
}

}  // namespace paceline::rendezvous
