#pragma once

#include "base/files.h"

namespace paceline::launch {

/// A free TCP port. While this lives the kernel gives it to nobody else, but a server that sets
/// SO_REUSEADDR, as PyTorch's store does, can listen on it.
struct ReservedPort {
  Descriptor socket;
  int number = 0;
};
ReservedPort reserve_port();

bool accepts_connections_on_loopback(int port);

}  // namespace paceline::launch
