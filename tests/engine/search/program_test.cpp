#include <sys/wait.h>

#include <algorithm>

#include "base/json.h"
#include "driver/runs.h"

namespace paceline::testing {
namespace {

constexpr const char* kSearch = R"yaml(
command: |
  [ $RANK = 0 ] && echo $PACELINE_CASE >> started
  [ -e hold -a $RANK = 0 ] && [ $(wc -l < started) = 6 ] && { touch held; sleep 120; }
  [ {mbs} -ge 16 ] && { echo 'torch.OutOfMemoryError: CUDA out of memory.' >&2; exit 1; }
  echo "performance: $(( {mbs} * 10 + ${#MODE} + 100 * NNODES )) speed"
sweep: {mbs: [1, 2, 4, 8, 16], MODE: [a, "b $(c) long enough"], nodes: [1, 2]}
where: nodes == 1 or mbs == 1
goal: {maximize: speed}
seed: 1
)yaml";

class Searches : public Runs {};

TEST_F(Searches, TheBestPointIsWrittenAsAnExperimentThatRuns) {
  const Ran ran = run_file(kSearch);
  EXPECT_EQ(ran.status, 0) << ran.err;
  EXPECT_EQ(result()["best"], "mbs=1,MODE=b $(c) long enough,nodes=2") << ran.out;
  EXPECT_EQ(result()["search"]["points"], 12);
  EXPECT_TRUE(has_text(ran.out, "out-of-memory"));
  ASSERT_EQ(paceline({"run", "out/best.yaml", "--out", "best"}).status, 0);
  EXPECT_EQ(text_of("best/trials/best/1/rank-1.out"), "performance: 228 speed\n");
  EXPECT_TRUE(has_text(paceline({"run", "e.yaml", "--dry-run"}).out, "grid search among 12 points"));
}

TEST_F(Searches, AKilledSearchResumesWithNoPointRunTwice) {
  dir_.write("hold", "");
  const pid_t pid = start_file(std::string(kSearch) + "search: {method: adaptive, budget: 11}");
  ASSERT_TRUE(eventually([&] { return fs::exists(dir_ / "held"); }));
  kill(pid, SIGKILL);
  waitpid(pid, nullptr, 0);
  EXPECT_EQ(paceline({"resume", "out"}).status, 0);
  EXPECT_EQ(result()["trials"], 11);
  EXPECT_EQ(result()["cases"].items().size(), 8U);
  EXPECT_EQ(std::ranges::count(text_of("started"), '\n'), 12);
}

class Dependencies : public Runs {};

TEST_F(Dependencies, AllThreeKindsHoldAndACaseWaitsForEachOfItsOwn) {
  const Ran ran = run_file(R"yaml(
timeout: 60s
cases:
  - {name: last, command: echo last >> log, depends: {start_after_end: [server, noise]}}
  - {name: noise, command: touch noisy; exec sleep 120, trials: 3, depends: {stop_after_end: server}}
  - {name: server, command: 'until [ -e asked -a -e noisy ]; do sleep 0.02; done; echo server >> log', trials: 2}
  - {name: client, command: echo client >> log; touch asked, depends: {start_after_start: server}}
)yaml");
  EXPECT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_EQ(text_of("log"), "client\nserver\nserver\nlast\n");
  EXPECT_EQ(result()["cases"][1]["passed"], 1);
  EXPECT_TRUE(result()["cases"][1]["verdict"].is_null());
  EXPECT_EQ(paceline({"resume", "out"}).status, 0);
  EXPECT_EQ(result()["trials"], 5);
}

TEST_F(Dependencies, AFailureStopsTheRestOnlyWhenAsked) {
  const std::string cases = R"yaml(
target: {local: {parallel: 2}}
cases:
  - {name: beside, command: 'until [ -e after ]; do sleep 0.02; done'}
  - {name: bad, command: exit 1}
  - {name: after, command: touch after, depends: {start_after_end: bad}}
)yaml";
  const Ran stopped = run_file(cases + "stop_on_failure: true");
  EXPECT_EQ(stopped.status, 1);
  EXPECT_TRUE(has_text(stopped.out, "bad failed. beside could not run to the end. after never started."));
  fs::remove_all(dir_ / "out");
  EXPECT_EQ(run_file(cases).status, 1);
  EXPECT_EQ(first_case()["passed"], 1);
}

}  // namespace
}  // namespace paceline::testing
