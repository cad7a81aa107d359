#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "trace/readers/flight_recorder/document.h"
#include "trace/table.h"

namespace paceline::trace {

/// Parses a dump of either form. Throws InputError for one that cannot be read.
void visit_dump(std::string_view bytes, const std::function<void(const Item&)>& visit);

/// Builds a job's table from its ranks' dumps.
class DumpReader {
 public:
  explicit DumpReader(EventTable& table) : table_(table) {}

  /// `written` is when the file was. Throws InputError for a dump that cannot be read.
  void add(int rank, std::string_view bytes, Nanoseconds written);
  /// Settles what no one dump can tell.
  void finish();

 private:
  /// What the dumps say of a process group beyond its communicator.
  struct Group {
    /// Gloo's dumps do not list members, who then are the ranks that used the group.
    bool members_are_listed = false;
    bool is_default = false;
    std::size_t least_size = 0;
    /// Sends and receives move a group's `last_enqueued_collective` too, which then says nothing.
    bool has_messages = false;
  };
  class OneDump;

  EventTable& table_;
  std::map<CommunicatorId, Group> groups_;
  /// Members in all, which a damaged list must not be able to multiply without end.
  std::size_t members_kept_ = 0;
};

/// Adds to the tracer's own record what NCCL's dumps say of each GPU. Returns the files that added nothing.
std::vector<fs::path> read_backlogs(const std::vector<fs::path>& files, EventTable& table);

}  // namespace paceline::trace
