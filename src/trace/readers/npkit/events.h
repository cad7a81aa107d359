#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/operation.h"

namespace paceline::trace::npkit {

enum class Role : std::uint8_t { kUnknown, kEntry, kExit, kSyncCpu, kSyncGpu, kInstant };

struct Event {
  Role role = Role::kUnknown;
  /// The whole macro name, such as NPKIT_EVENT_SEND_ENTRY.
  std::string name;
  /// Of an exit: the id of its entry.
  std::uint8_t entry = 0;
  /// Recorded by the proxy thread, and so never found in a GPU file.
  bool on_cpu = false;
  /// Of an entry whose span covers a whole collective.
  std::optional<OperationKind> collective;
};

inline constexpr std::size_t kEventIds = 256;

/// What each id means in one build of NPKit.
using Events = std::array<Event, kEventIds>;

struct Flavour {
  /// "rccl"
  std::string name;
  /// "RCCL of late 2024"
  std::string library;
  Events events;
};

/// From data/npkit_events.yaml.
const std::vector<Flavour>& built_in_flavours();

/// From the text of an npkit_event.h, or of a table with a name and an id on each line. Throws InputError,
/// naming `file`, when it defines no event, gives one a value that is no id, or gives two the same.
Events parse_event_header(std::string_view text, const std::string& file);

}  // namespace paceline::trace::npkit
