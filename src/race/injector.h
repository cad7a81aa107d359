#pragma once

#include <set>

#include "base/process.h"
#include "race/device/device.h"
#include "race/payloads.h"

namespace paceline::race {

/// The faults that this trial has. The answer is the same on all ranks that have the same variables.
std::vector<Fault> present_faults(const Config& config, std::uint64_t seed, const Environment& environment);

/// The faults of a job whose ranks are on `hosts`, each with its rank in the job. Those that are aimed at
/// other hosts are left out. Throws InputError for a rank that a host lacks.
std::vector<Fault> aimed_at_ranks(const std::vector<Fault>& faults, const std::vector<std::string>& hosts);

/// Aborts, without a core dump.
[[noreturn]] void crash_as_planted(int rank);

/// Injector plants one rank's faults. Nothing that it knows reaches the checker or the judge.
class Injector {
 public:
  Injector(const Schedule& schedule, const Payloads& payloads, Device& device,
           const std::vector<Fault>& faults, int rank);

  /// Hangs, crashes or sleeps, if that is due before this task.
  void disturb(std::int64_t iteration, Operation operation);
  /// Damages the buffer at this point of the main stream, if a fault on `side` is due. A follow-up passes
  /// the `operation` that it looks into.
  void damage(Side side, const Place& place, Operation operation, std::byte* buffer);
  /// Makes a send buffer whole again after a fault on the link, which would have left no trace in it.
  void mend(const Place& place, std::byte* buffer);

  /// The tasks of this iteration that a fault struck.
  std::vector<int> struck(std::int64_t iteration) const;

 private:
  struct Planted {
    Fault fault;
    int strikes = 0;
    std::optional<std::int64_t> last_iteration;
  };

  bool is_due(const Planted& planted, std::int64_t iteration, Operation operation) const;
  std::vector<std::byte> damaged(FaultKind kind, const Place& place) const;
  void write(std::byte* buffer, const Place& place, Bytes bytes);

  const Schedule& schedule_;
  const Payloads& payloads_;
  Device& device_;
  std::vector<Planted> planted_;
  std::set<std::pair<std::int64_t, int>> struck_;
  std::vector<Place> to_mend_;
};

}  // namespace paceline::race
