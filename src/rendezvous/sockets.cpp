#include "rendezvous/sockets.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/errors.h"

namespace paceline::rendezvous {
namespace {

using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

Addresses resolve(const std::string& host, int port, std::string& reason) {
  const addrinfo hints{.ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  const int status = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &list);
  if (status != 0) reason = gai_strerror(status);
  return {list, freeaddrinfo};
}

Descriptor open_socket(const addrinfo& address) {
  return Descriptor(socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
}

void set_option(int socket, int level, int name, int value) {
  setsockopt(socket, level, name, &value, sizeof value);
}

/// Nothing for an address that is neither IPv4 nor IPv6.
std::optional<Endpoint> in_numbers(const sockaddr* address) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6))
    return std::nullopt;
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  if (getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return std::nullopt;
  }
  return Endpoint{host.data(), std::stoi(port.data())};
}

Endpoint endpoint(int socket, int (*get)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  return get(socket, address, &size) == 0 ? in_numbers(address).value_or(Endpoint{}) : Endpoint{};
}

Descriptor try_to_listen(const std::string& host, int port, std::string& reason) {
  const Addresses addresses = resolve(host, port, reason);
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    Descriptor socket = open_socket(*address);
    if (port != 0) {
      set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
      set_option(socket.get(), SOL_SOCKET, SO_REUSEPORT, 1);
    }
    if (address->ai_family == AF_INET6) set_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(socket.get(), address->ai_addr, address->ai_addrlen) == 0 &&
        listen(socket.get(), SOMAXCONN) == 0) {
      return socket;
    }
    reason = std::strerror(errno);
  }
  return {};
}

}  // namespace

Descriptor try_to_connect(const std::string& host, int port, double limit_seconds, std::string& reason) {
  const Addresses addresses = resolve(host, port, reason);
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    Descriptor socket = open_socket(*address);
    tune_socket(socket.get(), limit_seconds);
    if (connect(socket.get(), address->ai_addr, address->ai_addrlen) != 0) {
      reason = std::strerror(errno == EINPROGRESS ? ETIMEDOUT : errno);
    } else if (own_end(socket.get()) == far_end(socket.get())) {
      // A socket that is given the very port that it calls connects to itself.
      reason = std::strerror(ECONNREFUSED);
    } else {
      return socket;
    }
  }
  return {};
}

Descriptor listen_on(const std::optional<std::string>& host, int port) {
  std::string reason = "another program is listening there";
  // Two listeners that both allow reuse would each get some of the ranks.
  if (std::string unused;
      port == 0 || !try_to_connect(host.value_or("127.0.0.1"), port, 1, unused).is_open()) {
    Descriptor socket = try_to_listen(host.value_or("::"), port, reason);
    if (!socket.is_open() && !host) socket = try_to_listen("0.0.0.0", port, reason);
    if (socket.is_open()) return socket;
  }
  throw RunError("cannot listen for the other ranks on port " + std::to_string(port) + ": " + reason +
                 " (MASTER_PORT chooses another)");
}

std::vector<std::string> addresses_of(const std::string& host, std::string& reason) {
  std::vector<std::string> found;
  const Addresses addresses = resolve(host, 0, reason);
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    if (const auto numbers = in_numbers(address->ai_addr)) found.push_back(numbers->address);
  }
  return found;
}

std::optional<std::string> address_of_interface(const std::string& name) {
  ifaddrs* list = nullptr;
  getifaddrs(&list);
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(list, freeifaddrs);
  for (const ifaddrs* each = list; each != nullptr; each = each->ifa_next) {
    if (each->ifa_name != name) continue;
    if (const auto numbers = in_numbers(each->ifa_addr)) return numbers->address;
  }
  return std::nullopt;
}

Endpoint own_end(int socket) { return endpoint(socket, getsockname); }
Endpoint far_end(int socket) { return endpoint(socket, getpeername); }

bool is_loopback(std::string_view host) {
  return host == "localhost" || host == "::1" || host.starts_with("127.");
}

void tune_socket(int socket, double limit_seconds) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  const auto microseconds = static_cast<std::int64_t>(std::clamp(limit_seconds, 1e-3, 1e9) * 1e6);
  const timeval limit{.tv_sec = microseconds / 1'000'000, .tv_usec = microseconds % 1'000'000};
  for (const int name : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(socket, SOL_SOCKET, name, &limit, sizeof limit);
}

bool send_all(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    if (sent > 0) bytes.remove_prefix(static_cast<std::size_t>(sent));
  }
  return true;
}

}  // namespace paceline::rendezvous
