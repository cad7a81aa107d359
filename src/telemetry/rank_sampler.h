#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "base/files.h"
#include "telemetry/round.h"

namespace paceline::trace::telemetry {

/// Samples the CPU and memory use of the processes on this machine that write trace files into a folder.
class RankSampler {
 public:
  explicit RankSampler(fs::path folder);

  /// Reads the headers of the files that are new.
  void look_for_ranks();
  void sample(Round& round);

 private:
  struct Process {
    /// What each of its samples repeats.
    Value::Map identity;
    std::int64_t start_time = 0;
    /// At the last sample of CPU use.
    std::optional<std::int64_t> cpu_ticks;
    double cpu_sampled_at = 0;
  };

  /// False when the header is not written yet.
  bool examine(const fs::path& file, const std::string& host_in_name);
  static void add_cpu_use(std::int64_t cpu_ticks, Process& process, Value::Map& fields);

  fs::path folder_;
  std::string boot_id_;
  std::set<std::string> examined_;
  /// So that a folder shared by a thousand hosts costs one read for each, not one for each of their ranks.
  std::set<std::string> other_hosts_;
  /// By the id that this process knows them by.
  std::map<int, Process> processes_;
};

}  // namespace paceline::trace::telemetry
