#include <gmock/gmock.h>

#include <csignal>

#include "inspect/support/python_checks.h"
#include "inspect/support/target.h"
#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {
namespace {

using namespace inspect;
using namespace ::testing;

TEST(PythonStacks, ShowEachThreadAndWhoHoldsTheGil) {
  Target target({plain_python(), inspected_source("stacks.py"), "threads"});
  ASSERT_EQ(target.read_line(), "ready");
  expect_python_threads(target.pid());
}

TEST(PythonStacks, AreFoundInAForkedChild) { expect_forked_child(plain_python()); }

TEST(PythonStacks, TellALoopFromAFrameThatStays) { expect_loops_to_show(plain_python()); }

TEST(PythonStacks, AreNeverTorn) { expect_no_torn_stack(plain_python(), 2000); }

TEST(PythonStacks, AreReadOfARenamedAndDeletedProgramInOtherNamespaces) {
  const std::vector<std::string> unshare = {"unshare", "--user",       "--map-root-user", "--pid",
                                            "--fork",  "--kill-child", "--mount"};
  std::vector<std::string> command = unshare;
  command.emplace_back("true");
  if (run(command).status != 0) GTEST_SKIP() << "this user may not make namespaces";
  const TempDir dir;
  command.pop_back();
  command.insert(command.end(),
                 {"sh", "-c",
                  R"(mount -t tmpfs none "$1" && cp "$2" "$1/train" && exec 5<"$1/train" && rm "$1/train" &&
                     exec /proc/self/fd/5 "$3" threads)",
                  "sh", dir.path(), plain_python(), inspected_source("stacks.py")});
  const std::string home = run({plain_python(), "-c", "import sys; print(end=sys.base_prefix)"}).out;
  Target target(command, {{"PYTHONHOME", home}, {"LD_LIBRARY_PATH", home + "/lib"}});
  ASSERT_EQ(target.read_line(), "ready");
  const std::string outer = std::to_string(target.pid());
  const int pid = std::stoi(read_system_file("/proc/" + outer + "/task/" + outer + "/children"));
  expect_python_threads(pid);
  EXPECT_EQ(look_natively({pid}, 1).processes.at(0).inner_pid, 1);
}

TEST(PythonStacks, FollowAProcessIntoAnotherProgram) {
  Target target({"sh", "-c", R"(echo shell; head -c 1 >/dev/null; exec "$@")", "sh", plain_python(),
                 inspected_source("stacks.py"), "threads"});
  ASSERT_EQ(target.read_line(), "shell");
  await_rest(target.pid());
  Sampler sampler(Purpose::kProfile);
  sampler.sample({{target.pid()}});
  ASSERT_EQ(target.ask(), "ready");
  NodeLook look;
  ASSERT_TRUE(eventually([&] {
    sampler.sample({{target.pid()}});
    look = sampler.look();
    return sample_count(look.processes.at(0).threads.at(0).python) > 2;
  }));
  // A profile has the main thread alone, and native stacks only from the time without Python.
  ASSERT_EQ(look.processes[0].threads.size(), 1U);
  EXPECT_THAT(usual_places(look, look.processes[0].threads[0].python), Contains(StartsWith("hold_gil:")));
  EXPECT_EQ(sample_count(look.processes[0].threads[0].native), 1);
}

}  // namespace
}  // namespace paceline::testing
