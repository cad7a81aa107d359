#pragma once

#include <string>

#include "base/files.h"

// These functions find and check the TCP ports of a job on this node.
namespace paceline::agent {

/// A ReservedPort is a free TCP port. While it lives the kernel gives the port to nobody else, but a server
/// that sets SO_REUSEADDR, as PyTorch's store does, can listen on it.
struct ReservedPort {
  Descriptor socket;
  int number = 0;
};
ReservedPort reserve_port();

/// The port at which the ranks of a job on several nodes meet. It follows from the job's id, so that the
/// nodes agree without talking, and another attempt gets another port.
int rendezvous_port(const std::string& job_id);
/// Whether a server could listen on the port.
bool is_port_free(int port);

bool accepts_connections_on_loopback(int port);

}  // namespace paceline::agent
