#include "inspect/listeners.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <cstring>
#include <fstream>
#include <map>
#include <set>
#include <sstream>
#include <thread>

#include "base/process_table.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline::inspect {
namespace {

std::uint32_t from_hex(std::string_view digits) {
  std::uint32_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number, 16);
  return number;
}

/// The kernel prints an address as words of 32 bits in the machine's own order, then a colon and the port.
Listener listener_at(int pid, std::string_view text) {
  const std::string_view digits = text.substr(0, text.find(':'));
  std::array<std::uint32_t, 4> words{};
  for (std::size_t i = 0; i < words.size() && 8 * i < digits.size(); ++i)
    words[i] = from_hex(digits.substr(8 * i, 8));
  Listener listener{.pid = pid, .port = static_cast<int>(from_hex(text.substr(text.find(':') + 1)))};
  const bool is_everywhere = words == decltype(words){};
  if (digits.size() == 8) {
    const sockaddr_in address{.sin_family = AF_INET,
                              .sin_port = htons(listener.port),
                              .sin_addr = {is_everywhere ? htonl(INADDR_LOOPBACK) : words[0]}};
    std::memcpy(&listener.address, &address, sizeof address);
  } else {
    sockaddr_in6 address{
        .sin6_family = AF_INET6, .sin6_port = htons(listener.port), .sin6_addr = in6addr_loopback};
    if (!is_everywhere) std::memcpy(&address.sin6_addr, words.data(), sizeof words);
    std::memcpy(&listener.address, &address, sizeof address);
  }
  return listener;
}

/// Makes a socket in a process's network. A thread of its own enters that, so this one stays where it is.
Descriptor socket_beside(int pid, int family) {
  const auto make = [family] {
    return Descriptor(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  };
  std::error_code unknown;
  if (fs::equivalent(process_path(pid, "ns/net"), "/proc/self/ns/net", unknown)) return make();
  Descriptor made;
  std::thread([&] {
    const Descriptor network(open(process_path(pid, "ns/net").c_str(), O_RDONLY | O_CLOEXEC));
    if (setns(network.get(), CLONE_NEWNET) == 0) made = make();
  }).join();
  return made;
}

}  // namespace

std::vector<Listener> listeners_of(int pid) {
  std::map<std::string, int> held;
  std::error_code closed;
  for (const fs::path& link : folder_entries(process_path(pid, "fd")))
    held.emplace(fs::read_symlink(link, closed), parse_integer(link.filename().string()).value_or(-1));
  std::vector<Listener> listeners;
  for (const char* table : {"net/tcp", "net/tcp6"}) {
    // The columns are numbered as in proc(5). Listening sockets come first, and may be few among very many.
    constexpr std::size_t kAddress = 1, kState = 3, kInode = 9;
    std::ifstream lines(process_path(pid, table));
    std::multiset<std::string> all;
    std::map<int, std::string> own;
    std::string line;
    for (std::getline(lines, line); std::getline(lines, line);) {
      std::array<std::string, kInode + 1> columns;
      std::istringstream words(line);
      for (std::string& column : columns) words >> column;
      if (columns[kState] != "0A") break;
      all.insert(columns[kAddress]);
      const auto socket = held.find("socket:[" + columns[kInode] + "]");
      if (socket != held.end()) own[socket->second] = columns[kAddress];
    }
    for (const auto& [descriptor, address] : own) {
      listeners.push_back(listener_at(pid, address));
      listeners.back().descriptor = descriptor;
      listeners.back().sharers = static_cast<int>(all.count(address));
    }
  }
  return listeners;
}

std::vector<std::string> addresses_seen_by(int pid) {
  std::set<std::string> found;
  // In this table "|-- ADDRESS" comes before the lines that say what kind of address it is.
  const std::string routes = read_system_file(process_path(pid, "net/fib_trie"));
  std::string_view latest;
  for (const std::string_view line : split(routes, '\n')) {
    if (trim(line).starts_with("|-- ")) latest = trim(line).substr(4);
    if (trim(line) == "/32 host LOCAL") found.emplace(latest);
  }
  const std::string interfaces = read_system_file(process_path(pid, "net/if_inet6"));
  for (const std::string_view line : split(interfaces, '\n')) {
    std::array<std::uint8_t, 16> bytes{};
    if (line.size() < 2 * bytes.size()) continue;
    for (std::size_t i = 0; i < bytes.size(); ++i)
      bytes[i] = static_cast<std::uint8_t>(from_hex(line.substr(2 * i, 2)));
    std::array<char, INET6_ADDRSTRLEN> text{};
    found.emplace(inet_ntop(AF_INET6, bytes.data(), text.data(), text.size()));
  }
  return {found.begin(), found.end()};
}

Conversation::Conversation(const Listener& listener, double deadline)
    : socket_(socket_beside(listener.pid, listener.address.ss_family)), is_forbidden_(!socket_.is_open()) {
  const auto* address = reinterpret_cast<const sockaddr*>(&listener.address);
  const bool has_begun =
      connect(socket_.get(), address, sizeof listener.address) == 0 || errno == EINPROGRESS;
  if (!has_begun || !await(POLLOUT, deadline)) socket_.close();
}

bool Conversation::await(short event, double deadline) const {
  pollfd stream{socket_.get(), event, 0};
  const double left = deadline - monotonic_seconds();
  return socket_.is_open() && left > 0 &&
         TEMP_FAILURE_RETRY(poll(&stream, 1, static_cast<int>(left * 1000) + 1)) > 0;
}

bool Conversation::send(std::string_view request) const {
  return ::send(socket_.get(), request.data(), request.size(), MSG_NOSIGNAL) == std::ssize(request);
}

std::string Conversation::ask_for_line(std::string_view request, double deadline) {
  constexpr std::size_t kLongestLine = 1000;
  if (!send(request)) return "";
  std::string line;
  for (char c = 0; line.size() < kLongestLine && await(POLLIN, deadline) && read(socket_.get(), &c, 1) == 1;
       line += c) {
    if (c == '\n') return line;
  }
  return "";
}

std::optional<std::string> Conversation::ask_for_all(std::string_view request, double deadline,
                                                     std::size_t most_bytes) {
  if (!send(request)) return std::nullopt;
  std::string answer;
  std::array<char, 65536> buffer;
  while (answer.size() <= most_bytes && await(POLLIN, deadline)) {
    const ssize_t count = read(socket_.get(), buffer.data(), buffer.size());
    if (count == 0) return answer;
    if (count < 0) break;
    answer.append(buffer.data(), count);
  }
  return std::nullopt;
}

}  // namespace paceline::inspect
