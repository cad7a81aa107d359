#include "race/payloads.h"

#include <algorithm>
#include <cstring>

#include "stats/random.h"

namespace paceline::race {
namespace {

constexpr std::size_t kWindowAlignment = 16;
/// Puts the windows of neighbours far apart, so that displaced data is not taken for a neighbour's.
constexpr std::uint64_t kScatter = 7919;

/// A prime, so that one pair of ranks gets every window before it gets any again.
std::uint64_t window_positions(int ranks) {
  const auto size = static_cast<std::uint64_t>(ranks);
  const auto is_prime = [](std::uint64_t number) {
    for (std::uint64_t divisor = 2; divisor * divisor <= number; ++divisor) {
      if (number % divisor == 0) return false;
    }
    return true;
  };
  std::uint64_t positions = std::clamp<std::uint64_t>(8 * size * size, 16'000, 1 << 22);
  while (!is_prime(positions)) ++positions;
  return positions;
}

/// Any bits, except that no 16 of them make an infinity or a NaN in any of the types.
std::vector<std::byte> random_numbers(std::size_t bytes, std::uint64_t seed) {
  constexpr std::uint64_t kLanes = 0x0001000100010001;
  std::vector<std::byte> pool((bytes + 7) / 8 * 8);
  for (std::size_t at = 0; at < pool.size(); at += 8) {
    std::uint64_t bits = stats::mix(seed, at);
    const std::uint64_t special = ((bits & (0x7C00 * kLanes)) + 0x0400 * kLanes) & (0x8000 * kLanes);
    bits ^= special >> 1;
    std::memcpy(&pool[at], &bits, 8);
  }
  return pool;
}

/// The terms at one position are whole numbers times one power of two, and their magnitudes add up to no
/// more than the type holds exactly. So every partial sum is exact, in any order. To leave each term some
/// bits in a large world, a position has at most 16 terms, from ranks that change with the position.
void make_sums(const Plan& plan, int rank, std::uint64_t seed, std::vector<std::byte>& terms,
               std::vector<std::byte>& sums) {
  constexpr std::size_t kBlock = 1024;
  const Dtype dtype = plan.config.dtype;
  const std::size_t width = width_of(dtype);
  const auto ranks = static_cast<std::uint64_t>(plan.ranks);
  const std::uint64_t contributors = std::min<std::uint64_t>(ranks, 16);
  const std::uint64_t largest = static_cast<std::uint64_t>(exact_limit(dtype)) / contributors;
  std::vector<float> own(kBlock);
  std::vector<float> total(kBlock);
  for (std::size_t start = 0; start < sums.size() / width; start += kBlock) {
    const std::size_t count = std::min(kBlock, sums.size() / width - start);
    for (std::size_t i = 0; i < count; ++i) {
      const std::uint64_t key = stats::mix(seed, start + i);
      const float scale = static_cast<float>(1 << (key & 7)) / 16;
      std::uint64_t turn = static_cast<std::uint64_t>(rank) + (((key >> 32) * ranks) >> 32);
      if (turn >= ranks) turn -= ranks;
      std::int64_t mine = 0;
      std::int64_t sum = 0;
      for (std::uint64_t each = 0; each < contributors; ++each) {
        const std::uint64_t bits = stats::mix(key, each);
        const auto magnitude = static_cast<std::int64_t>(1 + (((bits >> 32) * largest) >> 32));
        const std::int64_t term = magnitude * (1 - 2 * static_cast<std::int64_t>(bits & 1));
        sum += term;
        mine += term * static_cast<std::int64_t>(each == turn);
      }
      own[i] = static_cast<float>(mine) * scale;
      total[i] = static_cast<float>(sum) * scale;
    }
    from_floats(dtype, own.data(), &terms[start * width], count);
    from_floats(dtype, total.data(), &sums[start * width], count);
  }
}

}  // namespace

Payloads::Payloads(const Plan& plan, int rank, std::uint64_t seed)
    : plan_(plan), positions_(window_positions(plan.ranks)) {
  std::size_t copied = 0;
  std::size_t summed = 0;
  for (int task = 0; task < static_cast<int>(plan.tasks.size()); ++task) {
    if (plan.task(task).operation == Operation::kCompute) continue;
    std::size_t& largest = is_sum(plan.task(task).operation) ? summed : copied;
    largest = std::max(largest, plan.chunk_bytes(task));
  }
  const std::size_t slack = positions_ * kWindowAlignment;
  pools_[kCopies] = random_numbers(copied + slack, stats::mix(seed, kCopies));
  pools_[kTerms].resize(summed + slack);
  pools_[kSums].resize(summed + slack);
  make_sums(plan, rank, stats::mix(seed, kSums), pools_[kTerms], pools_[kSums]);
}

Payloads::Window Payloads::window(const Place& place) const {
  const Operation operation = plan_.task(place.task).operation;
  if (operation == Operation::kCompute) return {kComputed, 0};

  const bool input = place.part == Part::kInput;
  int source = input || operation == Operation::kH2d ? place.rank : place.chunk;
  int destination = input ? place.chunk : place.rank;
  if (is_sum(operation)) source = 0;
  if (operation == Operation::kAllGather || operation == Operation::kAllReduce) destination = 0;

  const auto ranks = static_cast<std::uint64_t>(plan_.ranks);
  std::uint64_t position = static_cast<std::uint64_t>(place.iteration + 2) * plan_.tasks.size();
  position = (position + static_cast<std::uint64_t>(place.task)) % positions_;
  position = (position * ranks + static_cast<std::uint64_t>(source)) % positions_;
  position = (position * ranks + static_cast<std::uint64_t>(destination)) % positions_;
  const Pool sum_pool = input ? kTerms : kSums;
  return {is_sum(operation) ? sum_pool : kCopies, position * kScatter % positions_ * kWindowAlignment};
}

Bytes Payloads::at(const Place& place) const {
  const Window found = window(place);
  return pool(found.pool).subspan(found.offset, plan_.chunk_bytes(place.task));
}

}  // namespace paceline::race
