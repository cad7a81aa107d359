#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "trace/readers/flight_recorder/document.h"
#include "trace/table.h"

namespace paceline::trace {

/// One of a dump's entries, on its way to being an operation.
struct Entry {
  /// Without its communicator.
  Operation operation;
  std::string_view group_name;
  std::string_view group_description;
  /// The group's number within this rank alone.
  std::optional<std::int64_t> group_id;
  /// How many sends and receives the group had seen; a batch counts once.
  std::int64_t messages = 0;
  bool is_message = false;
  /// Or of any other back end than NCCL and its kin, which alone are known to follow work on a device.
  bool is_gloo = false;
  /// Gloo's sends and receives get no entries, but do move the group's `op_id`.
  bool follows_unlisted_messages = false;
  /// Stands for the entries before it, which were launched together and have no state of their own.
  bool closes_batch = false;
  /// The dump was written late enough for it to have run into its time limit.
  bool may_have_timed_out = false;
};

/// Nothing when the entry lacks its name, group or number.
std::optional<Entry> read_entry(const Item& item, Nanoseconds written, EventTable& table);

/// Corrects the states that PyTorch leaves misleading, and drops the entries that only close a batch.
void settle_states(std::vector<Entry>& entries);

}  // namespace paceline::trace
