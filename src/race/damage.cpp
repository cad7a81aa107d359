#include "race/damage.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "stats/random.h"

namespace paceline::race {
namespace {

/// Enough elements to tell one payload from another, and few enough to lie in one cache line.
constexpr std::size_t kSampleElements = 16;
/// With fewer, a match with one of many payloads could be chance.
constexpr std::size_t kFewestToTrace = 4;

std::uint32_t element(Bytes bytes, std::size_t index, std::size_t width) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, &bytes[index * width], width);
  return bits;
}

/// Looks for the payload that a sample of wrong data was taken from.
class Tracer {
 public:
  Tracer(const Plan& plan, const Payloads& payloads, const Place& place, Bytes sample, std::size_t at)
      : plan_(plan), payloads_(payloads), place_(place), sample_(sample), at_(at) {}

  std::optional<std::string> stale() const {
    Place earlier = place_;
    for (; earlier.iteration >= place_.iteration - 2; --earlier.iteration) {
      for (earlier.task = 0; earlier.task < static_cast<int>(plan_.tasks.size()); ++earlier.task) {
        const Task& task = plan_.task(earlier.task);
        const Task& own = plan_.task(place_.task);
        if (task.operation != own.operation || task.elements != own.elements || !holds(earlier)) continue;
        if (earlier.iteration == place_.iteration) return "another layer's data";
        return earlier.iteration + 1 == place_.iteration ? "the data of the iteration before"
                                                         : "the data of two iterations before";
      }
    }
    return std::nullopt;
  }

  std::optional<std::string> misrouted() const {
    Place other = place_;
    for (other.chunk = 0; other.chunk < plan_.chunks(place_.task, place_.part); ++other.chunk) {
      if (holds(other)) return "the data of chunk " + std::to_string(other.chunk);
    }
    other = place_;
    for (other.rank = 0; other.rank < plan_.ranks; ++other.rank) {
      if (holds(other)) return "data that belongs on rank " + std::to_string(other.rank);
    }
    const Bytes own = payloads_.at(place_);
    if (memmem(own.data(), own.size(), sample_.data(), sample_.size()) == nullptr) return std::nullopt;
    return "data from another offset";
  }

 private:
  bool holds(const Place& place) const {
    return std::memcmp(&payloads_.at(place)[at_], sample_.data(), sample_.size()) == 0;
  }

  const Plan& plan_;
  const Payloads& payloads_;
  const Place& place_;
  Bytes sample_;
  std::size_t at_;
};

}  // namespace

std::optional<Damage> inspect(const Plan& plan, const Payloads& payloads, const Place& place, Bytes actual) {
  const Bytes expected = payloads.at(place);
  if (std::memcmp(expected.data(), actual.data(), expected.size()) == 0) return std::nullopt;

  const std::size_t width = width_of(plan.config.dtype);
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
  const Tracer tracer(plan, payloads, place, actual.subspan(first * width, sampled * width), first * width);
  if (poisoned) {
    damage.kind = "dropped_write";
  } else if (single_bits) {
    damage.kind = "bit_flip";
  } else if (zeroed) {
    damage.kind = "zeroed";
  } else if (sampled < kFewestToTrace) {
    return damage;
  } else if (const auto earlier = tracer.stale()) {
    damage.kind = "stale";
    damage.origin = *earlier;
  } else if (const auto elsewhere = tracer.misrouted()) {
    damage.kind = "misroute";
    damage.origin = *elsewhere;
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
