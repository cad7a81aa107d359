#include <gmock/gmock.h>

#include "base/json.h"
#include "driver/runs.h"
#include "inspect/look.h"
#include "samples.h"

namespace paceline::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

/// kept/ is as `attach --out` leaves it for four ranks, of which rank 2 sleeps while the others wait.
class KeptLooks : public Runs {
 protected:
  void SetUp() override {
    const std::string script = "/home/alice/project/train.py";
    const std::string library =
        "/home/alice/torch/env/lib/python3.12/site-packages/torch/distributed/distributed_c10d.py";
    inspect::NodeLook look{
        .host = "node1", .addresses = {"10.1.2.3"}, .seconds = 90, .world_size = 4, .covers_job = true};
    using Frames = std::vector<inspect::Frame>;
    const auto waits = look.stacks.stack_id(Frames{{"all_reduce", library, 2900}, {"main", script, 46}});
    const auto sleeps =
        look.stacks.stack_id(Frames{{kMarkup + "\n```\x1b", script, 20}, {"main", script, 44}});
    for (int rank = 0; rank < 4; ++rank) {
      const inspect::ThreadLook thread{
          .id = 100 + rank, .states = "S", .python = {{{rank == 2 ? sleeps : waits, 20}}, 2}};
      look.processes.push_back({.pid = thread.id, .inner_pid = thread.id, .rank = rank, .threads = {thread}});
    }
    make_directories(dir_ / "kept");
    dir_.write("kept/stacks.node-0.json", to_json(to_value(look)));
  }

  Value finding_in(const fs::path& folder) const {
    return parse_json(paceline({"diagnose", "--json", folder}).out, "diagnosis")["findings"][0];
  }
};

TEST_F(KeptLooks, BothReportsShowTheCulpritsStackAndTheMergedOnes) {
  ASSERT_EQ(paceline({"report", "kept"}).out, "kept/report.html\n");
  const Value page = report::html::read_page(dir_ / "kept/report.html").value();
  const Value culprit = blocks_in(page, "Evidence", "proof").at(0)["stacks"][0];
  EXPECT_EQ(culprit["title"], "Rank 2");
  EXPECT_THAT(culprit["lines"][0].text(), HasSubstr(kMarkup));
  EXPECT_EQ(culprit["lines"][1], "main (/home/alice/project/train.py:44)");
  EXPECT_EQ(blocks_in(page, "Stacks", "stack").at(1)["title"], "Ranks 0, 1, 3 (3 ranks)");
  EXPECT_THAT(text_of("kept/report.html"), Not(HasSubstr("<img")));

  const std::string markdown = text_of("kept/report.md");
  EXPECT_THAT(markdown, HasSubstr("train.py:46"));
  EXPECT_THAT(markdown, Not(HasSubstr("\x1b")));
  // Only a fence as long as the one that opened a block can close it.
  std::string_view fence;
  for (const std::string_view line : split(markdown, '\n')) {
    if (fence.empty() && line.starts_with("```")) {
      fence = line;
    } else if (line.starts_with(fence) && line.find_first_not_of('`') == line.npos) {
      fence = {};
    }
    EXPECT_TRUE(!fence.empty() || !contains_any(line, {"<img"})) << line;
  }
}

TEST_F(KeptLooks, AScrubbedBundleGivesTheSameDiagnosis) {
  ASSERT_EQ(paceline({"report", "kept"}).status, 0);
  ASSERT_EQ(paceline({"bundle", "kept", "-o", "b.tar.gz", "--scrub-paths", "--scrub-addresses"}).status, 0);
  make_directories(dir_ / "sent");
  ASSERT_EQ(run({"tar", "-xzf", "b.tar.gz", "-C", "sent", "--strip-components=1"}, {}, dir_.path()).status,
            0);
  EXPECT_EQ(run({"grep", "-rlE", R"(alice|10\.1\.2\.3)", "sent"}, {}, dir_.path()).out, "");
  EXPECT_EQ(integers_of(finding_in("sent")["ranks"]), std::vector{2});
  EXPECT_EQ(finding_in("sent")["evidence"], finding_in("kept")["evidence"]);
}

}  // namespace
}  // namespace paceline::testing
