#include "rendezvous/store.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <map>

#include "base/text.h"
#include "base/units.h"

namespace paceline::rendezvous {
namespace {

std::string one_key(const std::string& key) { return wire<std::uint64_t>(1) + wire_string(key); }

std::string described(const Endpoint& server) {
  return "the ranks' store at " + server.address + ":" + std::to_string(server.port);
}

constexpr double kLingerSeconds = 5;
constexpr double kSendLimitSeconds = 10;

/// Request reads fields from the bytes that have come so far. Past their end it gives zeros and empty
/// strings.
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

/// Service answers the store's clients from one thread.
class Service {
 public:
  explicit Service(int listener) : listener_(listener) {
    if (!events_.is_open()) throw RunError(with_errno("cannot serve the ranks' store"));
    fcntl(listener, F_SETFL, O_NONBLOCK);
    watch(EPOLL_CTL_ADD, listener);
    watch(EPOLL_CTL_ADD, closing_.read.get());
  }

  void run(const std::stop_token& closing) {
    const std::stop_callback wake(closing, [this] { closing_.write.close(); });
    std::optional<double> deadline;
    std::array<epoll_event, 64> ready{};
    while (!deadline || (!clients_.empty() && monotonic_seconds() < *deadline)) {
      const int count = epoll_wait(events_.get(), ready.data(), ready.size(), deadline ? 100 : -1);
      for (int i = 0; i < count; ++i) {
        const int socket = ready[static_cast<std::size_t>(i)].data.fd;
        if (socket == closing_.read.get()) {
          watch(EPOLL_CTL_DEL, socket);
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
  Pipe closing_ = make_pipe();
  Descriptor events_{epoll_create1(EPOLL_CLOEXEC)};
  std::vector<char> buffer_ = std::vector<char>(1 << 16);
  std::map<int, Client> clients_;
  std::map<std::string, std::string> values_;
  std::multimap<std::string, int> waiters_;
};

}  // namespace

Store::Store(Endpoint server, double patience) : server_(std::move(server)) {
  connect(patience);
  try {
    send(Query::kValidate, wire(kStoreMagic));
    has("/paceline-race");
  } catch (const StoreTimeout&) {
    throw;
  } catch (const RunError&) {
    // PyTorch 2.0 and 2.1 hang up on the greeting.
    old_numbering_ = true;
    connect(std::min(patience, 1.0));
    tune_socket(socket_.get(), patience);
    has("/paceline-race");
  }
}

void Store::connect(double patience) {
  const double began = monotonic_seconds();
  for (std::string reason;;) {
    socket_ = try_to_connect(server_.address, server_.port, std::min(patience, 10.0), reason);
    if (socket_.is_open()) return tune_socket(socket_.get(), patience);
    const double waited = monotonic_seconds() - began;
    if (waited > patience) {
      throw RunError("cannot reach " + described(server_) + " after " + format_duration(waited) + ": " +
                     reason);
    }
    std::this_thread::sleep_for(std::chrono::duration<double>(std::clamp(waited / 10, 0.0005, 0.25)));
  }
}

void Store::send(Query query, const std::string& fields) {
  // The old numbering lacks the greeting.
  const int shift = old_numbering_ ? 1 : 0;
  if (!send_all(socket_.get(), static_cast<char>(static_cast<int>(query) - shift) + fields)) {
    throw RunError(with_errno("lost " + described(server_)));
  }
}

std::string Store::receive(std::size_t bytes) {
  if (bytes > kMaxStoreString)
    throw RunError("another kind of server answers in place of " + described(server_));
  std::string text(bytes, '\0');
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t got = recv(socket_.get(), &text[done], bytes - done, 0);
    if (got > 0) {
      done += static_cast<std::size_t>(got);
    } else if (got < 0 && errno == EAGAIN) {
      throw StoreTimeout("no answer from " + described(server_));
    } else if (got == 0 || errno != EINTR) {
      throw RunError("lost " + described(server_));
    }
  }
  return text;
}

template <typename Number>
Number Store::receive_number() {
  Number number{};
  std::memcpy(&number, receive(sizeof number).data(), sizeof number);
  return number;
}

void Store::set(const std::string& key, std::string_view value) {
  send(Query::kSet, wire_string(key) + wire_string(value));
}

std::string Store::get(const std::string& key) {
  send(Query::kWait, one_key(key));
  receive(1);
  send(Query::kGet, wire_string(key));
  return receive(receive_number<std::uint64_t>());
}

std::int64_t Store::add(const std::string& key, std::int64_t amount) {
  send(Query::kAdd, wire_string(key) + wire(amount));
  return receive_number<std::int64_t>();
}

bool Store::has(const std::string& key) {
  send(Query::kCheck, one_key(key));
  return receive_number<std::uint8_t>() == 0;
}

void Store::erase(const std::string& key) {
  // PyTorch 2.0 and 2.1 number this query differently, and cannot be told apart.
  if (old_numbering_) return;
  send(Query::kDelete, wire_string(key));
  receive_number<std::int64_t>();
}

StoreServer::StoreServer(Descriptor listener)
    : listener_(std::move(listener)), thread_(std::bind_front(&Service::run, Service(listener_.get()))) {}

void StoreServer::stop_listening() { shutdown(listener_.get(), SHUT_RDWR); }

Team::Team(const Endpoint& server, const std::string& key_prefix, int rank, int size, double patience)
    : store_(server, patience), rank_(rank), size_(size) {
  // torchrun's store outlives a run, and the same script may start another.
  const std::int64_t run = store_.add(key_prefix + "runs/" + std::to_string(rank), 1);
  prefix_ = key_prefix + std::to_string(run) + "/";
}

std::vector<std::string> Team::gather(const std::string& text) {
  const std::string folder = next_key();
  if (rank_ != 0) {
    store_.set(folder + std::to_string(rank_), text);
    return {};
  }
  std::vector<std::string> texts = {text};
  for (int rank = 1; rank < size_; ++rank) {
    try {
      texts.push_back(store_.get(folder + std::to_string(rank)));
    } catch (const StoreTimeout&) {
      throw RunError("rank " + std::to_string(rank) + " of " + std::to_string(size_) +
                     " did not report in time");
    }
    store_.erase(folder + std::to_string(rank));
  }
  return texts;
}

std::string Team::broadcast(const std::string& text) {
  const std::string name = next_key();
  if (rank_ != 0) return store_.get(name);
  store_.set(name, text);
  return text;
}

bool Team::any(bool yes) {
  constexpr std::int64_t kYes = std::int64_t{1} << 32;
  const std::string vote = next_key();
  const std::string before = std::exchange(last_vote_, vote);
  const std::int64_t total = store_.add(vote + "count", yes ? kYes + 1 : 1);
  if (total % kYes < size_) return store_.get(vote + "result") == "yes";

  // All have read the last result, or they would not be here. A long run must not fill the store.
  store_.erase(vote + "count");
  if (!before.empty()) store_.erase(before + "result");
  store_.set(vote + "result", total >= kYes ? "yes" : "no");
  return total >= kYes;
}

}  // namespace paceline::rendezvous
