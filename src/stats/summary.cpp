#include "stats/summary.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace paceline::stats {
namespace {

constexpr std::size_t kSmallTable = 16'384;

}  // namespace

double quantile(std::vector<double> values, double fraction) {
  const double position = fraction * static_cast<double>(values.size() - 1);
  const auto below = values.begin() + static_cast<std::ptrdiff_t>(position);
  std::nth_element(values.begin(), below, values.end());
  const double part = position - std::floor(position);
  return part == 0 ? *below : std::lerp(*below, *std::min_element(below + 1, values.end()), part);
}

void Summarizer::add(std::span<const double> values) {
  // Far enough ahead to hide a miss of the cache.
  constexpr std::size_t kAhead = 16;
  if (values.empty()) return;
  if (empty()) first_ = min_ = max_ = values.front();
  count_ += std::ssize(values);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double value = values[i];
    min_ = std::min(min_, value);
    max_ = std::max(max_, value);
    const double distance = value - first_;
    sum_ += distance;
    sum_of_squares_ += distance * distance;
    insert({value, 1});
    if (i + kAhead < values.size()) __builtin_prefetch(&slots_[home_of(values[i + kAhead])]);
  }
}

void Summarizer::add(const Summarizer& other) {
  if (other.empty()) return;
  if (empty()) first_ = min_ = max_ = other.first_;
  count_ += other.count_;
  min_ = std::min(min_, other.min_);
  max_ = std::max(max_, other.max_);
  const double shift = other.first_ - first_;
  const double total_shift = shift * static_cast<double>(other.count_);
  sum_ += other.sum_ + total_shift;
  sum_of_squares_ += other.sum_of_squares_ + shift * (2 * other.sum_ + total_shift);
  approximate_ = approximate_ || other.approximate_;
  // Values that arrive in the order of their hashes would pile up in a smaller table.
  while (slots_.size() < other.slots_.size() && slots_.size() < 2 * max_distinct_) rebuild(2 * slots_.size());
  for (const Slot& slot : other.slots_) {
    if (slot.count != 0) insert(slot);
  }
}

/// Each collision costs a mispredicted branch, so a table is filled by half only to stay exact.
bool Summarizer::is_crowded() const {
  const bool small = slots_.size() < std::min(kSmallTable, max_distinct_);
  return distinct_ * (small ? 8 : ignored_bits_ > 0 ? 4 : 2) >= slots_.size();
}

inline void Summarizer::insert(Slot added) {
  if (is_crowded()) make_room();
  place(added);
}

inline std::uint64_t Summarizer::key_of(double value) const {
  return std::bit_cast<std::uint64_t>(value) >> ignored_bits_;
}

inline std::size_t Summarizer::home_of(double value) const {
  const std::uint64_t key = key_of(value);
  return ((key ^ (key >> 32)) * 0x9E3779B97F4A7C15) >> std::countl_zero(slots_.size() - 1);
}

inline void Summarizer::place(Slot added) {
  const std::uint64_t key = key_of(added.value);
  const std::size_t mask = slots_.size() - 1;
  std::size_t index = home_of(added.value);
  while (slots_[index].count != 0 && key_of(slots_[index].value) != key) index = (index + 1) & mask;
  Slot& slot = slots_[index];
  if (slot.count == 0) {
    slot.value = added.value;
    ++distinct_;
  }
  slot.count += added.count;
}

void Summarizer::make_room() {
  // Dropping fewer bits at first would merge nothing in numbers of up to seven digits.
  constexpr int kFirstIgnoredBits = 28;
  while (is_crowded()) {
    if (ignored_bits_ == 0 && (slots_.empty() || distinct_ < max_distinct_)) {
      // A log of many short runs starts many tables, so they grow quickly at first.
      rebuild((slots_.size() * 8 <= std::min(kSmallTable, max_distinct_) ? 8 : 2) * slots_.size());
    } else {
      ignored_bits_ = std::max(ignored_bits_ + 1, kFirstIgnoredBits);
      approximate_ = true;
      rebuild(slots_.size());
    }
  }
}

void Summarizer::rebuild(std::size_t size) {
  constexpr std::size_t kFewestSlots = 32;
  distinct_ = 0;
  for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(std::max(size, kFewestSlots)))) {
    if (slot.count != 0) place(slot);
  }
}

Summary Summarizer::summary() const {
  std::vector<Slot> sorted = slots_;
  std::erase_if(sorted, [](const Slot& slot) { return slot.count == 0; });
  std::ranges::sort(sorted, {}, &Slot::value);
  std::int64_t running = 0;
  for (Slot& slot : sorted) slot.count = running += slot.count;

  const auto count = static_cast<double>(count_);
  const auto value_at = [&](double place) {
    return std::ranges::upper_bound(sorted, static_cast<std::int64_t>(place), {}, &Slot::count)->value;
  };
  const auto percentile = [&](double fraction) {
    const double place = fraction * (count - 1);
    return std::lerp(value_at(std::floor(place)), value_at(std::ceil(place)), place - std::floor(place));
  };
  Summary summary{.count = count_,
                  .mean = first_ + sum_ / count,
                  .median = std::midpoint(value_at((count - 1) / 2), value_at(count / 2)),
                  .min = min_,
                  .max = max_,
                  .p90 = percentile(0.9),
                  .p95 = percentile(0.95),
                  .p99 = percentile(0.99),
                  .approximate = approximate_};
  if (count_ > 1)
    summary.deviation = std::sqrt(std::max(0.0, sum_of_squares_ - sum_ * sum_ / count) / (count - 1));
  return summary;
}

Summary summarize(std::span<const double> values) {
  Summarizer summarizer(values.size() + 1);
  summarizer.add(values);
  return summarizer.summary();
}

}  // namespace paceline::stats
