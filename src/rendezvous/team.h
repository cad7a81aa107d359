#pragma once

#include <vector>

#include "rendezvous/store.h"

namespace paceline::race {

/// How the ranks talk about the run. It goes through the store, since the transport is what is under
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

}  // namespace paceline::race
