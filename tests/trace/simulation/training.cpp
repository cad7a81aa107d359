#include "training.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>

#include "base/text.h"
#include "simulated_job.h"

namespace paceline::testing {

using namespace trace;

namespace {

constexpr int kMicrobatches = 2;
constexpr Nanoseconds kLayerTime = 4 * kMillisecond;
constexpr double kJitter = 0.03;

class Trainer {
 public:
  explicit Trainer(const Training& training)
      : training_(training),
        random_(stats::mix(training.seed, "training")),
        job_({.ranks = training.ranks(), .timing = training.timing, .seed = training.seed}),
        is_culprit_(static_cast<std::size_t>(training.ranks())) {
    for (int first = 0; first < training.ranks(); first += training.tensor) {
      tensor_groups_.push_back(strided_group(first, 1, training.tensor));
    }
    for (int lane = 0; lane < stage_size(); ++lane) {
      pipelines_.push_back(strided_group(lane, stage_size(), training.pipeline));
    }
    for (int stage = 0; stage < training.pipeline; ++stage) {
      for (int shard = 0; shard < training.tensor; ++shard) {
        data_groups_.push_back(strided_group(stage * stage_size() + shard, training.tensor, training.data));
      }
    }
    for (const int rank : training.culprits) is_culprit_[static_cast<std::size_t>(rank)] = true;
    // Somewhere in the last two steps, each of which has two passes for each microbatch.
    fault_pass_ = (training.steps - 2) * 2 * kMicrobatches +
                  static_cast<int>(random_.below(std::uint64_t{3} * kMicrobatches));
  }

  EventTable run() {
    for (int step = 0; step < training_.steps; ++step) {
      for (int microbatch = 0; microbatch < kMicrobatches; ++microbatch) pass(true);
      for (int microbatch = 0; microbatch < kMicrobatches; ++microbatch) pass(false);
      for (const CommunicatorId group : data_groups_) job_.collective(group, {.bytes = 1 << 26});
      job_.collective(SimulatedJob::kWorld, {.bytes = 4});
    }
    const bool finished = !training_.fault || training_.fault == FindingKind::kStraggler;
    const Nanoseconds delay = training_.fault == FindingKind::kCrash ? kSecond : 60 * kSecond;
    EventTable table = finished ? job_.finish() : job_.finish(Fate::kSignalled, SIGTERM, delay);
    skew_clocks(table, training_.seed);
    return table;
  }

 private:
  int stage_size() const { return training_.tensor * training_.data; }

  CommunicatorId strided_group(int first, int stride, int count) {
    std::vector<int> members;
    members.reserve(static_cast<std::size_t>(count));
    for (int at = 0; at < count; ++at) members.push_back(first + at * stride);
    return job_.group(std::move(members));
  }

  void plant(int rank) {
    if (training_.fault == FindingKind::kHang) job_.stall(rank);
    if (training_.fault == FindingKind::kCrash) {
      static constexpr std::array<Ending, 3> kEndings = {
          {{Fate::kSignalled, SIGSEGV}, {Fate::kExited, 1}, {Fate::kVanished}}};
      job_.die(rank, kEndings[random_.below(kEndings.size())]);
    }
    if (training_.fault == FindingKind::kMismatch) {
      const std::array<SimulatedJob::Request, 3> requests = {
          {{.kind = OperationKind::kAllGather}, {.bytes = 2048}, {.data_type = "int"}}};
      job_.deviate(rank, requests[random_.below(requests.size())], true);
    }
  }

  void work(int rank, int stage, bool forward) {
    const bool is_culprit = is_culprit_[static_cast<std::size_t>(rank)];
    if (is_culprit && passes_ == fault_pass_) plant(rank);
    double load = (forward ? 1 : 2) * std::exp(kJitter * random_.normal());
    if (stage == training_.pipeline - 1) load *= training_.last_stage_load;
    if (is_culprit && training_.fault == FindingKind::kStraggler) load *= training_.slowdown;
    // Now and then any rank is held up by something else.
    if (random_.below(500) == 0) load += 2;
    job_.compute(rank, static_cast<Nanoseconds>(load * kLayerTime));
  }

  void pass(bool forward) {
    for (int turn = 0; turn < training_.pipeline; ++turn) {
      const int stage = forward ? turn : training_.pipeline - 1 - turn;
      const int first = stage * stage_size();
      for (int rank = first; rank < first + stage_size(); ++rank) work(rank, stage, forward);
      for (int rank = first; rank < first + stage_size(); rank += training_.tensor) {
        job_.collective(tensor_groups_[static_cast<std::size_t>(rank / training_.tensor)]);
      }
      for (int lane = 0; lane < stage_size() && turn + 1 < training_.pipeline; ++lane) {
        job_.message(pipelines_[static_cast<std::size_t>(lane)], first + lane,
                     first + lane + (forward ? stage_size() : -stage_size()));
      }
    }
    ++passes_;
  }

  const Training& training_;
  stats::Random random_;
  SimulatedJob job_;
  std::vector<bool> is_culprit_;
  std::vector<CommunicatorId> tensor_groups_;
  std::vector<CommunicatorId> pipelines_;
  std::vector<CommunicatorId> data_groups_;
  int passes_ = 0;
  int fault_pass_ = 0;
};

}  // namespace

Training random_training(std::uint64_t seed) {
  stats::Random random(stats::mix(seed, "case"));
  Training training{.tensor = 4 << random.below(2), .pipeline = 2 << random.below(3), .seed = seed};
  training.data = 1024 / training.tensor / training.pipeline;
  training.last_stage_load = 1 + 0.5 * static_cast<double>(random.below(2));
  training.slowdown = 1.5 + 1.5 * random.uniform();

  static constexpr std::array<std::optional<FindingKind>, 5> kFaults = {
      std::nullopt, FindingKind::kHang, FindingKind::kMismatch, FindingKind::kCrash, FindingKind::kStraggler};
  training.fault = kFaults[seed % kFaults.size()];
  // Queueing times cannot show a straggler.
  static constexpr std::array kTimings = {Timing::kBlocking, Timing::kDevice, Timing::kEnqueue};
  training.timing = kTimings[random.below(training.fault == FindingKind::kStraggler ? 2 : 3)];
  if (training.fault) training.culprits = {static_cast<int>(random.below(1024))};
  if (training.fault == FindingKind::kHang && random.below(3) == 0) {
    // A second, in the same stage, so that it is not already stuck when its turn comes.
    training.culprits.push_back(training.culprits.front() ^ (1 + static_cast<int>(random.below(127))));
    std::ranges::sort(training.culprits);
  }
  return training;
}

EventTable simulate(const Training& training) { return Trainer(training).run(); }

std::string error_in(const std::vector<Finding>& findings, const Training& training) {
  const bool is_exact = training.fault ? findings.size() == 1 && findings.front().kind == training.fault &&
                                             findings.front().ranks == training.culprits
                                       : findings.empty();
  if (is_exact) return "";
  std::string text = "seed " + std::to_string(training.seed) + " planted ";
  text += training.fault ? headline({.kind = *training.fault, .ranks = training.culprits}) : "nothing";
  for (const Finding& finding : findings) text += "; found " + headline(finding) + ": " + finding.evidence;
  return findings.empty() ? text + "; found nothing" : text;
}

}  // namespace paceline::testing
