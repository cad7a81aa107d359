#include "launch/backend.h"

#include <algorithm>

#include "base/errors.h"
#include "launch/backends/local.h"

namespace paceline::launch {

std::unique_ptr<Backend> make_backend(const Experiment& /*experiment*/) { return make_local_backend(); }

bool ran_to_its_end(const Job& job, const fs::path& folder) {
  try {
    const std::vector<NodeRecord> records = read_node_records(folder);
    return std::ssize(records) >= job.nodes &&
           std::ranges::count(records, StopReason::kCancelled, &NodeRecord::stopped) == 0;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace paceline::launch
