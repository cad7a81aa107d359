#include "simulated_job.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

namespace paceline::testing {

using namespace trace;

namespace {

constexpr int kQueueDepth = 6;
constexpr Nanoseconds kHeartbeat = 100 * kMillisecond;

int position_of(const Communicator& communicator, int rank) {
  return static_cast<int>(std::ranges::find(communicator.members, rank) - communicator.members.begin());
}

}  // namespace

SimulatedJob::SimulatedJob(const Shape& shape)
    : shape_(shape), random_(shape.seed), players_(static_cast<std::size_t>(shape.ranks)) {
  std::vector<int> everyone(players_.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  for (const int rank : everyone) {
    player(rank).record = &table_.rank(rank);
    player(rank).record->host = "node" + std::to_string(rank / shape.ranks_per_host);
  }
  table_.communicators[group(everyone)].name = "world";
}

CommunicatorId SimulatedJob::group(std::vector<int> members) {
  const CommunicatorId id = table_.communicator_id("group " + std::to_string(table_.communicators.size()));
  table_.communicators[id].name = table_.communicators[id].identity;
  table_.communicators[id].members = std::move(members);
  return id;
}

void SimulatedJob::compute(int rank, Nanoseconds time) {
  if (!player(rank).is_held) player(rank).now += time;
}

void SimulatedJob::compute_all(Nanoseconds time) {
  for (int rank = 0; rank < shape_.ranks; ++rank) compute(rank, time);
}

Operation SimulatedJob::operation_for(CommunicatorId group, const Request& request) {
  const Call call{.kind = request.kind,
                  .name = table_.names.intern(name_of(request.kind)),
                  .data_type = table_.names.intern(request.data_type)};
  Operation operation{.bytes = request.bytes,
                      .communicator = group,
                      .peer = request.root,
                      .call = table_.call_id(call),
                      .state = shape_.timing == Timing::kEnqueue ? State::kIssued : State::kUnfinished,
                      .timing = shape_.timing};
  return operation;
}

void SimulatedJob::issue(int rank, Operation operation) {
  Player& self = player(rank);
  if (self.is_held && self.can_queue-- <= 0) return;
  const OperationKind kind = table_.kind_of(operation);
  const bool is_message = is_point_to_point(kind);
  if (kind != OperationKind::kFinalize) {
    operation.sequence = self.counts[{operation.communicator, is_message ? static_cast<int>(kind) : 0,
                                      is_message ? operation.peer : 0}]++;
  }
  operation.begin = self.now;
  if (shape_.timing == Timing::kEnqueue) operation.end = self.now;
  self.record->operations.push_back(operation);
}

void SimulatedJob::meet(const std::vector<int>& ranks, const std::vector<Operation>& operations,
                        bool can_finish) {
  Nanoseconds last = 0;
  for (std::size_t at = 0; at < ranks.size(); ++at) {
    can_finish = can_finish && !player(ranks[at]).is_held;
    last = std::max(last, player(ranks[at]).now);
    issue(ranks[at], operations[at]);
  }
  for (const int rank : ranks) {
    Player& self = player(rank);
    if (!can_finish) {
      if (!std::exchange(self.is_held, true))
        self.can_queue = shape_.timing == Timing::kBlocking ? 0 : kQueueDepth;
      continue;
    }
    self.now = last + kTransfer +
               static_cast<Nanoseconds>(random_.below(static_cast<std::uint64_t>(shape_.end_jitter) + 1));
    if (shape_.timing == Timing::kEnqueue) continue;
    self.record->operations.back().end = self.now;
    self.record->operations.back().state = State::kCompleted;
  }
}

void SimulatedJob::collective(CommunicatorId group, const Request& request) {
  const std::vector<int>& members = table_.communicators[group].members;
  std::vector<Operation> operations(members.size(), operation_for(group, request));
  bool can_finish = true;
  for (std::size_t at = 0; at < members.size() && !deviations_.empty(); ++at) {
    if (const auto deviation = deviations_.extract(members[at])) {
      operations[at] = operation_for(group, deviation.mapped().first);
      can_finish = can_finish && !deviation.mapped().second;
    }
  }
  meet(members, operations, can_finish);
}

void SimulatedJob::message(CommunicatorId group, int from, int to) {
  const Communicator& communicator = table_.communicators[group];
  meet({from, to},
       {operation_for(group, {.kind = OperationKind::kSend, .root = position_of(communicator, to)}),
        operation_for(group, {.kind = OperationKind::kReceive, .root = position_of(communicator, from)})},
       true);
}

void SimulatedJob::stall(int rank) {
  player(rank).is_held = true;
  player(rank).can_queue = 0;
}

void SimulatedJob::deviate(int rank, const Request& request, bool hangs) {
  deviations_[rank] = {request, hangs};
}

void SimulatedJob::enter(int rank, CommunicatorId group, const Request& request) {
  issue(rank, operation_for(group, request));
  stall(rank);
}

void SimulatedJob::die(int rank, Ending ending) {
  stall(rank);
  if (ending.time == kNoTime && ending.fate != Fate::kVanished) ending.time = player(rank).now;
  ending.last_alive =
      std::max(ending.time, player(rank).now) - static_cast<Nanoseconds>(random_.below(kHeartbeat));
  ending.heartbeat = kHeartbeat;
  player(rank).record->ending = ending;
}

EventTable SimulatedJob::finish(Fate fate, int code, Nanoseconds delay) {
  const Nanoseconds end = std::ranges::max(players_, {}, &Player::now).now + delay;
  for (const Player& each : players_) {
    if (each.record->ending.fate != Fate::kUnknown) continue;
    const bool is_timed = fate != Fate::kRunning && fate != Fate::kVanished;
    each.record->ending = {
        .fate = fate,
        .code = code,
        .time = is_timed ? end + static_cast<Nanoseconds>(random_.below(5 * kMillisecond)) : kNoTime,
        .last_alive = end - static_cast<Nanoseconds>(random_.below(kHeartbeat)),
        .heartbeat = kHeartbeat};
  }
  return std::move(table_);
}

void skew_clock(EventTable& table, const std::string& host, Nanoseconds offset, double drift) {
  const auto skew = [&](Nanoseconds& time) {
    if (time != kNoTime)
      time += offset + static_cast<Nanoseconds>(drift * static_cast<double>(time - SimulatedJob::kStart));
  };
  for (auto& [number, rank] : table.ranks) {
    if (rank.host != host) continue;
    for (Operation& operation : rank.operations) {
      skew(operation.begin);
      skew(operation.end);
    }
    skew(rank.ending.time);
    skew(rank.ending.last_alive);
  }
}

void skew_clocks(EventTable& table, std::uint64_t seed) {
  stats::Random random(seed);
  std::set<std::string> hosts;
  for (const auto& [number, rank] : table.ranks) hosts.insert(rank.host);
  for (const std::string& host : hosts) {
    const auto offset = static_cast<Nanoseconds>((2 * random.uniform() - 1) * 50 * kMillisecond);
    skew_clock(table, host, offset, (2 * random.uniform() - 1) * 100e-6);
  }
}

}  // namespace paceline::testing
