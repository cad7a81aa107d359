#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "stats/random.h"
#include "trace/table.h"

namespace paceline::testing {

/// Plays a job's operations in one global order and records what each rank's tracer would. A rank that meets
/// an operation that cannot finish stays in it, and so holds up whatever comes to need it.
class SimulatedJob {
 public:
  using Nanoseconds = trace::Nanoseconds;
  static constexpr Nanoseconds kStart = 1'700'000'000 * trace::kSecond;
  static constexpr Nanoseconds kTransfer = 100 * trace::kMicrosecond;
  static constexpr trace::CommunicatorId kWorld = 0;

  struct Shape {
    int ranks = 4;
    int ranks_per_host = 8;
    /// With kDevice or kEnqueue, a stuck rank's host runs on and queues a few more operations.
    trace::Timing timing = trace::Timing::kBlocking;
    /// The most by which the members of a collective end apart.
    Nanoseconds end_jitter = 5 * trace::kMicrosecond;
    std::uint64_t seed = 1;
  };

  /// What a rank issues.
  struct Request {
    trace::OperationKind kind = trace::OperationKind::kAllReduce;
    std::uint64_t bytes = 1024;
    int root = trace::kNoRank;
    std::string data_type = "float";
  };

  explicit SimulatedJob(const Shape& shape);

  const Shape& shape() const { return shape_; }
  trace::CommunicatorId group(std::vector<int> members);

  void compute(int rank, Nanoseconds time);
  void compute_all(Nanoseconds time);
  void collective(trace::CommunicatorId group, const Request& request);
  void collective(trace::CommunicatorId group = kWorld) { collective(group, Request()); }
  /// Both ends block until they meet.
  void message(trace::CommunicatorId group, int from, int to);

  /// The rank issues nothing more.
  void stall(int rank);
  /// Its next collective is this instead, which then never finishes if `hangs`.
  void deviate(int rank, const Request& request, bool hangs);
  /// The rank enters an operation that nobody has joined yet, and stays in it.
  void enter(int rank, trace::CommunicatorId group, const Request& request);
  /// The rank ends now. Without a time in `ending`, it gets the rank's own.
  void die(int rank, trace::Ending ending);

  /// Ends the ranks that are left, `delay` after the last event.
  trace::EventTable finish(trace::Fate fate = trace::Fate::kExited, int code = 0, Nanoseconds delay = 0);

 private:
  struct Player {
    trace::Rank* record = nullptr;
    Nanoseconds now = kStart;
    bool is_held = false;
    int can_queue = 0;
    /// By communicator, direction and peer.
    std::map<std::tuple<trace::CommunicatorId, int, int>, std::uint64_t> counts;
  };

  Player& player(int rank) { return players_[static_cast<std::size_t>(rank)]; }
  trace::Operation operation_for(trace::CommunicatorId group, const Request& request);
  void issue(int rank, trace::Operation operation);
  void meet(const std::vector<int>& ranks, const std::vector<trace::Operation>& operations, bool can_finish);

  Shape shape_;
  stats::Random random_;
  trace::EventTable table_;
  std::vector<Player> players_;
  std::map<int, std::pair<Request, bool>> deviations_;
};

/// Puts a host's clock ahead by `offset`, and by `drift` more for each nanosecond of the job.
void skew_clock(trace::EventTable& table, const std::string& host, trace::Nanoseconds offset,
                double drift = 0);
/// Gives every host an offset of up to 50 ms and a drift of up to 100 ppm.
void skew_clocks(trace::EventTable& table, std::uint64_t seed);

}  // namespace paceline::testing
