#include "agent/node/memory_kills.h"

#include "base/text.h"

namespace paceline::agent {

std::int64_t memory_kills(const fs::path& root) {
  const fs::path groups = root / "sys/fs/cgroup";
  // Under version 2 a privileged container sees all the node's groups, and any other its own at the top.
  const fs::path own(labelled_value(read_system_file(root / "proc/self/cgroup"), "0::/"));
  for (const fs::path& file : {groups / own / "memory.events", groups / "memory/memory.oom_control"}) {
    if (const auto count = parse_integer(labelled_value(read_system_file(file), "oom_kill "))) return *count;
  }
  return 0;
}

}  // namespace paceline::agent
