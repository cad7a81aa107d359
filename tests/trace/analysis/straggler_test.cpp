#include "trace/analysis/straggler/straggler.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "stats/rates.h"
#include "trace/jobs.h"
#include "trace/simulation/step_loop.h"

namespace paceline::trace {
namespace {

using ::testing::AllOf;
using testing::count_verdicts;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::StepLoop;
using enum StepLoop::Layout;
using enum StepLoop::Work;
using Pauses = decltype(StepLoop::pause);

constexpr std::array kLayouts = {kOneCollective, kBackToBack, kBuckets, kLayers};

StragglerSearch search(const EventTable& table) { return find_stragglers(table, Matching(table)); }
std::vector<int> named(const StragglerSearch& search) {
  return search.straggler ? search.straggler->ranks : std::vector<int>{};
}

std::string text_of(const StepLoop& loop) {
  return fmt::format("{} ranks, {} steps, {}, {}", loop.ranks, loop.steps,
                     testing::kWorkNames[static_cast<std::size_t>(loop.work)],
                     testing::kLayoutNames[static_cast<std::size_t>(loop.layout)]);
}

TEST(BinomialTail, IsTheSumOfItsTerms) {
  EXPECT_NEAR(stats::binomial_tail({17, 19}, 0.5), 191.0 / 524'288, 1e-12);
  EXPECT_NEAR(stats::binomial_tail({1, 1000}, 0.001), 1 - std::pow(0.999, 1000), 1e-9);
  EXPECT_NEAR(stats::binomial_tail({10, 100'000}, 0.5), 1, 1e-6);
  EXPECT_EQ(stats::binomial_tail({0, 5}, 0), 1);
}

TEST(Straggler, IsNamedInAtMostOneOfAHundredHealthyJobs) {
  for (const auto work : {kEven, kUniform, kExponential, kLogNormal, kPareto}) {
    for (const auto layout : kLayouts) {
      for (const auto& [ranks, steps] : {std::pair(2, 7), {4, 7}, {2, 20}, {2, 60}, {3, 20}, {16, 20}}) {
        const StepLoop loop{.ranks = ranks, .steps = steps, .work = work, .layout = layout};
        // Of a few steps with many equal collectives, the trace does not show how few they are.
        if (steps < 20 && layout == kLayers) continue;
        EXPECT_LE(count_verdicts(loop, 100).findings, 1) << text_of(loop);
      }
    }
  }
}

TEST(Straggler, IsNamedIn95OfAHundredJobsWhen30PercentSlow) {
  for (const auto layout : kLayouts) {
    for (const int ranks : {2, 3, 16}) {
      const StepLoop loop{.ranks = ranks, .steps = 20, .layout = layout, .slow_rank = 1};
      EXPECT_GE(count_verdicts(loop, 200).exact, 190) << text_of(loop);
    }
  }
}

TEST(Straggler, MustBeLateBeyondTheSpreadHoweverLongTheJob) {
  StepLoop loop{.ranks = 2, .steps = 3000, .work = kUniform, .slow_rank = 1, .slowdown = 1.2};
  EXPECT_EQ(count_verdicts(loop, 10).findings, 0);
  loop.steps = 100;
  loop.slowdown = 4;
  for (const auto work : {kUniform, kExponential, kLogNormal, kPareto}) {
    loop.work = work;
    EXPECT_GE(count_verdicts(loop, 20).exact, 19) << text_of(loop);
  }
}

TEST(Straggler, IsNamedAfterAFewStepsWhenItIsPlain) {
  EXPECT_EQ(count_verdicts({.ranks = 2, .steps = 7, .slow_rank = 0, .slowdown = 5}, 20).exact, 20);
  EXPECT_EQ(count_verdicts({.ranks = 4, .steps = 5, .slow_rank = 0, .slowdown = 5}, 20).exact, 20);
}

Pauses checkpoints(int by, int every = 10) {
  return [=](int rank, int step) {
    return (by == kNoRank || rank == by) && step % every == every - 1 ? 500 * kMillisecond : 0;
  };
}

Pauses in_turn(int ranks, int every) {
  return [=](int rank, int step) {
    return step % every == 0 && step / every % ranks == rank ? 80 * kMillisecond : 0;
  };
}

Pauses at_random(std::uint64_t one_in) {
  return [=](int rank, int step) {
    const std::uint64_t draw = stats::mix(static_cast<std::uint64_t>(rank), static_cast<std::uint64_t>(step));
    return draw % one_in == 0 ? 80 * kMillisecond : 0;
  };
}

/// The loop is healthy and has this one note, and a slow rank in it is still named.
void expect_pauses(StepLoop loop, const ::testing::Matcher<std::string>& note) {
  SCOPED_TRACE(text_of(loop));
  const StragglerSearch healthy = search(simulate(loop));
  EXPECT_THAT(named(healthy), IsEmpty());
  EXPECT_THAT(healthy.notes, ElementsAre(note));
  EXPECT_EQ(healthy.why_unmeasured, "");
  for (const int rank : {0, 1}) {
    loop.slow_rank = rank;
    const StragglerSearch slow = search(simulate(loop));
    EXPECT_THAT(named(slow), ElementsAre(rank));
  }
}

TEST(Pauses, ThatAreRegularAreCheckpoints) {
  for (const auto layout : kLayouts) {
    for (const int ranks : {2, 8}) {
      for (const int by : {0, 1, kNoRank}) {
        const std::string who = by == kNoRank ? fmt::format("Ranks 0{}", ranks == 2 ? "" : "-7")
                                              : fmt::format("Rank {} paused", by);
        StepLoop loop{.ranks = ranks, .steps = 200, .layout = layout, .pause = checkpoints(by)};
        const auto note = AllOf(HasSubstr(who), HasSubstr("paused 20 times"), HasSubstr("checkpoint"));
        expect_pauses(loop, note);
        loop.has_barriers = [](int step) { return step % 10 == 9; };
        expect_pauses(loop, note);
      }
    }
  }
}

TEST(Pauses, ComeWithTheirRhythmAndCost) {
  SimulatedJob job({.end_jitter = 0});
  for (int step = 0; step <= 100; ++step) {
    if (step % 20 == 10) job.compute(2, 200 * kMillisecond);
    run_steps(job, 1, 10 * kMillisecond - SimulatedJob::kTransfer);
  }
  EXPECT_THAT(
      of(job.finish()).notes,
      ElementsAre(
          "Rank 2 paused 5 times for about 200 ms, once in 20 collectives, as for a regular checkpoint or "
          "evaluation. That cost 1 s, which is 50% of the job's time."));
}

TEST(Pauses, AreCheckpointsAlsoInWideWorkAndWhenTheyGoByTheClock) {
  for (const auto work : {kUniform, kExponential, kPareto}) {
    for (const int every : {5, 25})
      EXPECT_EQ(count_verdicts({.steps = 300, .work = work, .pause = checkpoints(0, every)}, 20).findings, 0);
  }
  const auto by_the_clock = [](int rank, int step) {
    const auto offset = static_cast<int>(stats::mix(3, static_cast<std::uint64_t>(step / 20)) % 3);
    return rank == 3 && step % 20 == 10 + offset ? kSecond : 0;
  };
  expect_pauses({.steps = 400, .pause = by_the_clock},
                AllOf(HasSubstr("Rank 3 paused 20 times"), HasSubstr("checkpoint")));
}

TEST(Pauses, ThatRotateAreNeitherAStragglerNorUnevenWork) {
  const auto note = AllOf(HasSubstr("garbage collection"), HasSubstr("of the job's time"));
  for (const auto layout : kLayouts) {
    for (const int ranks : {2, 4, 32}) {
      for (const Pauses& pauses : {in_turn(ranks, 1), in_turn(ranks, 5), at_random(5), at_random(25)})
        expect_pauses({.ranks = ranks, .steps = 200, .layout = layout, .pause = pauses}, note);
    }
  }
}

TEST(Pauses, TooFewForARhythmStillGetTheirCost) {
  expect_pauses({.pause = checkpoints(0, 25)},
                AllOf(HasSubstr("Rank 0 paused 2 times"), HasSubstr("checkpoint"), HasSubstr("That cost")));
}

TEST(Pauses, KeepTheirOwnerBesideAVerySlowRank) {
  for (const int ranks : {2, 3, 8}) {
    const StragglerSearch found =
        search(simulate(StepLoop{.ranks = ranks, .slow_rank = 1, .slowdown = 4, .pause = checkpoints(0)}));
    EXPECT_THAT(named(found), ElementsAre(1));
    EXPECT_THAT(found.notes, ElementsAre(HasSubstr("Rank 0 paused 6 times")));
  }
}

TEST(Pauses, OfBothKindsAreToldApart) {
  for (const Pauses& collections : {in_turn(4, 3), at_random(12)}) {
    for (const int shorter : {1, 6}) {
      const auto both = [&](int rank, int step) {
        return checkpoints(2)(rank, step) / shorter + collections(rank, step);
      };
      const StragglerSearch found = search(simulate(StepLoop{.steps = 300, .pause = both}));
      EXPECT_THAT(named(found), IsEmpty());
      if (shorter == 1) {
        EXPECT_THAT(found.notes,
                    ElementsAre(HasSubstr("Rank 2 paused 30 times"), HasSubstr("rotate over ranks 0-3")));
      }
    }
  }
}

TEST(Straggler, IsNoCheckpointWhenLateAtOnePointOfEveryStep) {
  const auto loading = [](int rank, int) { return rank == 1 ? 60 * kMillisecond : 0; };
  EXPECT_EQ(
      count_verdicts(
          {.ranks = 2, .steps = 20, .layout = kBuckets, .slow_rank = 1, .slowdown = 1, .pause = loading}, 20)
          .exact,
      20);

  // Here all collectives are alike, and only the peers' work shows where a step begins.
  const auto in_heavy_part = [](int rank, int) { return (rank == 1 ? 150 : 50) * kMillisecond; };
  EXPECT_EQ(count_verdicts(
                {.steps = 20, .layout = kLayers, .slow_rank = 1, .slowdown = 1, .pause = in_heavy_part}, 20)
                .exact,
            20);
}

TEST(StragglerSearch, SaysWhenItCouldNotHaveShownOne) {
  const auto why = [](const StepLoop& loop) { return search(simulate(loop)).why_unmeasured; };
  EXPECT_THAT(why({.ranks = 1}), HasSubstr("single rank"));
  for (const int steps : {0, 1, 3, 8})
    EXPECT_THAT(why({.ranks = 2, .steps = steps}), HasSubstr("too few steps"));
  EXPECT_THAT(why({.ranks = 2, .steps = 5, .layout = kBackToBack}), HasSubstr("too few steps"));
  for (const auto layout : kLayouts) EXPECT_EQ(why({.ranks = 2, .steps = 20, .layout = layout}), "");

  const Diagnosis diagnosis = of(simulate(StepLoop{.steps = 3}));
  EXPECT_THAT(diagnosis.unmeasured,
              ElementsAre(::testing::Field(&Unmeasured::kind, FindingKind::kStraggler)));
  EXPECT_THAT(diagnosis.notes, ::testing::Contains(HasSubstr("too few steps")));
}

TEST(StragglerSearch, SaysWhenTheMachineWasTooBusyToTell) {
  for (const Nanoseconds extra : {Nanoseconds{0}, 4 * kMillisecond}) {
    SimulatedJob job({.ranks = 2, .end_jitter = 8 * kMillisecond});
    for (int step = 0; step < 50; ++step) {
      job.compute(1, extra);
      run_steps(job, 1, 12 * kMillisecond);
    }
    const StragglerSearch found = search(job.finish());
    EXPECT_THAT(named(found), IsEmpty());
    EXPECT_EQ(found.why_unmeasured.find("busy machine") != std::string::npos, extra > 0);
  }
}

TEST(Straggler, OfTwoRanksOnABusyMachineMustBeLateNearlyAlways) {
  for (const int late_steps : {35, 50}) {
    SimulatedJob job({.ranks = 2, .end_jitter = 3 * kMillisecond});
    for (int step = 0; step < 50; ++step) {
      if (step < late_steps) job.compute(1, 15 * kMillisecond);
      run_steps(job, 1, 50 * kMillisecond);
    }
    EXPECT_EQ(verdict(job.finish()), late_steps == 50 ? "straggler by rank 1" : "");
  }
}

/// Ranks 0 and 1 meet in a pair and then all ranks in the world, on their devices. Each operation is there
/// twice, as in a trace of NCCL.
struct DeviceJob {
  int slow_rank = kNoRank;
  /// How far the hosts are ahead of their devices.
  Nanoseconds lead = 0;
  /// Whether the device's times of an operation are kept.
  std::function<bool(bool in_pair, std::uint64_t step)> is_timed = [](bool, std::uint64_t) { return true; };
  /// The first call on the world takes this long on rank 0, and half as long on the others.
  Nanoseconds connecting = 0;

  EventTable run() const {
    SimulatedJob job({.timing = Timing::kDevice});
    const CommunicatorId pair = job.group({0, 1});
    for (int step = 0; step < 100; ++step) {
      job.compute_all(10 * kMillisecond);
      if (slow_rank != kNoRank) job.compute(slow_rank, 10 * kMillisecond);
      job.collective(pair);
      for (int rank = 0; rank < 4 && step == 0; ++rank) job.compute(rank, connecting_of(rank));
      job.collective();
    }
    EventTable table = job.finish();
    const auto calls_from = static_cast<CommunicatorId>(table.communicators.size());
    for (CommunicatorId id = 0; id < calls_from; ++id) table.communicators.push_back(table.communicators[id]);
    for (auto& [number, rank] : table.ranks) {
      std::vector<Operation> calls = rank.operations;
      for (Operation& call : calls) {
        call.end = call.begin - lead;
        call.begin =
            call.end - (call.communicator == kWorld && call.sequence == 0 ? connecting_of(number) : 0);
        call.connects = call.sequence == 0;
        call.communicator += calls_from;
        call.timing = Timing::kEnqueue;
        call.state = State::kIssued;
      }
      std::erase_if(rank.operations, [&](const Operation& each) {
        return !is_timed(each.communicator == pair, each.sequence);
      });
      rank.operations.insert(rank.operations.begin(), calls.begin(), calls.end());
    }
    return table;
  }

  Nanoseconds connecting_of(int rank) const { return rank == 0 ? connecting : connecting / 2; }
};

TEST(StragglerSearch, NeverTakesWaitingInAnUntimedCollectiveForWork) {
  for (const Nanoseconds lead : {Nanoseconds{0}, 3 * kMillisecond, 70 * kMillisecond}) {
    SCOPED_TRACE(lead);
    EXPECT_THAT(named(search(DeviceJob{.slow_rank = 1, .lead = lead}.run())), ElementsAre(1));
    EXPECT_EQ(search(DeviceJob{.lead = lead}.run()).why_unmeasured, "");
    for (const std::uint64_t timed_steps : {0U, 2U, 40U, 80U}) {
      for (const bool loses_world : {false, true}) {
        SCOPED_TRACE(fmt::format("{} steps, world lost: {}", timed_steps, loses_world));
        DeviceJob job{.lead = lead, .is_timed = [=](bool in_pair, std::uint64_t step) {
                        return step < timed_steps || (!in_pair && !loses_world);
                      }};
        EXPECT_THAT(search(job.run()).why_unmeasured, HasSubstr("device's"));
        job.slow_rank = 1;
        const StragglerSearch found = search(job.run());
        EXPECT_EQ(named(found), found.why_unmeasured.empty() ? std::vector{1} : std::vector<int>{});
        if (timed_steps >= 40 && lead == 0) {
          EXPECT_THAT(named(found), ElementsAre(1));
        }
      }
    }
  }
}

TEST(StragglerSearch, ToleratesAFewUntimedCollectives) {
  DeviceJob job{
      .is_timed = [](bool in_pair, std::uint64_t step) { return !in_pair || (step > 1 && step != 50); }};
  EXPECT_EQ(search(job.run()).why_unmeasured, "");
  job.slow_rank = 1;
  EXPECT_THAT(named(search(job.run())), ElementsAre(1));
}

TEST(StragglerSearch, DistrustsTheTimeInWhichAGraphMayHaveBeenReplayedUnseen) {
  EventTable table =
      DeviceJob{.slow_rank = 1, .is_timed = [](bool in_pair, std::uint64_t) { return !in_pair; }}.run();
  for (auto& [number, rank] : table.ranks) {
    const auto is_in_pair = [&](const Operation& each) {
      return table.communicators[each.communicator].members.size() == 2;
    };
    std::erase_if(rank.operations,
                  [&](const Operation& each) { return is_in_pair(each) && each.sequence > 0; });
    for (Operation& operation : rank.operations) operation.captured = is_in_pair(operation);
  }
  const StragglerSearch found = search(table);
  EXPECT_THAT(named(found), IsEmpty());
  EXPECT_THAT(found.why_unmeasured, HasSubstr("device's times are missing"));
}

TEST(StragglerSearch, BlamesNobodyForConnectingAndIsNotBlindedByIt) {
  const StragglerSearch healthy = search(DeviceJob{.connecting = 60 * kSecond}.run());
  EXPECT_THAT(named(healthy), IsEmpty());
  EXPECT_THAT(healthy.notes, IsEmpty());
  EXPECT_EQ(healthy.why_unmeasured, "");
  const StragglerSearch slow = search(DeviceJob{.slow_rank = 3, .connecting = 60 * kSecond}.run());
  ASSERT_THAT(named(slow), ElementsAre(3));
  EXPECT_NEAR(slow.straggler->details["lost_share"].number(), 0.5, 0.05);
}

}  // namespace
}  // namespace paceline::trace
