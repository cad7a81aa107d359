#include "rendezvous/team.h"

namespace paceline::race {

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

}  // namespace paceline::race
