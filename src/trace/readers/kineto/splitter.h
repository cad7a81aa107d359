#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/documents/byte_source.h"

namespace paceline::trace::kineto {

/// The longest event, or other member of the document, that is read.
inline constexpr std::size_t kLongestPiece = 64 * kMebibyte;
/// This many bytes after each piece may be read, as the JSON parser needs.
inline constexpr std::size_t kPadding = 64;

struct Receiver {
  /// One object of `traceEvents`, not yet checked.
  std::function<void(std::string_view)> event;
  /// Any other member of the document, as `"key": value`.
  std::function<void(std::string_view)> member;
};

struct SplitResult {
  /// Events whose braces did not match.
  std::int64_t broken_events = 0;
  /// Why the document's end was not reached, or empty.
  std::string stopped;
};

/// Cuts a trace into its events as it streams by. Traces run to gigabytes, are cut short when a job is
/// killed, and hold bad JSON when an operator's name has a quote, so they are never parsed whole.
SplitResult split_trace(ByteSource& source, const Receiver& receiver);

}  // namespace paceline::trace::kineto
