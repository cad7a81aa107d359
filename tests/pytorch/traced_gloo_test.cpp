#include <gtest/gtest.h>

#include "base/json.h"
#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {
namespace {

/// The status and the findings of one traced trial, and the findings of `diagnose` on it afterwards.
std::string verdict_on(const std::string& fault, const std::string& hang_timeout = "60s") {
  const TempDir folder;
  const Ran ran = run_paceline(
      {"run", "--hang-timeout", hang_timeout, "--out", "out", "--", conda_prefix("pytorch") / "bin/python",
       source_dir() / "tests/pytorch/faulty_job.py", fault},
      {{"GLOO_SOCKET_IFNAME", "lo"}, {"OMP_NUM_THREADS", "1"}}, folder.path());
  const Value result = read_json(folder / "out/result.json");
  const Value diagnosis =
      parse_json(run_paceline({"diagnose", "--json", folder / "out"}).out, "the diagnosis");
  EXPECT_EQ(diagnosis["ranks"].integer(), 3);
  std::string text = "exit " + std::to_string(ran.status);
  for (const Value* findings : {&result["cases"].items().front()["findings"], &diagnosis["findings"]}) {
    for (const Value& each : findings->items())
      text += ", " + each["kind"].text() + " " + to_json(each["ranks"]);
  }
  return text;
}

TEST(TracedGloo, AWaitThatEndsIsNoFinding) { EXPECT_EQ(verdict_on("late"), "exit 0"); }

TEST(TracedGloo, NamesTheRankThatHangs) {
  EXPECT_EQ(verdict_on("freezes", "1s"), "exit 1, hang [1], hang [1]");
  EXPECT_EQ(verdict_on("times-out"), "exit 1, hang [1], hang [1]");
}

TEST(TracedGloo, NamesTheRankThatDies) {
  EXPECT_EQ(verdict_on("segfaults"), "exit 1, crash [1], crash [1]");
  EXPECT_EQ(verdict_on("raises"), "exit 1, crash [1], crash [1]");
}

}  // namespace
}  // namespace paceline::testing
