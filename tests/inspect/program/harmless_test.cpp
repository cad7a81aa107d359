#include <gmock/gmock.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <random>
#include <sstream>

#include "inspect/native/interrupt.h"
#include "inspect/support/target.h"
#include "inspect/thread_status.h"
#include "support/programs.h"

namespace paceline::testing {
namespace {

using namespace inspect;
using namespace ::testing;

class Harmless : public Test {
 protected:
  struct Counts {
    long signals = -1;
    long interruptions = -1;
    long spins = -1;
  };

  void SetUp() override {
    ASSERT_EQ(target_.read_line(), "ready");
    space_.refresh();
  }
  Counts counts() {
    Counts counts;
    std::istringstream(target_.ask()) >> counts.signals >> counts.interruptions >> counts.spins;
    return counts;
  }
  void send_signal() { sent_ += static_cast<long>(sigqueue(pid_, SIGRTMIN, {}) == 0); }
  ThreadStatus status() const { return read_thread_status(pid_, pid_).value_or(ThreadStatus{}); }
  /// Starts a process that does nothing but interrupt the spinning thread.
  int start_looker() {
    const int looker = fork();
    if (looker == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      setpgid(0, 0);
      for (;;) native::interrupt(pid_, pid_, space_);
    }
    while (!status().is_traced) usleep(50);
    return looker;
  }
  void expect_unharmed() {
    const long spins = counts().spins;
    EXPECT_TRUE(eventually([&] { return counts().spins > spins && counts().signals >= sent_; }));
    EXPECT_EQ(counts().signals, sent_);
    EXPECT_EQ(counts().interruptions, 0);
    EXPECT_FALSE(status().is_traced);
    EXPECT_EQ(target_.finish().code, 7);
  }

  Target target_{{inspected_program("fragile")}};
  int pid_ = target_.pid();
  ProcessMemory memory_{pid_};
  native::AddressSpace space_{pid_, memory_, std::make_shared<native::Binaries>()};
  long sent_ = 0;
};

TEST_F(Harmless, HeavySamplingLosesNoSignalAndEndsNoCall) {
  const auto is_enough = [&](const NodeLook& look) {
    for (int count = 0; count < 20; ++count) send_signal();
    return sample_count(look.processes.at(0).threads.at(0).native) >= 8;
  };
  look_until({pid_}, is_enough);
  expect_unharmed();
}

TEST_F(Harmless, AThreadThatHasJustBegunToWaitWaitsOn) {
  if (!native::kIsX86) GTEST_SKIP() << "a call can be started again only on x86-64";
  // The sampler would leave these threads alone while they wait. This provokes the rare case that it is too
  // late.
  const std::vector<int> ids = thread_ids(pid_);
  auto signals = std::async(std::launch::async, [&] {
    for (int count = 0; count < 3000; ++count, usleep(50)) send_signal();
  });
  for (int round = 0; round < 60; ++round) {
    for (const int id : ids) EXPECT_TRUE(native::interrupt(pid_, id, space_).snapshot);
  }
  signals.get();
  expect_unharmed();
}

TEST_F(Harmless, TheJobGoesOnWhenTheLookerIsKilled) {
  std::minstd_rand random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): tests are seeded.
  for (int round = 0; round < 40; ++round) {
    const int looker = start_looker();
    for (auto count = random() % 40; count > 0; --count) send_signal();
    kill(looker, SIGKILL);
    wait_for(looker);
  }
  expect_unharmed();
}

TEST_F(Harmless, ASuspendedLookerHoldsNoThread) {
  for (int round = 0; round < 20; ++round) {
    const int looker = start_looker();
    kill(looker, SIGTSTP);
    int how = 0;
    waitpid(looker, &how, WUNTRACED);
    EXPECT_TRUE(WIFSTOPPED(how));
    EXPECT_FALSE(status().is_traced);
    kill(looker, SIGKILL);
    wait_for(looker);
  }
  expect_unharmed();
}

TEST_F(Harmless, AProcessThatIsStoppedMeanwhileStaysStopped) {
  const int looker = start_looker();
  kill(pid_, SIGSTOP);
  int how = 0;
  waitpid(pid_, &how, WUNTRACED);
  kill(looker, SIGKILL);
  wait_for(looker);
  EXPECT_TRUE(native::interrupt(pid_, pid_, space_).snapshot);
  EXPECT_TRUE(eventually([&] { return status().state == 'T'; }));
  kill(pid_, SIGCONT);
  EXPECT_TRUE(eventually([&] { return status().is_running(); }));
}

TEST_F(Harmless, AnExitStatusIsLeftToTheParent) {
  kill(pid_, SIGTERM);
  for (int round = 0; round < 20; ++round) native::interrupt(pid_, pid_, space_);
  EXPECT_EQ(target_.finish().signal, SIGTERM);
}

TEST_F(Harmless, AThreadUnderADebuggerIsLeftToIt) {
  ASSERT_EQ(ptrace(PTRACE_SEIZE, pid_, nullptr, nullptr), 0);
  const NodeLook look = look_until({pid_}, [](const NodeLook& each) {
    return !each.notes.empty() && sample_count(each.processes.at(0).threads.back().native) > 0;
  });
  EXPECT_THAT(look.notes, ElementsAre(HasSubstr("a debugger or tracer")));
  EXPECT_THAT(look.processes[0].threads[0].native.seen, IsEmpty());
}

}  // namespace
}  // namespace paceline::testing
