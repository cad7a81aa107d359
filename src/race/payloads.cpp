#include "race/payloads.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>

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
void make_sums(const Schedule& schedule, int rank, std::uint64_t seed, std::vector<std::byte>& terms,
               std::vector<std::byte>& sums) {
  constexpr std::size_t kBlock = 1024;
  const Dtype dtype = schedule.config.dtype;
  const std::size_t width = width_of(dtype);
  const auto ranks = static_cast<std::uint64_t>(schedule.ranks);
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

/// Enough elements to tell one payload from another, and few enough to lie in one cache line.
constexpr std::size_t kSampleElements = 16;
/// With fewer, a match with one of many payloads could be chance.
constexpr std::size_t kFewestToTrace = 4;

std::uint32_t element(Bytes bytes, std::size_t index, std::size_t width) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, &bytes[index * width], width);
  return bits;
}

/// Whether the payload of a place has the sample of wrong data, at the sample's offset.
using Holds = std::function<bool(const Place&)>;

std::optional<std::string> stale_origin(const Schedule& schedule, const Place& place, const Holds& holds) {
  const Task& own = schedule.task(place.task);
  for (Place earlier = place; earlier.iteration >= place.iteration - 2; --earlier.iteration) {
    for (earlier.task = 0; earlier.task < static_cast<int>(schedule.tasks.size()); ++earlier.task) {
      const Task& task = schedule.task(earlier.task);
      if (task.operation != own.operation || task.elements != own.elements || !holds(earlier)) continue;
      if (earlier.iteration == place.iteration) return "another layer's data";
      return earlier.iteration + 1 == place.iteration ? "the data of the iteration before"
                                                      : "the data of two iterations before";
    }
  }
  return std::nullopt;
}

std::optional<std::string> misrouted_origin(const Schedule& schedule, const Place& place,
                                            const Holds& holds) {
  Place other = place;
  for (other.chunk = 0; other.chunk < schedule.chunks(place.task, place.part); ++other.chunk) {
    if (holds(other)) return "the data of chunk " + std::to_string(other.chunk);
  }
  other = place;
  for (other.rank = 0; other.rank < schedule.ranks; ++other.rank) {
    if (holds(other)) return "data that belongs on rank " + std::to_string(other.rank);
  }
  return std::nullopt;
}

}  // namespace

Payloads::Payloads(const Schedule& schedule, int rank, std::uint64_t seed)
    : schedule_(schedule), positions_(window_positions(schedule.ranks)) {
  std::size_t copied = 0;
  std::size_t summed = 0;
  for (int task = 0; task < static_cast<int>(schedule.tasks.size()); ++task) {
    if (schedule.task(task).operation == Operation::kCompute) continue;
    std::size_t& largest = is_sum(schedule.task(task).operation) ? summed : copied;
    largest = std::max(largest, schedule.chunk_bytes(task));
  }
  const std::size_t slack = positions_ * kWindowAlignment;
  pools_[kCopies] = random_numbers(copied + slack, stats::mix(seed, kCopies));
  pools_[kTerms].resize(summed + slack);
  pools_[kSums].resize(summed + slack);
  make_sums(schedule, rank, stats::mix(seed, kSums), pools_[kTerms], pools_[kSums]);
}

Payloads::Window Payloads::window(const Place& place) const {
  const Operation operation = schedule_.task(place.task).operation;
  if (operation == Operation::kCompute) return {kComputed, 0};

  const bool input = place.part == Part::kInput;
  int source = input || operation == Operation::kH2d ? place.rank : place.chunk;
  int destination = input ? place.chunk : place.rank;
  if (is_sum(operation)) source = 0;
  if (operation == Operation::kAllGather || operation == Operation::kAllReduce) destination = 0;

  const auto ranks = static_cast<std::uint64_t>(schedule_.ranks);
  std::uint64_t position = static_cast<std::uint64_t>(place.iteration + 2) * schedule_.tasks.size();
  position = (position + static_cast<std::uint64_t>(place.task)) % positions_;
  position = (position * ranks + static_cast<std::uint64_t>(source)) % positions_;
  position = (position * ranks + static_cast<std::uint64_t>(destination)) % positions_;
  const Pool sum_pool = input ? kTerms : kSums;
  return {is_sum(operation) ? sum_pool : kCopies, position * kScatter % positions_ * kWindowAlignment};
}

Bytes Payloads::at(const Place& place) const {
  const Window found = window(place);
  return pool(found.pool).subspan(found.offset, schedule_.chunk_bytes(place.task));
}

std::optional<Damage> inspect(const Schedule& schedule, const Payloads& payloads, const Place& place,
                              Bytes actual) {
  const Bytes expected = payloads.at(place);
  if (std::memcmp(expected.data(), actual.data(), expected.size()) == 0) return std::nullopt;

  const std::size_t width = width_of(schedule.config.dtype);
  const std::uint32_t poison = width == 2 ? 0xFFFFU : 0xFFFFFFFFU;
  Damage damage{.place = place, .kind = "wrong_value"};
  bool single_bits = true;
  bool poisoned = true;
  bool zeroed = true;
  std::size_t first = 0;
  std::size_t last = 0;
  for (std::size_t i = 0; i < expected.size() / width; ++i) {
    const std::uint32_t right = element(expected, i, width);
    const std::uint32_t found = element(actual, i, width);
    if (found == right) continue;
    if (damage.wrong_elements++ == 0) first = i;
    last = i;
    single_bits = single_bits && std::has_single_bit(found ^ right);
    poisoned = poisoned && found == poison;
    zeroed = zeroed && found == 0;
    damage.digest = stats::mix(stats::mix(damage.digest, i), found);
  }
  damage.offset = static_cast<std::int64_t>(first);
  damage.expected = element(expected, first, width);
  damage.actual = element(actual, first, width);

  const std::size_t sampled = std::min(kSampleElements, last - first + 1);
  const Bytes sample = actual.subspan(first * width, sampled * width);
  const auto holds = [&](const Place& other) {
    return std::memcmp(&payloads.at(other)[first * width], sample.data(), sample.size()) == 0;
  };
  if (poisoned) {
    damage.kind = "dropped_write";
  } else if (single_bits) {
    damage.kind = "bit_flip";
  } else if (zeroed) {
    damage.kind = "zeroed";
  } else if (sampled < kFewestToTrace) {
    return damage;
  } else if (const auto earlier = stale_origin(schedule, place, holds)) {
    damage.kind = "stale";
    damage.origin = *earlier;
  } else if (const auto elsewhere = misrouted_origin(schedule, place, holds)) {
    damage.kind = "misroute";
    damage.origin = *elsewhere;
  } else if (memmem(expected.data(), expected.size(), sample.data(), sample.size()) != nullptr) {
    damage.kind = "misroute";
    damage.origin = "data from another offset";
  }
  return damage;
}

Value to_value(const Damage& damage) {
  const Place& place = damage.place;
  return Value::List{place.iteration, place.task,    place.part == Part::kInput,
                     place.rank,      place.chunk,   damage.kind,
                     damage.origin,   damage.offset, damage.wrong_elements,
                     damage.expected, damage.actual, damage.digest};
}

Damage damage_from(const Value& value) {
  const Value::List& items = value.items();
  const auto number = [&](std::size_t index) { return items.at(index).integer(); };
  return {.place = {.iteration = number(0),
                    .task = static_cast<int>(number(1)),
                    .part = items.at(2).boolean() ? Part::kInput : Part::kOutput,
                    .rank = static_cast<int>(number(3)),
                    .chunk = static_cast<int>(number(4))},
          .kind = items.at(5).text(),
          .origin = items.at(6).text(),
          .offset = number(7),
          .wrong_elements = number(8),
          .expected = static_cast<std::uint32_t>(number(9)),
          .actual = static_cast<std::uint32_t>(number(10)),
          .digest = static_cast<std::uint64_t>(number(11))};
}

}  // namespace paceline::race
