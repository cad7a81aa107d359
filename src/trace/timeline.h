#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "trace/nanoseconds.h"
#include "trace/operation.h"

// The part of the event table that a viewer shows: spans on tracks, counters and sampled stacks.
namespace paceline::trace {

/// ArgumentType says how to read an argument's 64 bits. kReal goes through std::bit_cast, and kText is a
/// NameId.
enum class ArgumentType : std::uint8_t { kInteger, kUnsigned, kPointer, kReal, kText, kBoolean };

/// ArgumentKey is the name and type of one of a span's arguments.
struct ArgumentKey {
  NameId name = 0;
  ArgumentType type = ArgumentType::kInteger;

  auto operator<=>(const ArgumentKey&) const = default;
};

/// SpanType is what many spans share, so that a span holds only its times and its arguments' values. A call's
/// result is the argument "result".
struct SpanType {
  NameId name = 0;
  NameId category = 0;
  std::vector<ArgumentKey> keys;

  auto operator<=>(const SpanType&) const = default;
};
using SpanTypeId = std::uint32_t;

inline constexpr std::uint32_t kNoOperation = std::numeric_limits<std::uint32_t>::max();

/// Span is one bar of the timeline.
struct Span {
  Nanoseconds begin = 0;
  /// kNoTime when it is still open; `begin` for an instant.
  Nanoseconds end = kNoTime;
  SpanTypeId type = 0;
  /// An index into the track's `values`: one for each key of the type.
  std::uint32_t first_value = 0;
  /// An index into the rank's `operations`, on the one span that a flow across ranks should join.
  std::uint32_t operation = kNoOperation;
};

/// TrackKind says what a track's spans ran on.
enum class TrackKind : std::uint8_t { kThread, kStream, kChannel, kProxyLane };

/// Track is one row of the timeline: a thread, a stream or a channel.
struct Track {
  TrackKind kind = TrackKind::kThread;
  /// The source's own number for it: a thread id, a stream, NPKit's `tid`.
  std::int64_t id = 0;
  /// The GPU of a stream or channel, or -1.
  int device = -1;
  std::string name;
  /// In any order, and they may overlap.
  std::vector<Span> spans;
  std::vector<std::int64_t> values;

  /// Takes exactly one value for each key of the type.
  Span& add(SpanTypeId type, Nanoseconds begin, Nanoseconds end, std::span<const std::int64_t> arguments) {
    const auto first = static_cast<std::uint32_t>(values.size());
    values.insert(values.end(), arguments.begin(), arguments.end());
    return spans.emplace_back(Span{.begin = begin, .end = end, .type = type, .first_value = first});
  }
  Span& add(SpanTypeId type, Nanoseconds begin, Nanoseconds end,
            std::initializer_list<std::int64_t> arguments = {}) {
    return add(type, begin, end, std::span(arguments.begin(), arguments.size()));
  }
};

/// CounterSample is a counter's value at one time.
struct CounterSample {
  Nanoseconds time = 0;
  double value = 0;
};

/// Counter is a quantity that is drawn as a curve.
struct Counter {
  std::string name;
  /// "bytes", "%", "W", or empty.
  std::string unit;
  std::vector<CounterSample> samples;
};

/// StackFrame is a node in the tree of all sampled stacks, so that a sample is one index.
struct StackFrame {
  static constexpr std::uint32_t kNoCaller = std::numeric_limits<std::uint32_t>::max();

  NameId function = 0;
  NameId module = 0;
  std::uint32_t caller = kNoCaller;

  auto operator<=>(const StackFrame&) const = default;
};

/// StackSample is where one thread was at one time.
struct StackSample {
  Nanoseconds time = 0;
  /// The innermost frame, in the table's `frames`.
  std::uint32_t frame = 0;
  /// An index into the rank's `tracks`.
  std::uint32_t track = 0;
};

}  // namespace paceline::trace
