#include <sys/socket.h>

#include <algorithm>
#include <chrono>

#include "base/units.h"
#include "rendezvous/store.h"

namespace paceline::race {
namespace {

std::string one_key(const std::string& key) { return wire<std::uint64_t>(1) + wire_string(key); }

std::string described(const Endpoint& server) {
  return "the ranks' store at " + server.address + ":" + std::to_string(server.port);
}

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

}  // namespace paceline::race
