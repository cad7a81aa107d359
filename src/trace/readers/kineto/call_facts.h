#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.h"
#include "trace/operation.h"
#include "trace/readers/kineto/event.h"

namespace paceline::trace::kineto {

/// A process group, as far as a trace describes it.
struct Group {
  /// Empty when the trace does not say which group it was.
  std::string name;
  std::string description;
  /// 0 when unknown.
  int size = 0;
  /// Empty when unknown. Long lists are shortened in the trace, which then gives `first` and `stride`.
  std::vector<int> members;
  std::optional<int> first;
  std::optional<int> stride;

  bool operator==(const Group&) const = default;
};

/// What one event says about the collective that it belongs to. A collective shows as up to four events,
/// and which of them says what depends on PyTorch's version.
struct CallFacts {
  std::optional<OperationKind> kind;
  std::string data_type;
  std::optional<std::int64_t> elements_in;
  std::optional<std::int64_t> elements_out;
  std::optional<std::int64_t> sequence;
  std::optional<int> peer;
  Group group;

  void fill_gaps_from(const CallFacts& other);
  /// As `Operation::bytes` and `Call::uneven` define them.
  std::uint64_t bytes() const;
  bool uneven() const;
};

bool is_communication_kernel(std::string_view name);
/// Nothing for the kernels that serve any operation.
std::optional<OperationKind> kind_from_kernel_name(std::string_view name);

/// From `record_param_comms`, or a kernel to which its arguments were copied.
CallFacts facts_from_parameters(const Event& event);
/// From `nccl:all_reduce`, `gloo:broadcast` and the like.
CallFacts facts_from_annotation(const Event& event);
/// From the two `c10d::` operators whose shapes give away the group's size; nothing from others.
std::optional<CallFacts> facts_from_operator(const Event& event);

/// Empty unless every item is a possible rank.
std::vector<int> ranks_in(const Value& list);

}  // namespace paceline::trace::kineto
