#include <gmock/gmock.h>

#include "inspect/made_python.h"
#include "inspect/python/stack_reader.h"
#include "inspect/rights.h"
#include "inspect/thread_tally.h"

namespace paceline::testing {
namespace {

using namespace inspect;
using namespace ::testing;

MadePython made_python(int minor) {
  CopiedMemory nothing;
  return MadePython(python::layout_of(minor, nothing, 0).value_or(python::Layout{}));
}

std::vector<Frame> frames_in(const MadePython& made) {
  CopiedMemory memory(MadePython::kRuntime, made.bytes);
  auto threads =
      python::read_threads(memory, {MadePython::kRuntime, made.layout}, {1, MadePython::kThreadId}, 1);
  if (!threads) return {};
  python::StackReader reader(made.layout, true);
  return reader.read_running(memory, (*threads)[MadePython::kThreadId]).value_or(StackSample{}).frames;
}

TEST(PythonMemory, GivesNoStackOnceItIsDamaged) {
  const std::vector<std::function<void(MadePython&)>> damages = {
      [](MadePython& made) { made.put(made.outer + made.layout.caller, made.inner); },
      [](MadePython& made) { made.put(made.state + made.layout.next_thread, made.state); },
      [](MadePython& made) { made.put(made.inner + made.layout.caller, Address{8}); },
      [](MadePython& made) { made.put(made.inner + made.layout.code, made.table); },
      [](MadePython& made) { made.put(made.table + python::kObjectSize, ~Address{0}); },
      [](MadePython& made) { made.put(made.code + made.layout.name, made.state); }};
  for (const int minor : {9, 10, 11, 12}) {
    EXPECT_THAT(frames_in(made_python(minor)),
                ElementsAre(Frame{"inner", "made.py", 12}, Frame{"outer", "made.py", 12}));
    for (const auto& damage : damages) {
      MadePython made = made_python(minor);
      damage(made);
      EXPECT_THAT(frames_in(made), IsEmpty()) << minor << ", damage " << &damage - damages.data();
    }
  }
}

TEST(PythonRuntime, OfAnUnknownKindGetsANoteAndNoLayout) {
  const auto note = [](std::uint32_t version, const std::string& mark = "") {
    CopiedMemory memory(8, {reinterpret_cast<const char*>(&version), sizeof(version)});
    const auto found = python::find_runtime(memory, [&](std::string_view name) {
      return !name.starts_with("_Py_") || name == mark ? std::optional<Address>(8) : std::nullopt;
    });
    EXPECT_EQ(found.runtime.has_value(), found.note.empty());
    return found.note;
  };
  EXPECT_EQ(note(0x030c01f0), "");
  EXPECT_THAT(note(0x030f00f0), HasSubstr("read of Python 3.15."));
  EXPECT_THAT(note(0x030c00b1), HasSubstr("beta of Python 3.12"));
  EXPECT_THAT(note(0x030c01f0, "_Py_NegativeRefcount"), HasSubstr("a debug build"));
  EXPECT_THAT(note(0x030d01f0, "_Py_MergeZeroLocalRefcount"), HasSubstr("a free-threaded build"));
}

TEST(Refusal, NamesTheSettingAndItsCure) {
  EXPECT_THAT(refusal_note({.ptrace_scope = 1}), AllOf(HasSubstr("kernel.yama.ptrace_scope is 1"),
                                                       HasSubstr("sysctl kernel.yama.ptrace_scope=0")));
  EXPECT_THAT(refusal_note({.ptrace_scope = 1, .is_root = true}),
              AllOf(HasSubstr("ptrace_scope is 1"), HasSubstr("--cap-add SYS_PTRACE")));
  EXPECT_THAT(refusal_note({.ptrace_scope = 2, .is_descendant = true}), HasSubstr("ptrace_scope is 2"));
  EXPECT_THAT(refusal_note({.ptrace_scope = 3, .has_ptrace_capability = true}), HasSubstr("reboot"));
  EXPECT_THAT(refusal_note({.ptrace_scope = 1, .is_same_user = false}), HasSubstr("as that user"));
  EXPECT_THAT(refusal_note({.ptrace_scope = 1, .is_dumpable = false, .is_descendant = true}),
              HasSubstr("not dumpable"));
  EXPECT_THAT(refusal_note({.ptrace_scope = 1, .has_ptrace_capability = true, .has_seccomp_filter = true}),
              HasSubstr("seccomp"));
}

TEST(FunctionName, HasNeitherParametersNorReturnType) {
  using native::plain_function_name;
  EXPECT_EQ(plain_function_name("take_gil.lto_priv.0"), "take_gil");
  EXPECT_EQ(plain_function_name("_ZN4c10d4Work4waitENSt6chrono8durationIlSt5ratioILl1ELl1000EEEE.cold"),
            "c10d::Work::wait");
  EXPECT_EQ(plain_function_name("_ZN12_GLOBAL__N_13runEPFviE"), "(anonymous namespace)::run");
  EXPECT_EQ(plain_function_name("_Z3sumIjET_S0_"), "sum<unsigned int>");
  EXPECT_EQ(plain_function_name("_ZZ4mainENKUlvE_clEv"), "main::{lambda()#1}::operator()");
}

TEST(StackTally, StaysBoundedAndLosesNoSample) {
  StackTable table;
  StackTally tally;
  for (int line = 0; line < 30'000; ++line)
    tally.add({{{Frame{"step", "train.py", line}}, {FrameState{1}}}}, table);
  EXPECT_EQ(table.stacks().size(), 20'001U);
  EXPECT_EQ(table.frames_of(tally.seen().seen.at(0).stack).at(0).function, "(other)");
  EXPECT_EQ(tally.seen().seen.at(0).samples, 10'000);
}

TEST(ThreadTally, LetsOnlyAThreadBeInterruptedThatWillNotLoseBytes) {
  const auto may_interrupt = [](const std::string& waits_in, std::int64_t milliseconds) {
    int call = 0;
    while (system_call_name(call) != waits_in) ++call;
    ThreadTally tally({});
    tally.add({.state = 'S', .blocked = BlockedAt{call}});
    tally.add({.state = 'R', .cpu_nanoseconds = milliseconds * 1'000'000});
    return tally.request(true).may_interrupt;
  };
  EXPECT_FALSE(may_interrupt("futex", 1));
  EXPECT_TRUE(may_interrupt("futex", 20));
  EXPECT_FALSE(may_interrupt("write", 20));
  EXPECT_TRUE(may_interrupt("write", 2000));
}

}  // namespace
}  // namespace paceline::testing
