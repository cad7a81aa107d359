#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/documents/byte_source.h"
#include "trace/timeline.h"

// This header cuts a profiler trace into events, and parses each by itself.
namespace paceline::trace::kineto {

/// Argument is one member of an event's `args`.
struct Argument {
  std::string_view key;
  ArgumentType type = ArgumentType::kText;
  /// A string, or the JSON of a list or object.
  std::string_view text;
  /// The bits of any other type.
  std::int64_t bits = 0;
};

/// Event is one object of `traceEvents`. Its texts last until the next is parsed.
struct Event {
  std::string_view phase;
  std::string_view category;
  std::string_view name;
  /// As written, since they may be numbers or strings.
  std::string_view process;
  std::string_view thread;
  std::optional<Nanoseconds> time;
  std::optional<Nanoseconds> duration;
  std::vector<Argument> arguments;

  std::optional<std::int64_t> integer(std::string_view key) const;
  /// Empty when there is none.
  std::string_view text(std::string_view key) const;
};

/// Receiver takes the pieces of a trace as they are cut.
struct Receiver {
  /// One object of `traceEvents`, not yet checked.
  std::function<void(std::string_view)> event;
  /// Any other member of the document, as `"key": value`.
  std::function<void(std::string_view)> member;
};

/// SplitResult says what was wrong with a trace's brackets.
struct SplitResult {
  /// Events whose braces did not match, or that could not be parsed.
  std::int64_t broken_events = 0;
  /// Why the document's end was not reached, or empty.
  std::string stopped;
};

/// Cuts a trace into its events as it streams by. Traces run to gigabytes, are cut short when a job is
/// killed, and hold bad JSON when an operator's name has a quote, so they are never parsed whole.
SplitResult split_trace(ByteSource& source, const Receiver& receiver);

/// Splits a trace, and parses each event for `take`. One that is bad JSON counts as broken.
SplitResult read_events(ByteSource& source, const std::function<void(const Event&)>& take,
                        const std::function<void(std::string_view)>& take_member);

}  // namespace paceline::trace::kineto
