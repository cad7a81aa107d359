#include "recorder/core/posture.h"

#include <sys/syscall.h>

#include <utility>

#include "recorder/core/system.h"

namespace paceline::recorder {
namespace {

/// CUDA waits for a GPU by spinning, and HIP by spinning or in its driver's ioctl.
bool may_wait_for_gpu(int thread) {
  Text path;
  path << "/proc/self/task/" << thread << "/syscall";
  char buffer[32];
  const std::string_view state = read_small_file(path.c_str(), buffer);
  return state.starts_with("running") || leading_number(state, -1) == SYS_ioctl;
}

}  // namespace

void look_at_posture(Lane& lane) {
  if (!load(lane.queues_gpu_work)) return;
  LaneHeader& header = *lane.header;
  const std::uint64_t progress = load(header.progress);
  const bool stands_still = std::exchange(lane.progress_at_last_look, progress) == progress;
  header.busy_looks = stands_still ? header.busy_looks << 1 | (may_wait_for_gpu(header.thread) ? 1 : 0) : 0;
}

}  // namespace paceline::recorder
