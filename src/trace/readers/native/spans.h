#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string_view>
#include <tuple>

#include "trace/readers/native/process.h"

namespace paceline::trace::native {

/// In the order in which a span shows them.
enum class Key : std::uint8_t {
  kSendBuffer,
  kReceiveBuffer,
  kCount,
  kType,
  kReduction,
  kRoot,
  kPeer,
  kTag,
  kColour,
  kSplitKey,
  kRank,
  kRanks,
  kCommunicator,
  kNewCommunicator,
  kStream,
  kSequence,
  kBytes,
  kBytesSent,
  kBytesReceived,
  kCaptured,
  kCalls,
  kAlgorithm,
  kProtocol,
  kChannel,
  kChannels,
  kStep,
  kSteps,
  kChunkBytes,
  kTimedBy,
  kValue,
  kResult,
};
inline constexpr std::size_t kKeyCount = static_cast<std::size_t>(Key::kResult) + 1;

class Arguments {
 public:
  template <typename Number>
  Arguments& set(Key key, Number value) {
    given_ |= std::uint64_t{1} << static_cast<int>(key);
    values_[static_cast<std::size_t>(key)] = static_cast<std::int64_t>(value);
    return *this;
  }

 private:
  friend class SpanWriter;
  std::uint64_t given_ = 0;
  std::array<std::int64_t, kKeyCount> values_{};
};

/// Adds spans with named arguments to the table.
class SpanWriter {
 public:
  explicit SpanWriter(Process& process) : process_(process) {}

  Span& add(Track& track, NameId name, std::string_view category, Nanoseconds begin, Nanoseconds end,
            const Arguments& arguments = {});

  /// A record of kind kCall.
  Span& add_call(Track& track, const recorder::Record& record, Nanoseconds begin, Nanoseconds end);

  /// What a call and the GPU's work for it have in common: count, type, root or peer, communicator and bytes.
  Arguments operation_arguments(const recorder::Record& record);

  NameId text(std::string_view value) { return process_.table.names.intern(value); }

 private:
  void add_special_arguments(const recorder::Record& record, Arguments& arguments);

  Process& process_;
  /// Categories are literals.
  std::map<std::tuple<NameId, const char*, std::uint64_t>, SpanTypeId> types_;
};

}  // namespace paceline::trace::native
