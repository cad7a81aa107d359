#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/documents/byte_source.h"
#include "trace/readers/kineto/collectives.h"
#include "trace/readers/reader.h"

namespace paceline::trace::kineto {

/// What one file holds. Its times count from `base_time`.
struct Profile {
  std::string file;
  std::optional<int> rank;
  /// 0 when unknown.
  int world_size = 0;
  std::string host;
  int pid = 0;
  std::optional<Nanoseconds> base_time;
  /// The file ends early, perhaps before the members that follow the events.
  bool cut_short = false;
  /// Of all events. Both are 0 when there is none.
  Nanoseconds begin = 0;
  Nanoseconds end = 0;
  /// The groups that the rank belongs to, when the file lists them.
  std::vector<Group> configured_groups;
  std::deque<Track> tracks;
  RankCollectives found;
};

/// Adds names, types and warnings to `table`, but no rank.
Profile read_profile(ByteSource& source, const ReadOptions& options, EventTable& table);

}  // namespace paceline::trace::kineto
