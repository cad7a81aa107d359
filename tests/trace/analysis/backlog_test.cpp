#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/json.h"
#include "support/places.h"
#include "trace/jobs.h"
#include "trace/readers/flight_recorder/dump.h"

namespace paceline::trace {
namespace {

using ::testing::HasSubstr;
using enum Backlog::Stage;
using Stages = std::vector<std::optional<Backlog::Stage>>;

/// Every host has queued the same work, and nothing recorded what became of it.
EventTable unwatched_job(Fate fate = Fate::kSignalled) {
  EventTable table = warm_job({.timing = Timing::kEnqueue}).finish(fate, SIGTERM, kMinute);
  for (auto& [number, rank] : table.ranks) rank.has_unseen_work = true;
  return table;
}

EventTable with(EventTable table, const Stages& stages, Nanoseconds lasted = kMinute) {
  for (auto& [number, rank] : table.ranks) {
    if (const auto& stage = stages[static_cast<std::size_t>(number)]) rank.backlog = Backlog{*stage, lasted};
  }
  return table;
}

TEST(Backlog, NamesOnlyTheOneGpuThatStartedNothingWhileAllOthersWait) {
  EXPECT_EQ(verdict(with(unwatched_job(), {kStarted, kStarted, kNoneStarted, kStarted})), "hang by rank 2");
  for (const Stages& stages : {Stages{kStarted, kNoneStarted, kNoneStarted, kStarted}, Stages(4, kStarted),
                               Stages{kStarted, kUnknown, kNoneStarted, kStarted},
                               Stages{kStarted, std::nullopt, kNoneStarted, kStarted}}) {
    EXPECT_EQ(verdict(with(unwatched_job(), stages)), "hang, rank unknown");
  }
  EXPECT_THAT(of(with(unwatched_job(), Stages(4, kUnknown))).findings.at(0).evidence,
              HasSubstr("TORCH_NCCL_ENABLE_TIMING=1"));
}

TEST(Backlog, ListsTheStuckGpuOrElseTheSuspects) {
  const auto listed = [](const Stages& stages) {
    const Value details = of(with(unwatched_job(), stages)).findings.at(0).details;
    return to_json(details["gpu_stuck"]) + " " + to_json(details["suspects"]);
  };
  EXPECT_EQ(listed({kStarted, kStarted, kNoneStarted, kStarted}), "[2] []");
  EXPECT_EQ(listed({kStarted, std::nullopt, kNoneStarted, kStarted}), "[] [1,2]");
  EXPECT_EQ(listed(Stages(4, kUnknown)), "[] [0,1,2,3]");
  EXPECT_EQ(listed(Stages(4, kStarted)), "[] []");
}

TEST(Backlog, OfARunningJobMustLastAndAllowsForACheckpoint) {
  const auto live = [](const Stages& stages, Nanoseconds lasted) {
    return verdict(with(unwatched_job(Fate::kRunning), stages, lasted));
  };
  EXPECT_EQ(live({kNoneStarted, kStarted, kStarted, kStarted}, 2 * kSecond), "");
  EXPECT_EQ(live({kNoneStarted, kStarted, kStarted, kStarted}, 7 * kSecond), "hang by rank 0");
  EXPECT_EQ(live({std::nullopt, kStarted, kStarted, kStarted}, 7 * kSecond), "");
}

TEST(Backlog, ClearsAHostThatOnlyIssuedLessThanTheOthers) {
  const auto lagging = [](const Stages& stages) {
    EventTable table = unwatched_job();
    table.ranks[0].operations.pop_back();
    return verdict(with(std::move(table), stages));
  };
  EXPECT_EQ(lagging({std::nullopt, kUnknown, kUnknown, kUnknown}), "hang by rank 0");
  EXPECT_EQ(lagging(Stages(4, kUnknown)), "hang, rank unknown");
  EXPECT_EQ(lagging({kStarted, kStarted, kStarted, kNoneStarted}), "hang by rank 3");
}

TEST(Backlog, ExplainsAnAbortButNotAFault) {
  for (const int signal : {SIGABRT, SIGSEGV}) {
    EventTable table = with(unwatched_job(), {kStarted, kNoneStarted, kStarted, kStarted});
    table.ranks[0].ending.code = signal;
    table.ranks[0].ending.time -= kSecond;
    EXPECT_EQ(verdict(std::move(table)), signal == SIGABRT ? "hang by rank 1" : "crash by rank 0");
  }
}

/// The verdict on the job with PyTorch's own dumps beside it. Rank 1's group has the given counts.
std::string with_dumps(int queued, int started, int completed, Nanoseconds written = kMinute,
                       const std::string& state = "scheduled") {
  const testing::TempDir folder;
  std::vector<fs::path> files;
  for (int rank = 0; rank < 4; ++rank) {
    files.push_back(folder / fmt::format("nccl_trace_rank_{}", rank));
    write_file_atomically(
        files.back(),
        fmt::format(R"({{"pg_status": {{"0": {{"last_enqueued_collective": {}, "last_started_collective": {},
                   "last_completed_collective": {}}}}}, "entries": [{{"profiling_name": "nccl:all_reduce",
                   "state": "{}", "time_created_ns": {}}}]}})",
                    rank == 1 ? queued : 5, rank == 1 ? started : 5, rank == 1 ? completed : 4, state,
                    SimulatedJob::kStart - kMinute));
    fs::last_write_time(files.back(),
                        std::chrono::file_clock::from_sys(std::chrono::sys_time<std::chrono::nanoseconds>(
                            std::chrono::nanoseconds(SimulatedJob::kStart + written))));
  }
  EventTable table = unwatched_job();
  read_backlogs(files, table);
  return verdict(std::move(table));
}

TEST(Backlog, IsReadFromPyTorchsOwnDumpsUnlessTheyAreStaleOrMuddled) {
  EXPECT_EQ(with_dumps(5, 4, 4), "hang by rank 1");
  EXPECT_EQ(with_dumps(5, -1, 4), "hang, rank unknown");
  // Messages have numbers of their own, which hide whether a collective has started.
  EXPECT_EQ(with_dumps(5, 90, 90), "hang, rank unknown");
  EXPECT_EQ(with_dumps(5, 4, 4, -10 * kSecond), "");
  EXPECT_EQ(with_dumps(5, 5, 4, kMinute, "completed"), "");
}

}  // namespace
}  // namespace paceline::trace
