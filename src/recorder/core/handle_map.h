#pragma once

#include <cstddef>
#include <cstdint>

#include "recorder/core/system.h"

namespace paceline::recorder {

/// HandleMap is a fixed table from non-zero keys to small non-zero values. Reading takes no lock; writers
/// must exclude each other. It starts as zero bytes.
template <typename Value, int kBits>
class HandleMap {
 public:
  /// Zero when there is none.
  [[gnu::always_inline]] Value find(std::uint64_t key) const {
    std::size_t index = home(key);
    for (int step = 0; step < kReach; ++step, index = (index + 1) % kSize) {
      const std::uint64_t found = load(slots_[index].key);
      if (found == key) [[likely]]
        return load(slots_[index].value);
      if (found == 0) break;
    }
    return Value{};
  }

  /// A zero value removes the key. False when there is no room.
  bool set(std::uint64_t key, Value value) {
    Slot* chosen = nullptr;
    for (int step = kReach - 1; step >= 0; --step) {
      Slot& slot = slots_[(home(key) + step) % kSize];
      if (slot.key == key) {
        store(slot.value, value);
        return true;
      }
      if (slot.value == Value{}) chosen = &slot;
    }
    if (chosen == nullptr || value == Value{}) return value == Value{};
    store(chosen->key, key);
    store(chosen->value, value);
    return true;
  }

 private:
  static constexpr std::size_t kSize = std::size_t{1} << kBits;
  static constexpr int kReach = 64;

  struct Slot {
    std::uint64_t key;
    Value value;
  };

  static std::size_t home(std::uint64_t key) { return key * kGoldenRatio >> (64 - kBits); }

  Slot slots_[kSize];
};

}  // namespace paceline::recorder
