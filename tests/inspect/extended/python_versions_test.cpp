#include <gmock/gmock.h>
#include <linux/capability.h>

#include "base/lists.h"
#include "base/text.h"
#include "inspect/support/python_checks.h"
#include "inspect/support/target.h"
#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {
namespace {

using namespace inspect;
using namespace ::testing;

class PythonVersion : public TestWithParam<std::string> {
 protected:
  fs::path prefix_ = conda_prefix("python-" + GetParam());
  std::string python_ = prefix_ / "bin/python";
};

TEST_P(PythonVersion, HasTheFramesThatPySpyGives) {
  Target target({python_, inspected_source("stacks.py"), "threads"});
  ASSERT_EQ(target.read_line(), "ready");
  expect_python_threads(target.pid());
  const NodeLook look = look_natively({target.pid()}, 1);
  std::map<std::string, std::vector<std::string>> ours;
  for (const ThreadLook& thread : look.processes.at(0).threads) {
    ours[std::to_string(thread.id) + (thread.gil_samples > 0 ? " with the GIL" : "")] =
        mapped(usual_frames(look, thread.python), [](const Frame& frame) {
          return frame.function + " " + frame.file + ":" + std::to_string(frame.line);
        });
  }
  const Ran dump =
      run({conda_prefix("py-spy") / "bin/py-spy", "dump", "--json", "--pid", std::to_string(target.pid())});
  ASSERT_EQ(dump.status, 0) << dump.err;
  const Ran flat = run({plain_python(), "-c", R"(
import json, sys
for thread in json.loads(sys.argv[1]):
    print("%d%s" % (thread["os_thread_id"], " with the GIL" * thread["owns_gil"]),
          *("%(name)s %(filename)s:%(line)d" % frame for frame in thread["frames"]), sep="\t"))",
                        dump.out},
                       {{"PYTHONUTF8", "1"}});
  std::map<std::string, std::vector<std::string>> theirs;
  for (const std::string_view line : split(trim(flat.out), '\n')) {
    const std::vector<std::string_view> words = split(line, '\t');
    theirs[std::string(words[0])].assign(words.begin() + 1, words.end());
  }
  ASSERT_EQ(names_in(ours), names_in(theirs));
  for (auto& [thread, frames] : theirs) {
    // On 3.13, py-spy also lists a frame of the interpreter's own, which no traceback shows.
    std::erase(frames, "__init__ __init__:0");
    EXPECT_THAT(ours[thread], ElementsAreArray(frames));
  }
}

TEST_P(PythonVersion, IsReadInAForkedChild) { expect_forked_child(python_); }

TEST_P(PythonVersion, TellsALoopFromAFrameThatStays) { expect_loops_to_show(python_); }

TEST_P(PythonVersion, GivesNoTornStack) { expect_no_torn_stack(python_, 700); }

TEST_P(PythonVersion, IsReadInASubinterpreter) {
  Target target({python_, inspected_source("stacks.py"), "subinterpreter"});
  ASSERT_EQ(target.read_line(), "ready");
  await_rest(target.pid());
  const NodeLook look = look_natively({target.pid()}, 1);
  EXPECT_THAT(usual_places(look, look.processes.at(0).threads.at(0).python),
              ElementsAre("<module>:2", "<module>:" + std::to_string(line_of("stacks.py", "enters"))));
}

TEST_P(PythonVersion, IsReadInAProgramWhoseLibpythonWasReplaced) {
  const TempDir dir;
  const std::string name = "libpython" + GetParam() + ".so.1.0";
  fs::copy_file(prefix_ / "lib" / name, dir / name);
  Target target(
      {inspected_program("waits-plain"), "embed", dir / name, inspected_source("stacks.py"), "threads"},
      {{"PYTHONHOME", prefix_}});
  ASSERT_EQ(target.read_line(), "ready");
  fs::remove(dir / name);
  fs::copy_file(inspected_program("waits-plain"), dir / name);
  // Without these, the deleted file cannot be opened, and its symbols must come from memory.
  constexpr int kCheckpointRestore = 40;
  without_capabilities({CAP_SYS_ADMIN, kCheckpointRestore}, [&] { expect_python_threads(target.pid()); });
}

INSTANTIATE_TEST_SUITE_P(Known, PythonVersion, Values("3.9", "3.10", "3.11", "3.12", "3.13", "3.14"));

TEST(UnknownPython, GetsNativeStacksAndANote) {
  Target target({conda_prefix("python-3.8") / "bin/python", inspected_source("stacks.py"), "threads"});
  ASSERT_EQ(target.read_line(), "ready");
  await_rest(target.pid());
  const NodeLook look = look_natively({target.pid()}, 1);
  EXPECT_THAT(look.notes, ElementsAre(HasSubstr("older than 3.9")));
  for (const ThreadLook& thread : look.processes.at(0).threads) {
    EXPECT_THAT(thread.python.seen, IsEmpty());
    EXPECT_THAT(usual_places(look, thread.native), Contains(StartsWith("_PyEval_EvalFrameDefault:")));
  }
}

}  // namespace
}  // namespace paceline::testing
