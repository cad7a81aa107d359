#include <gmock/gmock.h>
#include <linux/capability.h>
#include <unistd.h>

#include <csignal>

#include "base/text.h"
#include "inspect/support/target.h"
#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {
namespace {

using namespace inspect;
using namespace ::testing;

std::string c_place(const std::string& function, const std::string& comment, const char* source = "waits.c") {
  return function + ":" + std::to_string(line_of(source, comment));
}

/// The parameter says how the program was compiled.
class NativeStacks : public TestWithParam<std::string> {};

TEST_P(NativeStacks, ShowASleeperWithoutWakingIt) {
  Target target({inspected_program("waits-" + GetParam()), "pause"});
  ASSERT_EQ(target.read_line(), "ready");
  await_rest(target.pid());
  const NodeLook look = look_at({{target.pid(), 3}}, 0.3);
  EXPECT_THAT(look.notes, IsEmpty());
  EXPECT_GE(look.seconds, 0.3);
  ASSERT_EQ(look.processes.size(), 1U);
  EXPECT_EQ(look.processes[0].rank, 3);
  EXPECT_FALSE(look.processes[0].is_fleeting);
  const ThreadLook& thread = look.processes[0].threads.at(0);
  EXPECT_EQ(thread.states, "S");
  EXPECT_THAT(thread.system_call, AnyOf("pause", "ppoll"));
  EXPECT_EQ(thread.wakeups, 0);
  EXPECT_EQ(thread.cpu_seconds, 0);
  const std::vector<Frame> frames = usual_frames(look, thread.native);
  EXPECT_THAT(frames, Contains(Frame{"wait_in_libc", inspected_source("waits.c"),
                                     line_of("waits.c", "pauses"), "waits-" + GetParam()}));
  EXPECT_THAT(usual_places(look, thread.native), Contains(c_place("main", "calls the pause")));
  EXPECT_THAT(frames.at(0).library, StartsWith("libc"));
  EXPECT_EQ(frames.back().function, "_start");
  EXPECT_EQ(thread.native.still_frames, std::ssize(frames));
}

TEST_P(NativeStacks, PassFramesWhoseFramePointerNoCalleeSaved) {
  for (const std::string way : {"direct", "indirect", "tail", "alloca"}) {
    Target target({inspected_program("waits-" + GetParam()), way});
    ASSERT_EQ(target.read_line(), "ready");
    await_rest(target.pid());
    const NodeLook look = look_natively({target.pid()}, 1);
    EXPECT_THAT(join(usual_places(look, look.processes[0].threads[0].native), " "),
                ContainsRegex("^syscall:0 wait_in_kernel:[0-9]+ [a-z]+_frame:[0-9]+ (tail_caller:[0-9]+ )?" +
                              c_place("main", way) + " .* _start:0$"));
  }
}

TEST_P(NativeStacks, PassASignalHandler) {
  Target target({inspected_program("waits-" + GetParam()), "handler"});
  ASSERT_EQ(target.read_line(), "ready");
  await_rest(target.pid());
  const NodeLook look = look_natively({target.pid()}, 1);
  EXPECT_THAT(join(usual_places(look, look.processes[0].threads[0].native), " "),
              ContainsRegex("on_signal:.* " + c_place("main", "handler")));
}

TEST_P(NativeStacks, ShowASpinnerAndLeaveItStoppedWhenItIs) {
  Target target({inspected_program("waits-" + GetParam()), "spin"});
  ASSERT_EQ(target.read_line(), "ready");
  NodeLook look = look_natively({target.pid()}, 4);
  const ThreadLook running = look.processes[0].threads[0];
  EXPECT_EQ(running.states, "R");
  EXPECT_GT(running.cpu_seconds, 0);
  EXPECT_EQ(running.wakeups, 0);
  for (const SeenStack& each : running.native.seen)
    EXPECT_THAT(usual_places(look, {{each}}), Contains(c_place("main", "calls the spin")));
  EXPECT_THAT(still_functions(look, running.native), Contains("main"));

  kill(target.pid(), SIGSTOP);
  const std::string status = "/proc/" + std::to_string(target.pid()) + "/status";
  ASSERT_TRUE(
      eventually([&] { return labelled_value(read_system_file(status), "State:") == "T (stopped)"; }));
  look = look_natively({target.pid()}, 2);
  EXPECT_EQ(look.processes[0].threads[0].states, "T");
  EXPECT_THAT(usual_places(look, look.processes[0].threads[0].native),
              Contains(c_place("main", "calls the spin")));
  EXPECT_EQ(labelled_value(read_system_file(status), "State:"), "T (stopped)");
}

TEST_P(NativeStacks, TellALoopOfCollectivesFromOneThatHangs) {
  for (const bool hangs : {false, true}) {
    Target job(
        {"mpirun.openmpi", "-n", "2", inspected_program("steps-" + GetParam()), hangs ? "1000000" : "100"},
        open_mpi_environment());
    std::vector<int> pids(2);
    for (int count = 0; count < 2; ++count) {
      const std::string line = job.read_line();
      pids.at(std::stoul(line)) = std::stoi(line.substr(2));
    }
    look_natively(pids, 2);
    const NodeLook look = look_natively(pids, 6);
    const SeenStacks& sleeper = look.processes[0].threads[0].native;
    const SeenStacks& waiter = look.processes[1].threads[0].native;
    EXPECT_THAT(usual_places(look, sleeper), Contains(c_place("main", "sleeps", "steps.c")));
    EXPECT_THAT(usual_places(look, waiter),
                IsSupersetOf({std::string("MPI_Allreduce:0"), c_place("main", "reduces", "steps.c")}));
    EXPECT_THAT(still_functions(look, waiter), Contains("main").Times(hangs ? 1 : 0));
    EXPECT_THAT(still_functions(look, waiter), Contains("_start"));
    // A sleeper's counter may be in a register that no callee saves, but then its wake-ups show.
    if (hangs || GetParam() == "plain") {
      EXPECT_THAT(still_functions(look, sleeper), Contains("main").Times(hangs ? 1 : 0));
      EXPECT_EQ(sleeper.advancing_frame == 0, hangs);
    }
    EXPECT_EQ(look.processes[0].threads[0].wakeups == 0, hangs);
    for (const int pid : pids) kill(pid, SIGKILL);
  }
}

INSTANTIATE_TEST_SUITE_P(Compiled, NativeStacks, Values("plain", "optimised", "framed"));

TEST(Looking, ReturnsWithTheRestWhenAReadBlocks) {
  Target stuck({inspected_program("waits-plain"), "stuck"});
  if (stuck.read_line() != "ready") GTEST_SKIP() << "only root may make the kernel wait for a page";
  Target other({inspected_program("waits-plain"), "pause"});
  ASSERT_EQ(other.read_line(), "ready");
  await_rest(stuck.pid());
  await_rest(other.pid());
  const NodeLook look = look_at({{stuck.pid(), 0}, {other.pid(), 1}}, 0.2);
  EXPECT_THAT(look.notes, ElementsAre(HasSubstr("stuck in the kernel")));
  EXPECT_EQ(look.processes.at(0).threads.at(0).states, "S");
  EXPECT_THAT(usual_places(look, look.processes.at(1).threads.at(0).native),
              Contains(c_place("main", "calls the pause")));
}

TEST(Looking, MarksProcessesThatComeOrGo) {
  Target early({"head", "-c", "1"});
  Target late({"head", "-c", "1"});
  Target steady({"head", "-c", "1"});
  const std::vector<Subject> all = {{early.pid(), 0}, {steady.pid(), 1}, {late.pid(), 2}};
  Sampler sampler(Purpose::kMoment);
  sampler.sample({all[0], all[1]});
  early.finish();
  sampler.sample(all);
  EXPECT_THAT(sampler.look().processes,
              ElementsAre(Field(&ProcessLook::is_fleeting, true), Field(&ProcessLook::is_fleeting, false),
                          Field(&ProcessLook::is_fleeting, true)));
}

TEST(Looking, SaysWhyItMayNotAndStillGivesStates) {
  const auto expect_refusal = [](const std::string& way, const std::string& cause) {
    Target target({inspected_program("waits-plain"), way});
    ASSERT_EQ(target.read_line(), "ready");
    await_rest(target.pid());
    NodeLook look;
    without_capabilities({CAP_SYS_PTRACE}, [&] { look = look_at({{target.pid()}}, 0.05); });
    EXPECT_THAT(look.notes, ElementsAre(HasSubstr(cause)));
    EXPECT_EQ(look.processes.at(0).threads.at(0).states, "S");
    EXPECT_THAT(look.processes[0].threads[0].native.seen, IsEmpty());
  };
  expect_refusal("secret", "not dumpable");
  if (geteuid() != 0) GTEST_SKIP() << "only root can start another user's process";
  expect_refusal("nobody", "another user or group, and Paceline lacks the capability SYS_PTRACE");
}

}  // namespace
}  // namespace paceline::testing
