#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace paceline::stats {

/// Scrambles two numbers into one; the basis of every derived seed.
constexpr std::uint64_t mix(std::uint64_t seed, std::uint64_t value) {
  std::uint64_t z = seed + 0x9E3779B97F4A7C15U * (value + 1);
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9U;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EBU;
  return z ^ (z >> 31);
}

std::uint64_t mix(std::uint64_t seed, std::string_view text);

/// Random is a seeded generator that gives the same numbers everywhere. The standard library's distributions
/// differ between releases, and a stored seed must mean the same run.
class Random {
 public:
  explicit Random(std::uint64_t seed) : seed_(mix(seed, std::uint64_t{0})) {}

  std::uint64_t next() { return mix(seed_, count_++); }
  /// In [0, bound).
  std::uint64_t below(std::uint64_t bound) { return next() % bound; }
  /// In [0, 1).
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }
  double normal();

  template <typename T>
  void shuffle(std::vector<T>& items) {
    for (std::size_t left = items.size(); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
  }

 private:
  std::uint64_t seed_;
  std::uint64_t count_ = 0;
};

}  // namespace paceline::stats
