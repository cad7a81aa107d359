#pragma once

#include <span>
#include <string>
#include <vector>

#include "recorder/layout.h"
#include "trace/table.h"

namespace paceline::testing {

/// A recorder's file of one lane, made without a process. Its clock has two ticks to a nanosecond.
struct MadeFile {
  static constexpr std::int64_t kStart = 1'700'000'000'000'000'000;
  static constexpr std::uint64_t ticks_at(std::int64_t nanoseconds) { return 1'000'000 + 2 * nanoseconds; }

  /// It has exited with 0 after one second, on a host that is not this one.
  MadeFile(int rank, int size);

  std::string bytes() const;

  recorder::Header header{};
  recorder::LaneHeader lane{};
  std::vector<recorder::CommunicatorEntry> communicators;
  std::vector<std::pair<recorder::Note, std::string>> notes;
  std::vector<recorder::TotalRow> totals;
  std::vector<recorder::Record> awaited;
  /// As many as fit one block are kept, as in a ring.
  std::vector<recorder::Record> records;
};

/// Has every kind of record and note.
MadeFile varied_file(int rank);

/// `changes` is a list of a two-byte place, among the words that are in use, and eight bytes to flip there.
/// What is left over says where to cut the file.
std::string damaged(std::string bytes, std::span<const std::uint8_t> changes);

/// Reads files of these contents, and throws std::logic_error if the table breaks one of its promises.
trace::EventTable read_checked(const std::vector<std::string>& contents);

}  // namespace paceline::testing
