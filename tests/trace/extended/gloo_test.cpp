#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {
namespace {

TEST(RealGlooJobs, GetTheirCulpritFromDumpsAndProfiles) {
  const TempDir folder;
  const Ran job = run({conda_prefix("pytorch") / "bin/python",
                       source_dir() / "tests/trace/extended/gloo_job.py", folder.path()},
                      {{"GLOO_SOCKET_IFNAME", "lo"}, {"OMP_NUM_THREADS", "1"}});
  ASSERT_EQ(job.status, 0) << job.err;

  const auto first_line = [&](const fs::path& traces) {
    const Ran ran = run_paceline({"diagnose", folder / traces});
    return ran.out.substr(0, ran.out.find('\n')) + ran.err;
  };
  for (const std::string form : {"pickle", "json"}) {
    // A dump may be taken before its last operation is marked as done, which leaves a hang unmeasured too.
    EXPECT_THAT(first_line("healthy/" + form),
                ::testing::MatchesRegex("No finding in 4 ranks. This .* a crash or a straggler."));
    EXPECT_EQ(first_line("skipped/" + form), "hang by rank 2");
    EXPECT_EQ(first_line("timed_out/" + form), "hang by rank 2");
    EXPECT_EQ(first_line("in_subgroup/" + form), "hang by rank 2");
    EXPECT_EQ(first_line("in_receive/" + form), "hang, rank unknown");
    EXPECT_EQ(first_line("other_collective/" + form), "mismatch by rank 2");
  }
  EXPECT_TRUE(first_line("slow").starts_with("straggler by rank 2")) << first_line("slow");
}

}  // namespace
}  // namespace paceline::testing
