#include "inspect/support/python_checks.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "base/lists.h"
#include "base/text.h"
#include "inspect/support/target.h"

namespace paceline::testing {

using namespace inspect;
using namespace ::testing;

namespace {

std::string script_place(const std::string& function, const std::string& comment) {
  return function + ":" + std::to_string(line_of("stacks.py", comment));
}

}  // namespace

void expect_python_threads(int pid) {
  await_rest(pid);
  const NodeLook look = look_natively({pid}, 2);
  EXPECT_THAT(look.notes, IsEmpty());
  const std::vector<ThreadLook>& threads = look.processes.at(0).threads;
  ASSERT_EQ(threads.size(), 6U);
  ASSERT_THAT(usual_places(look, threads[0].python),
              ElementsAre(script_place("hold_gil", "holds the GIL"), StartsWith("<module>:")));
  EXPECT_EQ(usual_frames(look, threads[0].python)[0].file, inspected_source("stacks.py"));
  EXPECT_THAT(usual_places(look, threads[0].native), Contains(StartsWith("_PyEval_EvalFrameDefault:")));
  std::vector<std::string> stacks;
  for (const ThreadLook& thread : threads) {
    EXPECT_EQ(thread.gil_samples, thread.id == pid ? sample_count(thread.python) : 0);
    stacks.push_back(join(usual_places(look, thread.python), " "));
  }
  EXPECT_THAT(stacks, IsSupersetOf({ContainsRegex("größe_数据_𠀀:[0-9]+ generate:[0-9]+ consume:"),
                                    ContainsRegex("fetch:[0-9]+ serve:[0-9]+ _run:"),
                                    ContainsRegex("__init__:[0-9]+ __init__:[0-9]+ build:"),
                                    ContainsRegex("(recurse:[0-9]+ ){201}run:"),
                                    ContainsRegex("<module>:5001 far_down:")}));
  EXPECT_THAT(look.stacks.frames(), Contains(Frame{"<module>", "далеко.py", 5001}));
}

void expect_forked_child(const std::string& python) {
  Target parent({python, "-W", "ignore", inspected_source("stacks.py"), "fork"});
  const int child = std::stoi(parent.read_line());
  await_rest(child);
  const NodeLook look = look_natively({child}, 1);
  const std::vector<ThreadLook>& threads = look.processes.at(0).threads;
  ASSERT_EQ(threads.size(), 2U);
  EXPECT_THAT(join(usual_places(look, threads[0].python), " "),
              StartsWith(script_place("hold_gil", "holds the GIL") + " fork:"));
  EXPECT_GT(threads[0].gil_samples, 0);
  EXPECT_THAT(usual_places(look, threads[1].python), Contains(StartsWith("consume:")));
}

void expect_loops_to_show(const std::string& python) {
  Target target({python, inspected_source("stacks.py"), "loops"});
  ASSERT_EQ(target.read_line(), "ready");
  const auto have_looped = [](const NodeLook& look) {
    return std::ranges::all_of(look.processes.at(0).threads, [](const ThreadLook& thread) {
      return thread.wakeups > 20 && sample_count(thread.python) > 10;
    });
  };
  // The first look lets the threads reach their loops.
  look_until({target.pid()}, have_looped);
  const NodeLook look = look_until({target.pid()}, have_looped);
  const auto still = mapped(look.processes[0].threads, [&](const ThreadLook& thread) {
    return join(still_functions(look, thread.python), " ");
  });
  EXPECT_THAT(still, UnorderedElementsAre("", "run _bootstrap_inner _bootstrap",
                                          "stay run _bootstrap_inner _bootstrap"));
  const auto advancing = [](const ThreadLook& thread) { return thread.python.advancing_frame; };
  EXPECT_THAT(mapped(look.processes[0].threads, advancing), UnorderedElementsAre(1, 4, 5));
}

void expect_no_torn_stack(const std::string& python, int samples) {
  Target target({python, inspected_source("stacks.py"), "race"});
  ASSERT_EQ(target.read_line(), "ready");
  const auto has_leaf = [](const NodeLook& look) {
    return std::ranges::any_of(look.stacks.frames(),
                               [](const Frame& frame) { return frame.function.ends_with("leaf"); });
  };
  look_until({target.pid()}, has_leaf, Purpose::kProfile);
  Sampler sampler(Purpose::kProfile);
  for (int count = 0; count < samples; ++count) sampler.sample({{target.pid()}});
  const NodeLook look = sampler.look();
  const SeenStacks& stacks = look.processes.at(0).threads.at(0).python;
  EXPECT_GT(sample_count(stacks), samples / 2);
  const std::string possible = "((left_leaf:[0-9]+ )?left:[0-9]+ " + script_place("race", "goes left") +
                               "|(right_leaf:[0-9]+ )?right:[0-9]+ " + script_place("race", "goes right") +
                               "|race:[0-9]+) <module>:[0-9]+";
  for (const SeenStack& each : stacks.seen)
    EXPECT_THAT(join(usual_places(look, {{each}}), " "), MatchesRegex(possible))
        << each.samples << " samples";
}

}  // namespace paceline::testing
