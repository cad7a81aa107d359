#include "base/text.h"
#include "support/expectations.h"
#include "testbeds/bed.h"

namespace paceline::testing {
namespace {

class BisectOnACluster : public ::testing::TestWithParam<std::string> {};

TEST_P(BisectOnACluster, EachNodeRunsTheCommitsOwnBuild) {
  const auto bed = Bed::of(GetParam());
  const fs::path shared = bed->dir() / "shared";
  const Ran made = run({"bash", "-ec", R"(
git init -q repo; cd repo
for n in 1 2 3 4; do
  echo $n > number; git add number; git -c user.name=A -c user.email=a@example.com commit -qm $n
done
git rev-parse HEAD~1)"},
                       {{"GIT_CONFIG_GLOBAL", "/dev/null"}}, shared);
  ASSERT_EQ(made.status, 0) << made.err;
  // Only the second node fails, so the answer shows that the commit has reached it.
  write_file_atomically(
      shared / "job.yaml",
      bed->target_lines("") + "nodes: 2\ncommand: test $NODE_RANK = 0 -o $(cat built) -lt 3\n");
  const Ran ran = run_paceline({"bisect", "../job.yaml", "--git", "HEAD~3..HEAD", "--build",
                                "cp number built", "--scratch", shared / "scratch", "--out", shared / "out"},
                               bed->variables(), shared / "repo");
  ASSERT_EQ(ran.status, 1) << ran.out << ran.err;
  EXPECT_EQ(read_json(shared / "out/result.json")["first_bad"].text(), trim(made.out)) << ran.out;
  EXPECT_FALSE(fs::exists(shared / "repo/built"));
}

INSTANTIATE_TEST_SUITE_P(Targets, BisectOnACluster, ::testing::Values("Slurm", "Ssh"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace paceline::testing
