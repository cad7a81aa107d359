// A trace that is cut under the program, and the signals that `paceline trace` passes on.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

#include "base/text.h"
#include "recorder/traced.h"

namespace paceline::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

Ran trace_in(const TempDir& folder, const Words& options, const Words& command) {
  Words words = {"trace", "--out", "trace"};
  words.insert(words.end(), options.begin(), options.end());
  words.emplace_back("--");
  words.insert(words.end(), command.begin(), command.end());
  return run_paceline(words, open_mpi_environment(), folder.path());
}

class CutTrace : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Ways, CutTrace,
                         ::testing::Values("plain", "idle", "blocked", "blocked-first", "ignored",
                                           "ignored-first", "handled", "handled-late", "in-handler",
                                           "in-rare-handler", "threads", "sent", "forked", "own-fault",
                                           "own-fault-handled"));

TEST_P(CutTrace, ChangesNothingForTheProgram) {
  for (const auto& [kept, options] : std::vector<std::pair<std::string, Words>>{
           {"0", {}}, {"0", {"--full", "--sample-hz", "1000"}}, {"5000", {"--full"}}, {"70000", {}}}) {
    SCOPED_TRACE("cut to " + kept + " with " + join(options, " "));
    const TempDir folder;
    const Words command = {"sh",       "-c", "ulimit -c 0; exec \"$@\"", "sh", traced_program("emptied"),
                           GetParam(), kept};
    const Ran plain = run(command);
    const Ran traced = trace_in(folder, options, command);
    EXPECT_EQ(traced.status, plain.status) << traced.err;
    EXPECT_EQ(traced.out, plain.out);
    EXPECT_THAT(traced.err, HasSubstr("cut"));
    EXPECT_LE(run_paceline({"diagnose", folder / "trace"}).status, 2);
  }
}

TEST(EmptiedTrace, DoesNotGrowAgain) {
  const TempDir folder;
  EXPECT_EQ(trace_in(folder, {"--full", "--no-telemetry"}, {traced_program("emptied"), "plain"}).status, 0);
  EXPECT_EQ(fs::directory_iterator(folder / "trace")->file_size(), 0U);
}

TEST(EmptiedTrace, IsNoFatalErrorToPythonsFaulthandler) {
  const TempDir folder;
  const Ran ran = trace_in(folder, {},
                           {"python3", source_dir() / "tests/recorder/programs/cut_under_python.py",
                            traced_program("libnccl.so.2")});
  EXPECT_EQ(ran.status, 0) << ran.err;
  EXPECT_EQ(ran.out, "done\n");
  EXPECT_THAT(ran.err, Not(HasSubstr("Fatal Python error")));
}

TEST(EmptiedTrace, NeitherKillsOpenMpiNorGetsItsRanksBlamed) {
  const TempDir folder;
  const Ran ran = trace_in(folder, {}, {"mpirun.openmpi", "-n", "3", traced_program("cut_under_mpi"), "0"});
  EXPECT_EQ(ran.status, 0) << ran.err;
  EXPECT_EQ(ran.out, "done\n");
  const Ran diagnosed = run_paceline({"diagnose", folder / "trace"});
  EXPECT_EQ(diagnosed.status, 0) << diagnosed.out;
  EXPECT_THAT(diagnosed.out + diagnosed.err, HasSubstr("cut short"));
}

TEST(EmptiedTrace, DoesNotGetAWorkingJobStoppedAsHung) {
  const TempDir folder;
  const Ran ran = run_paceline({"run", "--out", "out", "--hang-timeout", "3s", "--", "mpirun.openmpi", "-n",
                                "3", traced_program("cut_under_mpi"), "5"},
                               open_mpi_environment(), folder.path());
  EXPECT_EQ(ran.status, 0) << ran.out << ran.err;
}

TEST(TraceCommand, PassesOnEverySignalThatIsSentToIt) {
  for (const int number : {SIGALRM, SIGXCPU, SIGXFSZ, SIGVTALRM, SIGPROF, SIGPIPE, SIGPWR, SIGIO, SIGSYS,
                           SIGABRT, SIGSEGV, SIGWINCH, SIGURG, SIGUSR1, SIGRTMIN, SIGRTMAX}) {
    const TempDir folder;
    RunningTrace running({"bash", "-c",
                          "trap 'exit 42' $1; : > \"$2\"; for _ in {1..3000}; do sleep 0.01; done", "bash",
                          std::to_string(number), folder / "ready"});
    ASSERT_TRUE(eventually([&] { return fs::exists(folder / "ready"); }));
    kill(running.pid(), number);
    ASSERT_EQ(running.wait().shell_code(), 42) << "signal " << number;
  }
}

TEST(TraceCommand, PassesOnAnAlarmThatWasSetBeforeItStarted) {
  const TempDir folder;
  const Ran ran =
      run({"python3", "-c", "import os, signal, sys; signal.alarm(3); os.execv(sys.argv[1], sys.argv[1:])",
           paceline_program(), "trace", "--no-telemetry", "--", "bash", "-c",
           "trap 'exit 42' ALRM; for _ in {1..300}; do sleep 0.1; done"},
          {}, folder.path());
  EXPECT_EQ(ran.status, 42);
}

TEST(TraceCommand, DoesNotSendTheProgramsOwnSignalBack) {
  const TempDir folder;
  EXPECT_EQ(trace_in(folder, {}, {"sh", "-c", "kill -USR1 $PPID; sleep 0.3"}).status, 0);
}

}  // namespace
}  // namespace paceline::testing
