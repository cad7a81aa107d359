#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/files.h"
#include "job/job.h"

// These classes watch a node while a job runs: its disk, the job's activity and the kernel's log.
namespace paceline::agent {

/// A DiskWatch notices when the disk of a trial's folder fills up, since the workload's own files there may
/// then be cut. Meanwhile it keeps back enough room for the node's record to say so.
class DiskWatch {
 public:
  explicit DiskWatch(fs::path folder);

  void look();
  /// Looks a last time, and gives the room back.
  void finish();

  /// Empty unless the disk has been full.
  const std::string& fault() const { return fault_; }

 private:
  fs::path folder_;
  Descriptor room_;
  std::string fault_;
};

/// Activity is one reading of the signs that a job is alive.
struct Activity {
  std::uint64_t output_bytes = 0;
  std::uint64_t transferred_bytes = 0;
  std::optional<std::int64_t> busiest_gpu_percent;
};

/// An IdleWatcher calls a job idle when two of three signs hold: no output for the window, no reads or writes
/// for the window, and no GPU in use.
class IdleWatcher {
 public:
  explicit IdleWatcher(IdleWatch settings) : settings_(settings) {}

  /// Times are seconds since the job started.
  double next_look() const { return next_look_; }
  void look(double now, const Activity& activity);
  bool went_idle() const { return went_idle_; }

 private:
  double period() const;

  IdleWatch settings_;
  double next_look_ = period();
  Activity last_;
  double last_output_ = 0;
  double last_transfer_ = 0;
  bool went_idle_ = false;
};

std::string kernel_log_name(int node);

/// Whether a kernel message is about a GPU or its links, and so may explain a trial's failure.
bool concerns_gpus(std::string_view message);

/// A KernelLog follows the kernel's messages from the moment it is made. Where that is forbidden, it sees
/// none.
class KernelLog {
 public:
  explicit KernelLog(const fs::path& device = "/dev/kmsg");
  /// Writes the new messages that concern GPUs, if there are any, to the node's file in a trial's folder.
  void save(const fs::path& folder, int node);

  /// Why messages may be missing, or an empty text.
  const std::string& gap() const { return gap_; }

 private:
  Descriptor device_;
  std::string gap_;
};

}  // namespace paceline::agent
