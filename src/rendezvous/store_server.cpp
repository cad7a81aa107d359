#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <map>
#include <vector>

#include "base/text.h"
#include "base/units.h"
#include "rendezvous/store.h"

namespace paceline::race {
namespace {

constexpr double kLingerSeconds = 5;
constexpr double kSendLimitSeconds = 10;

/// Reads fields from the bytes that have come so far. Past their end it gives zeros and empty strings.
struct Request {
  std::string_view rest;
  bool complete = true;
  bool malformed = false;

  std::string_view take(std::uint64_t size) {
    malformed = malformed || size > kMaxStoreString;
    complete = complete && size <= rest.size();
    if (!complete) return {};
    const std::string_view taken = rest.substr(0, size);
    rest.remove_prefix(size);
    return taken;
  }

  template <typename Number>
  Number number() {
    Number value{};
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  std::string_view string() { return take(number<std::uint64_t>()); }
};

class Service {
 public:
  Service(int listener, int closing) : listener_(listener), closing_(closing) {
    if (!events_.is_open()) throw RunError(with_errno("cannot serve the ranks' store"));
    fcntl(listener, F_SETFL, O_NONBLOCK);
    watch(EPOLL_CTL_ADD, listener);
    watch(EPOLL_CTL_ADD, closing);
  }

  void run() {
    std::optional<double> deadline;
    std::array<epoll_event, 64> ready{};
    while (!deadline || (!clients_.empty() && monotonic_seconds() < *deadline)) {
      const int count = epoll_wait(events_.get(), ready.data(), ready.size(), deadline ? 100 : -1);
      for (int i = 0; i < count; ++i) {
        const int socket = ready[static_cast<std::size_t>(i)].data.fd;
        if (socket == closing_) {
          watch(EPOLL_CTL_DEL, closing_);
          deadline = monotonic_seconds() + kLingerSeconds;
        } else if (socket == listener_) {
          admit();
        } else if (!read_from(clients_.at(socket))) {
          std::erase_if(waiters_, [&](const auto& waiter) { return waiter.second == socket; });
          watch(EPOLL_CTL_DEL, socket);
          clients_.erase(socket);
        }
      }
    }
  }

 private:
  struct Client {
    Descriptor socket;
    std::string unread;
    bool greeted = false;
  };

  void watch(int change, int socket) {
    epoll_event event{.events = EPOLLIN, .data = {.fd = socket}};
    epoll_ctl(events_.get(), change, socket, &event);
  }

  void admit() {
    const int socket = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC);
    if (socket < 0) {
      if (errno == EINVAL) watch(EPOLL_CTL_DEL, listener_);
      return;
    }
    tune_socket(socket, kSendLimitSeconds);
    clients_[socket].socket = Descriptor(socket);
    watch(EPOLL_CTL_ADD, socket);
  }

  /// False when the client has left, or is no rank at all.
  bool read_from(Client& client) {
    const ssize_t got = recv(client.socket.get(), buffer_.data(), buffer_.size(), MSG_DONTWAIT);
    if (got <= 0) return got < 0 && (errno == EAGAIN || errno == EINTR);
    client.unread.append(buffer_.data(), static_cast<std::size_t>(got));
    while (!client.unread.empty()) {
      Request request{client.unread};
      const std::string reply = answer(client, request);
      if (request.malformed || !send_all(client.socket.get(), reply)) return false;
      if (!request.complete) break;
      client.unread.erase(0, client.unread.size() - request.rest.size());
    }
    return true;
  }

  std::string answer(Client& client, Request& request) {
    const auto query = request.number<Query>();
    if (query == Query::kValidate) {
      client.greeted = request.number<std::uint32_t>() == kStoreMagic;
      request.malformed = request.complete && !client.greeted;
      return {};
    }
    request.malformed = !client.greeted;
    // Ranks ask about one key at a time.
    if ((query == Query::kCheck || query == Query::kWait) && request.number<std::uint64_t>() > 1) {
      request.malformed = true;
    }
    const std::string key(request.string());
    const std::string_view value = query == Query::kSet ? request.string() : "";
    const std::uint64_t amount = query == Query::kAdd ? request.number<std::uint64_t>() : 0;
    if (!request.complete || request.malformed) return {};

    const auto found = values_.find(key);
    const bool exists = found != values_.end();
    switch (query) {
      case Query::kSet:
        put(key, std::string(value));
        return {};
      case Query::kGet:
        return wire_string(exists ? std::string_view(found->second) : "");
      case Query::kAdd: {
        const std::int64_t before = exists ? parse_integer(found->second).value_or(0) : 0;
        const auto total = static_cast<std::int64_t>(static_cast<std::uint64_t>(before) + amount);
        put(key, std::to_string(total));
        return wire(total);
      }
      case Query::kCheck:
        return wire<std::uint8_t>(exists ? 0 : 1);
      case Query::kWait:
        if (exists) return wire<std::uint8_t>(0);
        waiters_.emplace(key, client.socket.get());
        return {};
      case Query::kDelete:
        return wire<std::uint64_t>(values_.erase(key));
      default:
        request.malformed = true;
        return {};
    }
  }

  void put(const std::string& key, std::string value) {
    values_[key] = std::move(value);
    const auto [first, last] = waiters_.equal_range(key);
    for (auto waiter = first; waiter != last; ++waiter) send_all(waiter->second, wire<std::uint8_t>(0));
    waiters_.erase(first, last);
  }

  int listener_;
  int closing_;
  Descriptor events_{epoll_create1(EPOLL_CLOEXEC)};
  std::vector<char> buffer_ = std::vector<char>(1 << 16);
  std::map<int, Client> clients_;
  std::map<std::string, std::string> values_;
  std::multimap<std::string, int> waiters_;
};

}  // namespace

StoreServer::StoreServer(Descriptor listener)
    : listener_(std::move(listener)),
      port_(own_end(listener_.get()).port),
      thread_([service = Service(listener_.get(), closing_.read.get())]() mutable { service.run(); }) {}

StoreServer::~StoreServer() {
  closing_.write.close();
  thread_.join();
}

void StoreServer::stop_listening() { shutdown(listener_.get(), SHUT_RDWR); }

}  // namespace paceline::race
