#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "base/errors.h"
#include "rendezvous/sockets.h"

// A key-value store that speaks the protocol of PyTorch's TCPStore, so that one client serves both when
// torchrun has a store and when rank 0 must provide one. A request is a query byte and its fields, in host
// byte order. A string is a 64-bit length and the bytes. There are no error replies.
namespace paceline::rendezvous {

/// Query names the requests, as PyTorch numbers them from 2.2 on.
enum class Query : std::uint8_t {
  kValidate = 0,
  kSet = 1,
  kGet = 3,
  kAdd = 4,
  kCheck = 5,
  kWait = 6,
  kDelete = 8
};

inline constexpr std::uint32_t kStoreMagic = 0x3C85F7CE;
inline constexpr std::uint64_t kMaxStoreString = std::uint64_t{1} << 28;

template <typename Number>
std::string wire(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

inline std::string wire_string(std::string_view text) {
  return wire<std::uint64_t>(text.size()).append(text);
}

/// StoreTimeout is thrown when the server does not answer in time.
class StoreTimeout : public RunError {
 public:
  using RunError::RunError;
};

/// Store is one thread's connection to the server. After an error it is of no more use.
class Store {
 public:
  /// Waits for the server to come up. No call blocks for longer than `patience` seconds.
  Store(Endpoint server, double patience);

  void set(const std::string& key, std::string_view value);
  /// Waits until the key is set.
  std::string get(const std::string& key);
  /// Returns the new total.
  std::int64_t add(const std::string& key, std::int64_t amount);
  bool has(const std::string& key);
  /// Only saves the server's memory: an old one keeps the key.
  void erase(const std::string& key);

  int socket() const { return socket_.get(); }

 private:
  void connect(double patience);
  void send(Query query, const std::string& fields);
  std::string receive(std::size_t bytes);
  template <typename Number>
  Number receive_number();

  Endpoint server_;
  Descriptor socket_;
  bool old_numbering_ = false;
};

/// StoreServer serves the store from a thread of its own. When it is destroyed, it serves on until the
/// clients have left, or a few seconds have passed.
class StoreServer {
 public:
  explicit StoreServer(Descriptor listener);

  int port() const { return own_end(listener_.get()).port; }
  /// The ranks of a run that follows on the same port must not reach this one.
  void stop_listening();

 private:
  Descriptor listener_;
  std::jthread thread_;
};

/// Team is how the ranks talk about the run. It goes through the store, since the transport is what is under
/// suspicion. All ranks must make the same calls in the same order.
class Team {
 public:
  Team(const Endpoint& server, const std::string& key_prefix, int rank, int size, double patience);

  int rank() const { return rank_; }
  int size() const { return size_; }
  Store& store() { return store_; }
  /// A key that belongs to this run alone.
  std::string key(const std::string& name) const { return prefix_ + name; }

  /// Rank 0 gets every rank's text, and the others get nothing.
  std::vector<std::string> gather(const std::string& text);
  /// Everyone gets rank 0's text.
  std::string broadcast(const std::string& text);
  /// Waits for all ranks, and tells whether any of them said yes.
  bool any(bool yes);

 private:
  std::string next_key() { return key(std::to_string(calls_++) + "/"); }

  Store store_;
  int rank_;
  int size_;
  std::string prefix_;
  std::int64_t calls_ = 0;
  std::string last_vote_;
};

}  // namespace paceline::rendezvous
