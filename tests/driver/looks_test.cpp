// The agents' looks at real MPI and Python jobs, and what a run makes of them.

#include <gmock/gmock.h>

#include "base/json.h"
#include "driver/runs.h"
#include "support/source_lines.h"

namespace paceline::testing {
namespace {

class RunsWithLooks : public Runs {
 protected:
  /// Runs faulty_job.c on three ranks, with the fault in rank 1.
  Ran run_mpi(const std::string& fault, const std::string& keys, const std::string& steps = "30") const {
    const Value command =
        Value::List{(build_dir() / "test-bin/faulty_job").string(), fault, "1", "world", steps};
    return run_file("launcher: mpirun\nranks: 3\ncommand: " + to_json(command) + "\n" + keys,
                    open_mpi_environment());
  }

  static std::string place_of(std::string_view code) {
    return first_place(source_dir() / "tests/trace/program/faulty_job.c", code);
  }

  std::string blame() const {
    std::string text;
    const Value findings = first_case()["findings"];
    for (const Value& finding : findings.items()) text += finding["kind"].text() + to_json(finding["ranks"]);
    return text;
  }

  void expect_everywhere(const Ran& ran, const std::string& place) const {
    EXPECT_TRUE(has_text(ran.out, place));
    EXPECT_TRUE(has_text(to_json(first_case()["findings"]), place));
    EXPECT_TRUE(has_text(text_of("out/report.md"), place));
    for (const char* path : {"out", "out/trials/baseline/1"})
      EXPECT_TRUE(has_text(paceline({"diagnose", "--json", path}).out, place)) << path;
  }

  bool has_look() const { return fs::exists(dir_ / "out/trials/baseline/1/trace/stacks.node-0.json"); }
};

TEST_F(RunsWithLooks, AHangComesWithItsLineAndCallsItsHooks) {
  const Ran ran =
      run_mpi("sleep", "trace: true\nhang_timeout: 3s\nhooks: {hang: cat > hang, failure: cat > failure}");
  ASSERT_EQ(blame(), "hang[1]") << ran.out;
  expect_everywhere(ran, place_of("sleep(600)"));
  for (const char* file : {"hang", "failure"})
    EXPECT_TRUE(has_text(read_json(dir_ / file)["finding"]["evidence"].text(), place_of("sleep(600)")));
}

TEST_F(RunsWithLooks, AMismatchThatHangsComesWithItsLine) {
  const Ran ran = run_mpi("operation", "trace: true\nhang_timeout: 3s");
  ASSERT_EQ(blame(), "mismatch[1]") << ran.out;
  expect_everywhere(ran, place_of("MPI_Barrier"));
}

TEST_F(RunsWithLooks, AnUntracedTrialThatTimesOutComesWithItsLineWhichRetainKeepsWithTheLogs) {
  const Ran ran = run_mpi("sleep", "timeout: 14s\nretain: {failed: log}");
  ASSERT_EQ(blame(), "hang[1]") << ran.out;
  expect_everywhere(ran, place_of("sleep(600)"));
  EXPECT_EQ(first_case()["causes"][0]["cause"].text(), "time-limit");
}

TEST_F(RunsWithLooks, AHealthyTrialThatRunsOutOfTimeIsNoHang) {
  const Ran ran = run_mpi("none", "timeout: 10s", "100000000");
  EXPECT_TRUE(has_look());
  EXPECT_EQ(blame(), "") << ran.out;
}

TEST_F(RunsWithLooks, TheLookBeforeALimitThatNeverStrikesIsDropped) {
  EXPECT_EQ(run_file("command: sleep 5\ntimeout: 9s").status, 0);
  EXPECT_FALSE(fs::exists(dir_ / "out/trials/baseline/1/trace"));
}

TEST_F(RunsWithLooks, ALimitThatIsTheExpectedEndGetsNoLook) {
  EXPECT_EQ(run_file("command: sleep 100\ntimeout: 2s\npass: {tolerate: [time-limit]}").status, 0);
  EXPECT_FALSE(has_look());
}

TEST_F(RunsWithLooks, SecretsInAStackAreMasked) {
  const std::string secret = "k3y\"of-the-9th";
  dir_.write(secret + "/job.py", "import time\ntime.sleep(100)\n");
  run_file("command: 'exec " + plain_python() + " \"$KEY\"/job.py'\nenv: {KEY: {secret: KEY}}\ntimeout: 6s",
           {{"KEY", secret}});
  EXPECT_TRUE(has_text(text_of("out/trials/baseline/1/trace/stacks.node-0.json"), "***/job.py"));
  EXPECT_EQ(run({"grep", "-r", "of-the-9th", dir_ / "out"}).out, "");
}

TEST_F(RunsWithLooks, AStragglerComesWithThePlaceOfItsExtraTime) {
  const Ran ran = run_mpi("slow", "trace: true", "250");
  ASSERT_EQ(blame(), "straggler[1]") << ran.out;
  expect_everywhere(ran, place_of("usleep(kSlowMicroseconds)"));
}

TEST_F(RunsWithLooks, NoProfileIsTakenWhenItIsSwitchedOffOrAToolWrapsTheRanks) {
  for (const char* keys : {"trace: {profile: false}", "trace: true\ntools: [{name: wrap, cmd: [env]}]"}) {
    fs::remove_all(dir_ / "out");
    const Ran ran = run_mpi("slow", keys, "50");
    EXPECT_EQ(ran.status, 0) << ran.err;
    EXPECT_FALSE(fs::exists(dir_ / "out/trials/baseline/1/trace/profile.node-0.json")) << keys;
  }
}

TEST_F(RunsWithLooks, AWarningLeavesTheJobRunningAndATrialThatRecoversHasPassed) {
  const Ran ran = run_mpi(
      "held", "trace: true\nhang_warning: 2s\ntimeout: 200s\nhooks: {hang: 'cat >> calls; touch release'}");
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  const std::string place = place_of("\"release\"");
  EXPECT_TRUE(has_text(ran.err, "left running: hang by rank 1"));
  EXPECT_TRUE(has_text(ran.err, place));
  EXPECT_EQ(read_json(dir_ / "calls")["status"].text(), "running");
  EXPECT_TRUE(has_text(text_of("out/trials/baseline/1/hang.json"), place));
  EXPECT_TRUE(has_text(to_json(result()["notes"]), "stood still once, and went on"));
  EXPECT_FALSE(has_text(blame(), "hang"));
  EXPECT_FALSE(has_look());
}

TEST_F(RunsWithLooks, AStallThatIsReportedAndThenStoppedCallsTheHangHookOnce) {
  const Ran ran = run_mpi("sleep",
                          "trace: true\nhang_warning: 2s\nhang_timeout: 4s\n"
                          "hooks: {hang: echo hang >> calls, failure: echo failure >> calls}");
  EXPECT_EQ(blame(), "hang[1]") << ran.out;
  EXPECT_TRUE(has_text(ran.err, "left running"));
  EXPECT_EQ(text_of("calls"), "hang\nfailure\n");
}

}  // namespace
}  // namespace paceline::testing
