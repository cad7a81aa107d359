// The unmodified libnccl on pretend GPUs. programs/real_nccl_job.py explains the actions.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

#include "agent/node/ports.h"
#include "base/json.h"
#include "base/text.h"
#include "recorder/traced.h"
#include "testbeds/pretend_gpu/bed.h"
#include "trace/analysis/diagnose.h"
#include "trace/live/live.h"

namespace paceline::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using trace::Diagnosis;

constexpr const char* kForEver = "600000";
/// The first replay after an ordinary call is where NCCL's reports go wrong.
constexpr const char* kReplay = "all_reduce sync capture all_reduce end_capture all_reduce replay sync ";

Words job(int ranks, const std::string& actions) {
  Words words = {plain_python(), source_dir() / "tests/recorder/programs/real_nccl_job.py",
                 std::to_string(ranks)};
  for (const std::string_view action : split(trim(actions), ' ')) words.emplace_back(action);
  return words;
}

/// "2.30 unbatched" leaves out that release's own way with broadcasts, and so reports graphs as 2.28 does.
Environment on(const std::string& release) {
  Environment environment = pretend_gpu_environment(release.substr(0, 4));
  if (release.ends_with("unbatched")) environment["NCCL_ALLGATHERV_ENABLE"] = "0";
  return environment;
}

Diagnosis diagnosis_of(const Traced& traced) { return trace::diagnose_path(traced.folder / "trace"); }

/// Diagnoses the running job once each of its ranks has done `mark`, and nothing has moved for a second.
Diagnosis diagnose_stuck(const std::string& release, int ranks, const std::string& actions) {
  const TempDir marks;
  Environment environment = on(release);
  environment["MARKS"] = marks.path();
  const RunningTrace running(job(ranks, actions), {}, environment);
  EXPECT_TRUE(eventually([&] { return std::ssize(trace::files_in(marks.path())) == ranks; }, 120));
  EXPECT_TRUE(eventually([&] {
    const std::uint64_t count = trace::probe_progress(running.path()).count;
    usleep(2'500'000);
    return trace::probe_progress(running.path()).count == count;
  }));
  return trace::diagnose_path(running.path(), trace::kSecond);
}

void expect_named(const Diagnosis& diagnosis, FindingKind kind, const std::vector<int>& ranks) {
  EXPECT_THAT(diagnosis.findings,
              ElementsAre(AllOf(Field(&Finding::kind, kind), Field(&Finding::ranks, ranks))))
      << findings_text(diagnosis);
}

void expect_cannot_tell(const Diagnosis& diagnosis, FindingKind kind) {
  EXPECT_THAT(diagnosis.findings, IsEmpty()) << findings_text(diagnosis);
  EXPECT_THAT(to_json(to_value(diagnosis)["unmeasured"]), HasSubstr(std::string(name_of(kind))));
  EXPECT_THAT(findings_text(diagnosis), HasSubstr("This evidence cannot tell"));
}

std::string as_name(std::string text) {
  std::ranges::replace_if(text, [](char each) { return std::isalnum(each) == 0; }, '_');
  return text;
}

/// A job that hangs only under the tracer would do so in ncclCommDestroy.
void expect_same_end(const std::string& release, int ranks, const std::string& actions,
                     const Words& options = {}) {
  Words limited = job(ranks, actions);
  limited.insert(limited.begin(), {"timeout", "120"});
  const Ran untraced = run(limited, on(release));
  ASSERT_EQ(untraced.out, "done\n") << untraced.err;
  const Traced traced(limited, options, on(release));
  ASSERT_EQ(std::pair(traced.ran.status, traced.ran.out), std::pair(0, untraced.out))
      << actions << traced.ran.err;
  EXPECT_THAT(diagnosis_of(traced).findings, IsEmpty()) << actions;
}

class Healthy : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(RealNccl, Healthy, ::testing::Values("2.27", "2.30"),
                         [](const auto& each) { return as_name(each.param); });

TEST_P(Healthy, EveryCollectiveEndsAsUntraced) {
  const std::string newer = GetParam() == "2.27" ? "" : " gather:1 scatter:2 own_all_to_all";
  expect_same_end(GetParam(), 3,
                  "all_reduce all_gather reduce_scatter reduce:1 broadcast:2 ring" + newer + " all_reduce");
}

TEST_P(Healthy, UnevenAllToAllsEndAsUntraced) {
  expect_same_end(GetParam(), 4, "all_to_all+sync*5 broadcast all_reduce*2", {"--nccl-events", "all"});
}

TEST_P(Healthy, SplitsEndAsUntraced) {
  expect_same_end(GetParam(), 4,
                  "split:2 use:1 all_reduce all_to_all use:0 all_gather use:1 broadcast all_reduce");
}

TEST_P(Healthy, GraphsEndAsUntraced) {
  expect_same_end(
      GetParam(), 2,
      "all_reduce broadcast sync capture all_reduce broadcast end_capture replay*3 all_reduce replay");
  expect_same_end(GetParam(), 2, "all_reduce broadcast sync capture broadcast end_capture all_reduce");
}

TEST(RealNccl, GraphsThatAreReportedEndAsUntraced) {
  expect_same_end("2.30 unbatched", 2,
                  "capture all_reduce broadcast all_to_all end_capture replay*3 all_reduce replay");
}

TEST_P(Healthy, BroadcastsFromSeveralRootsEndAsUntraced) {
  expect_same_end(GetParam(), 2, "all_reduce begin_group broadcast:0 broadcast:1 end_group all_reduce*3");
}

/// Whether the GPU's own times last through what came before the fault.
struct Setting {
  std::string release;
  std::string name;
  std::string before;
  bool has_gpu_times;
};

std::vector<Setting> settings() {
  std::vector<Setting> all;
  for (const std::string release : {"2.27", "2.30"}) {
    all.push_back({release, "at first", "", release == "2.30"});
    all.push_back({release, "after an all-to-all", "all_to_all sync ", false});
    all.push_back({release, "after a replay", kReplay, false});
  }
  all.push_back({"2.30 unbatched", "after a replay", kReplay, false});
  return all;
}

class Fault : public ::testing::TestWithParam<Setting> {
 protected:
  static Diagnosis stuck(const std::string& actions) {
    return diagnose_stuck(GetParam().release, 3, GetParam().before + "all_reduce+sync*5 " + actions);
  }
};
INSTANTIATE_TEST_SUITE_P(RealNccl, Fault, ::testing::ValuesIn(settings()), [](const auto& each) {
  return as_name(each.param.release + " " + each.param.name);
});

TEST_P(Fault, ASleepingHostIsNamed) {
  expect_named(stuck(std::string("1@mark+sleep:") + kForEver + " all_reduce mark sync"), FindingKind::kHang,
               {1});
}

TEST_P(Fault, AStuckGpuIsNamedOrCannotBeTold) {
  const Diagnosis diagnosis = stuck(std::string("1@compute:") + kForEver + " all_reduce mark sync");
  if (!GetParam().has_gpu_times) return expect_cannot_tell(diagnosis, FindingKind::kHang);
  expect_named(diagnosis, FindingKind::kHang, {1});
  EXPECT_THAT(findings_text(diagnosis),
              AllOf(HasSubstr("has queued ncclAllReduce #5"), Not(HasSubstr("in no operation"))));
  EXPECT_EQ(diagnosis.findings.at(0).details["gpu_stuck"], Value(std::vector<int>{1}));
}

TEST_P(Fault, AWrongCollectiveIsNamed) {
  expect_named(stuck("1@all_gather 0,2@all_reduce mark sync"), FindingKind::kMismatch, {1});
}

TEST_P(Fault, AStragglerIsNamedOrCannotBeTold) {
  const Traced traced(job(3, GetParam().before + "compute:10+slow:1:60+all_reduce+sync*30"), {},
                      on(GetParam().release));
  if (!GetParam().has_gpu_times) return expect_cannot_tell(diagnosis_of(traced), FindingKind::kStraggler);
  expect_named(diagnosis_of(traced), FindingKind::kStraggler, {1});
}

TEST(RealNccl, AStragglerInAGroupWithoutGpuTimesIsNotBlamedOnItsPartner) {
  const std::string steps = "use:1+compute:10+slow:1:60+all_reduce+sync+use:0+all_reduce+sync*30";
  expect_named(diagnosis_of(Traced(job(4, "split:2 " + steps), {}, on("2.30"))), FindingKind::kStraggler,
               {1});
  expect_cannot_tell(diagnosis_of(Traced(job(4, "split:2 use:1 all_to_all sync " + steps), {}, on("2.30"))),
                     FindingKind::kStraggler);
}

TEST(RealNccl, ARankThatSleepsBetweenReplaysIsNamedWhereGraphsAreReported) {
  const std::string fault = std::string("1@mark+sleep:") + kForEver + " replay mark sync";
  const std::string graph_alone = "all_reduce sync capture all_reduce end_capture replay+sync*3 ";
  expect_named(diagnose_stuck("2.30 unbatched", 3, graph_alone + fault), FindingKind::kHang, {1});
  expect_cannot_tell(diagnose_stuck("2.30 unbatched", 3, kReplay + fault), FindingKind::kHang);
  for (const std::string release : {"2.27", "2.30"})
    expect_cannot_tell(diagnose_stuck(release, 3, graph_alone + fault), FindingKind::kHang);
}

TEST(RealNccl, AStuckGpuInOneGroupIsNotBlamedOnItsPartner) {
  const std::string steps = "split:2 use:1+all_to_all+sync+use:0+all_reduce+sync*3 use:1 ";
  for (const std::string release : {"2.27", "2.30"}) {
    const Diagnosis diagnosis = diagnose_stuck(
        release, 4, steps + "1@compute:" + kForEver + " all_to_all 0,1@mark sync use:0 all_reduce mark sync");
    expect_named(diagnosis, FindingKind::kHang, {});
    EXPECT_THAT(diagnosis.findings.at(0).evidence, HasSubstr("cannot tell which of ranks 0, 1")) << release;
    EXPECT_EQ(diagnosis.findings.at(0).details["suspects"], Value(std::vector<int>{0, 1})) << release;
  }
}

TEST(RealNccl, TheOnlyHostThatWaitsForItsGpuIsNotBlamed) {
  const Diagnosis diagnosis = diagnose_stuck(
      "2.27", 3,
      std::string("all_reduce sync 0@sleep:500 0@all_reduce+sync*20 1,2@all_reduce*20 2@compute:") +
          kForEver + " all_reduce 0@mark+sync all_reduce*5 mark sync");
  expect_named(diagnosis, FindingKind::kHang, {});
}

TEST(RealNccl, AHostThatWaitsForItsGpuJustOnceIsNotBlamed) {
  const std::string stuck = std::string("compute:") + kForEver;
  expect_named(
      diagnose_stuck("2.27", 3,
                     "all_reduce+sync*5 1@" + stuck + " all_reduce 0@mark+sync all_reduce*3 mark sync"),
      FindingKind::kHang, {});
  const std::string pipeline = "0@send:1+receive:1+sync*5 1@receive:0+sync+send:0+sync*5 0@" + stuck;
  expect_named(diagnose_stuck("2.27", 2, pipeline + " 0@send:1+receive:1 1@receive:0 mark sync"),
               FindingKind::kHang, {});
}

TEST(RealNccl, MessagesOfUnequalSizeAreAMismatch) {
  const Traced pair(job(2, "ring 0@send:1:1024 1@receive:0:2048"), {}, on("2.27"));
  expect_named(diagnosis_of(pair), FindingKind::kMismatch, {});
  const Traced one_of_three(job(3, "1@send:0:8+send:2:8 0,2@receive:1:16"), {}, on("2.27"));
  expect_named(diagnosis_of(one_of_three), FindingKind::kMismatch, {1});
}

TEST(RealNccl, HangTimeoutSparesAGroupThatReplaysUnseenWhileAnotherRankWaits) {
  for (const std::string release : {"2.27", "2.30"}) {
    const TempDir marks;
    Environment environment = on(release);
    environment["MARKS"] = marks.path();
    const RunningTrace running(
        job(3,
            "all_reduce sync split:2 use:1 0,1@all_reduce+sync+capture+all_reduce+end_capture "
            "0,1@mark+replay+sync+sleep:100*3000 use:0 all_reduce mark sync"),
        {}, environment);
    ASSERT_TRUE(eventually([&] { return trace::files_in(marks.path()).size() == 3; }, 120));
    usleep(500'000);
    const trace::LiveProgress before = trace::probe_progress(running.path());
    usleep(100'000);
    EXPECT_TRUE(before.waiting);
    EXPECT_NE(trace::probe_progress(running.path()).count, before.count) << release;
  }
}

/// What the probe behind `hang_timeout` says once rank 0 has come to wait for rank 1, after `actions`.
bool is_connecting_after(const std::string& actions, Environment environment) {
  const TempDir marks;
  environment["MARKS"] = marks.path();
  const RunningTrace running(job(2, actions), {}, environment);
  EXPECT_TRUE(eventually([&] { return trace::files_in(marks.path()).size() == 2; }, 120));
  trace::LiveProgress progress;
  EXPECT_TRUE(eventually([&] {
    const std::uint64_t count = trace::probe_progress(running.path()).count;
    usleep(1'000'000);
    progress = trace::probe_progress(running.path());
    return progress.waiting && progress.count == count;
  }));
  return progress.connecting;
}

TEST_P(Healthy, ARankIsConnectingInAFirstMessageOrASplitButNotInALaterMessage) {
  const std::string stays_away = std::string("sync mark 1@sleep:") + kForEver;
  Environment environment = on(GetParam());
  EXPECT_TRUE(is_connecting_after(stays_away + " ring", environment));
  EXPECT_TRUE(is_connecting_after(stays_away + " split:2", environment));
  EXPECT_FALSE(is_connecting_after("ring " + stays_away + " ring sync", environment));
  environment["NCCL_COMM_BLOCKING"] = "0";
  EXPECT_TRUE(is_connecting_after(stays_away + " ring", environment));
}

TEST_P(Healthy, MessagesThatHaveAllMetAreNoWait) {
  const TempDir marks;
  Environment environment = on(GetParam());
  environment["MARKS"] = marks.path();
  const RunningTrace running(
      job(4, std::string("all_to_all ring 0@send:3 3@receive:0 split:2 use:1 all_to_all sync mark sleep:") +
                 kForEver),
      {}, environment);
  ASSERT_TRUE(eventually([&] { return trace::files_in(marks.path()).size() == 4; }, 120));
  EXPECT_TRUE(eventually([&] { return !trace::probe_progress(running.path()).waiting; }));
}

TEST(RealNccl, HangTimeoutStopsAnAllToAllThatOneRankStaysAwayFrom) {
  for (const std::string release : {"2.27", "2.30"}) {
    const TempDir folder;
    Words words = job(3, std::string("all_to_all+sync*3 1@sleep:") + kForEver + " all_to_all sync");
    words.insert(words.begin(), {"run", "--hang-timeout", "6s", "--timeout", "120s", "--out", "out", "--",
                                 "env", "-u", "RANK"});
    const agent::ReservedPort port = agent::reserve_port();
    Environment environment = on(release);
    environment["NCCL_RAS_ENABLE"] = "1";
    environment["NCCL_RAS_ADDR"] = "127.0.0.1:" + std::to_string(port.number);
    const Ran ran = run_paceline(words, environment, folder.path());
    EXPECT_THAT(ran.out, HasSubstr("collective-timeout: hang by rank 1")) << release;
    EXPECT_THAT(ran.out, HasSubstr("(real_nccl_job.py:")) << release;
    const Value look = read_json(folder / "out/trials/baseline/1/trace/stacks.node-0.json");
    EXPECT_EQ(look["ras_reports"].items().size(), 2U) << to_json(look["notes"]);
  }
}

TEST(RealNccl, AHostThatRunsAheadOfItsStuckGpuIsStillTheCulprit) {
  const std::string actions =
      std::string("all_reduce+sync*5 1@compute:") + kForEver + " 1@all_reduce*3 all_reduce mark sync";
  expect_named(diagnose_stuck("2.30", 3, actions), FindingKind::kHang, {1});
}

TEST(RealNccl, TheRootOfAGatherIsNotBlamedForTheEndOfItsOwnTimes) {
  const std::string actions =
      std::string("all_reduce gather:0 sync 1@compute:") + kForEver + " all_reduce mark sync";
  expect_cannot_tell(diagnose_stuck("2.30", 3, actions), FindingKind::kHang);
}

TEST(RealNccl, AGpuStuckInABroadcastCannotBeToldButAnEarlierBroadcastHidesNothing) {
  const std::string stuck = std::string("all_reduce broadcast sync 1@compute:") + kForEver;
  expect_cannot_tell(diagnose_stuck("2.30", 3, stuck + " broadcast mark sync"), FindingKind::kHang);
  expect_named(diagnose_stuck("2.30", 3, stuck + " all_reduce mark sync"), FindingKind::kHang, {1});
}

TEST(RealNccl, ARankThatNeverComesToConnectIsNamed) {
  const std::string actions = std::string("mark 1@sleep:") + kForEver + " all_to_all";
  expect_named(diagnose_stuck("2.27", 3, actions), FindingKind::kHang, {1});
}

TEST(RealNccl, GpuTimesEndWhereTheyWouldGoWrong) {
  for (const std::string before : {"all_to_all sync ", kReplay}) {
    const Traced traced(job(2, "all_gather+sync*4 " + before + "all_gather+sync*20"), {},
                        on("2.30 unbatched"));
    EXPECT_EQ(sums_of(traced.table, 0).at("ncclAllGather").calls, 24U);
    EXPECT_EQ(sums_of(traced.table, 0, true).at("ncclAllGather").calls, 4U) << before;
    EXPECT_THAT(traced.ran.err, HasSubstr("after which NCCL reports them wrongly"));
  }
}

TEST(RealNccl, CallsAndKernelsAgreeInCountsBytesAndName) {
  const Traced traced(job(2, "all_reduce*3 all_gather reduce_scatter reduce ring"), {}, on("2.30"));
  const Sums expected = {{"ncclAllReduce", {3, 12288, 12288}},
                         {"ncclAllGather", {1, 4096, 8192}},
                         {"ncclReduceScatter", {1, 8192, 4096}},
                         {"ncclReduce", {1, 4096, 0}},
                         {"ncclSend", {1, 4096, 0}},
                         {"ncclRecv", {1, 0, 4096}}};
  EXPECT_EQ(sums_of(traced.table, 1), expected);
  EXPECT_EQ(sums_of(traced.table, 1, true), expected);
  EXPECT_THAT(traced.table.communicators,
              Each(Field(&trace::Communicator::name, traced.table.communicators.at(0).name)));
  EXPECT_THAT(diagnosis_of(traced).unmeasured,
              Not(Contains(Field(&trace::Unmeasured::kind, FindingKind::kHang))));
}

TEST(RealNccl, ReplaysOfAGraphAloneAreEachTimed) {
  const Traced traced(job(2, "capture all_reduce end_capture replay+sync*5"), {}, on("2.30 unbatched"));
  EXPECT_THAT(operations_named(traced.table, 0, "ncclAllReduce"),
              ElementsAre(::testing::Truly([](const trace::Operation& call) { return call.captured; })));
  EXPECT_EQ(sums_of(traced.table, 0, true).at("ncclAllReduce").calls, 5U);
}

TEST(RealNccl, ConnectingIsNeitherEnqueueTimeNorAPauseToLearnFrom) {
  const std::string actions =
      std::string("1@sleep:6000 all_reduce+sync*5 1@mark+sleep:") + kForEver + " all_reduce mark sync";
  const TempDir marks;
  Environment environment = on("2.27");
  environment["MARKS"] = marks.path();
  RunningTrace running(job(2, actions), {}, environment);
  ASSERT_TRUE(eventually([&] { return trace::files_in(marks.path()).size() == 2; }, 120));
  usleep(5'500'000);
  kill(-running.pid(), SIGTERM);
  running.wait();
  const Diagnosis diagnosis = trace::diagnose_path(running.path());
  expect_named(diagnosis, FindingKind::kHang, {1});
  EXPECT_LT(diagnosis.summary.at(0).seconds.value(), 4);
}

TEST(RealNccl, TheReleaseThatTakesNoPathFindsThePlugin) {
  Environment environment = on("2.27");
  environment["NCCL_DEBUG"] = "INFO";
  EXPECT_THAT(Traced(job(2, "all_reduce"), {}, environment).ran.out, HasSubstr("loaded Paceline"));
}

}  // namespace
}  // namespace paceline::testing
