#include "base/json.h"
#include "driver/runs.h"

namespace paceline::testing {
namespace {

class TracedRuns : public Runs {
 protected:
  Ran run_race(const std::string& fault) const {
    return run_file(
        "workload: race\nranks: 3\ntrace: true\nhang_timeout: 3s\ntimeout: 200s\n"
        "config: {transport: gloo, iterations: 4, simulate_compute: false, h2d_tensor_size: 1000" +
        fault + "}");
  }

  /// A real MPI job runs until it is stopped, beside a client that ends with `status` once the job is under
  /// way.
  Ran run_server(const std::string& fault, int status) const {
    const std::string server = to_json((build_dir() / "test-bin/faulty_job").string());
    return run_file(
        "trace: true\nbefore: [{name: server, background: true, traced: true, command: [mpirun, -n, '3', " +
            server + ", " + fault + ", '1', world, '1000000']}]\n" +
            "command: [sh, -c, 'until grep -qs way \"$PACELINE_TRIAL_DIR\"/server.*.out; do sleep 0.1; done; "
            "sleep 2; exit " +
            std::to_string(status) + "']\ntimeout: 200s",
        open_mpi_environment());
  }

  std::string blame() const {
    std::string text;
    const Value findings = first_case()["findings"];
    for (const Value& finding : findings.items()) text += finding["kind"].text() + to_json(finding["ranks"]);
    return text;
  }
};

TEST_F(TracedRuns, AHealthyTrialLeavesATraceAndNoFinding) {
  EXPECT_EQ(run_race("").status, 0);
  EXPECT_EQ(blame(), "");
  EXPECT_TRUE(has_text(paceline({"diagnose", "out"}).out, "3 ranks"));
}

TEST_F(TracedRuns, AHangIsStoppedBeforeTheTimeLimitAndItsRankNamed) {
  const Ran ran = run_race(", inject: {kind: hang, rank: 1, iteration: 2}");
  EXPECT_EQ(ran.status, 1);
  EXPECT_EQ(read_json(dir_ / "out/trials/baseline/1/node-0.json")["stopped"], "hang");
  EXPECT_EQ(blame(), "hang[1]");
  EXPECT_TRUE(has_text(ran.out, "hang by rank 1"));
}

TEST_F(TracedRuns, ACrashIsBlamedOnTheFirstToDie) {
  EXPECT_EQ(run_race(", inject: {kind: crash, rank: 2, iteration: 2}").status, 1);
  EXPECT_EQ(blame(), "crash[2]");
}

TEST_F(TracedRuns, AServersStragglerIsNamed) {
  EXPECT_EQ(run_server("slow", 0).status, 0);
  EXPECT_EQ(blame(), "straggler[1]");
}

TEST_F(TracedRuns, AServerThatIsStoppedAfterItsClientFailedIsNotBlamed) {
  const Ran ran = run_server("slow", 1);
  EXPECT_EQ(ran.status, 1);
  EXPECT_FALSE(has_text(blame(), "crash") || has_text(blame(), "hang")) << ran.out;
}

TEST_F(TracedRuns, ARankThatMakesNoCallsIsNoHang) {
  const Ran ran = paceline({"run", "--hang-timeout", "0.2s", "--", "sleep", "1"});
  EXPECT_EQ(ran.status, 0);
  EXPECT_TRUE(has_text(ran.out, "Nothing was recorded"));
}

}  // namespace
}  // namespace paceline::testing
