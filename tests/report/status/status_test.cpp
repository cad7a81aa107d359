#include <gmock/gmock.h>

#include <csignal>
#include <fstream>

#include "base/json.h"
#include "base/text.h"
#include "recorder/layout.h"
#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {
namespace {

using ::testing::HasSubstr;

/// A run goes on in the background, in out/.
class Status : public ::testing::Test {
 protected:
  void start(const std::string& experiment, const Environment& variables = {}) {
    const Descriptor log = open_to_write(dir / "said");
    running =
        spawn({.arguments = {paceline_program(), "run", dir.write("e.yaml", experiment), "--out", "out"},
               .environment = variables,
               .directory = dir.path(),
               .output = log.get(),
               .errors = log.get(),
               .dies_with_parent = true});
  }
  void stop(int number) {
    kill(running, number);
    wait_for(std::exchange(running, 0));
  }
  void TearDown() override {
    if (running != 0) stop(SIGTERM);
  }

  std::string text() const { return run_paceline({"status", "out"}, {}, dir.path()).out; }
  Value json() const {
    const Ran ran = run_paceline({"status", "--json", "out"}, {}, dir.path());
    return ran.status == 0 ? parse_json(ran.out, "status") : Value();
  }

  TempDir dir;
  pid_t running = 0;
};

TEST_F(Status, TellsALiveRunFromADeadOneAndAFinishedOne) {
  start(R"(
trials: 3
command: |
  [ $PACELINE_TRIAL = 1 ] && exit 1
  line='iteration %d/ 9000 | elapsed time per iteration (ms): 250.0 | lm loss: 2.5E+00 |\n'
  printf " $line" $(seq 5000)
  printf ' iteration 5001/ 9000 | elapsed time per iteration (ms): 2'
  touch printed
  until [ -e go ]; do sleep 0.05; done
)");
  ASSERT_TRUE(eventually([&] { return fs::exists(dir / "printed") && json()["running"][0]["step"] == 5000; }))
      << text();
  const Value live = json();
  EXPECT_EQ(live["state"], "running");
  EXPECT_EQ(live["failed"], 1);
  EXPECT_EQ(live["left"], 2);
  EXPECT_EQ(live["running"][0]["number"], 2);
  EXPECT_EQ(live["running"][0]["step_time_ms"].number(), 250);
  EXPECT_TRUE(live["running"][0]["waiting"].is_null());
  EXPECT_THAT(text(), HasSubstr("step 5000, 250 ms a step"));
  EXPECT_THAT(text(), HasSubstr("not traced"));

  stop(SIGKILL);
  std::ofstream(dir / "out/journal.jsonl", std::ios::app) << R"({"event":"end)";
  const std::string journal = read_file(dir / "out/journal.jsonl");
  EXPECT_EQ(json()["state"], "stopped");
  EXPECT_THAT(text(), HasSubstr("paceline resume out"));
  EXPECT_EQ(read_file(dir / "out/journal.jsonl"), journal);

  dir.write("go", "");
  run_paceline({"resume", "out"}, {}, dir.path());
  EXPECT_EQ(json()["state"], "finished");
  EXPECT_EQ(json()["done"], 3);
  EXPECT_TRUE(json()["running"].items().empty());
}

TEST_F(Status, SaysWhoWaitsForWhom) {
  start("trace: true\nranks: 3\nlauncher: mpirun\ncommand: [" +
            (build_dir() / "test-bin/faulty_job").string() + ", sleep, '1', world]\n",
        open_mpi_environment());
  ASSERT_TRUE(eventually([&] { return contains_any(text(), {"Ranks 0, 2 wait in MPI_Allreduce #21"}); }, 180))
      << text();
  const Value trial = json()["running"][0];
  EXPECT_EQ(trial["moving"], false);
  EXPECT_EQ(integers_of(trial["waiting"][0]["ranks"]), (std::vector{0, 2}));
  EXPECT_THAT(text(), HasSubstr("Rank 1 is in no operation"));

  // A copy with another machine's boot id is what a slow file server shows.
  fs::copy(dir / "out", dir / "late", fs::copy_options::recursive);
  for (const fs::path& file : folder_entries(dir / "late/trials/baseline/1/trace")) {
    if (file.extension() != recorder::kFileExtension) continue;
    std::fstream(file, std::ios::in | std::ios::out).seekp(offsetof(recorder::Header, boot_id)).put('x');
  }
  const Value late = parse_json(run_paceline({"status", "--json", dir / "late"}).out, "status")["running"][0];
  EXPECT_TRUE(late["moving"].is_null());
  EXPECT_TRUE(late["waiting"].is_null());
  EXPECT_THAT(to_json(late["notes"]), HasSubstr("ranks 0-2 is not up to date"));
}

TEST_F(Status, ShowsAHangThatWasReportedAndLeftRunning) {
  start("trace: true\nhang_warning: 1s\nranks: 2\nlauncher: mpirun\ncommand: [" +
            (build_dir() / "test-bin/faulty_job").string() + ", sleep, '1', world]\n",
        open_mpi_environment());
  ASSERT_TRUE(eventually([&] { return json()["running"][0]["stalled_seconds"].number() >= 1; }, 180))
      << text();
  EXPECT_THAT(text(), HasSubstr("The run has reported a hang"));
  EXPECT_THAT(text(), HasSubstr("hang by rank 1"));
}

TEST_F(Status, RefusesAFolderThatHoldsNoRun) {
  const Ran ran = run_paceline({"status", dir.path()});
  EXPECT_EQ(ran.status, 2);
  EXPECT_THAT(ran.err, HasSubstr("not a run's folder"));
}

}  // namespace
}  // namespace paceline::testing
