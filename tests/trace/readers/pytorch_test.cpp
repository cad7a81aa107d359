#include <gtest/gtest.h>

#include "base/json.h"
#include "support/places.h"
#include "support/programs.h"
#include "trace/support/timelines.h"

namespace paceline::testing {
namespace {

TEST(RealPyTorch, GlooCollectivesAreMatchedWithinTheirGroupsAndTheSlowRankIsNamed) {
  const TempDir folder;
  const Ran job =
      run({conda_prefix("pytorch") / "bin/torchrun", "--standalone", "--local-addr=127.0.0.1",
           "--nproc_per_node=3", source_dir() / "tests/trace/readers/profiled_job.py", folder.path()},
          {{"GLOO_SOCKET_IFNAME", "lo"}, {"OMP_NUM_THREADS", "1"}});
  ASSERT_EQ(job.status, 0) << job.err;

  const Value findings = parse_json(run_paceline({"diagnose", "--json", folder.path()}).out, "")["findings"];
  ASSERT_EQ(findings.items().size(), 1) << to_json(findings);
  EXPECT_EQ(findings[0]["kind"], "straggler");
  EXPECT_EQ(to_json(findings[0]["ranks"]), "[2]");

  ASSERT_EQ(run_paceline({"export", folder.path(), "-o", folder / "out.pftrace"}).status, 0);
  std::map<std::uint64_t, std::string> shapes_by_flow;
  for (const Slice& slice : decode_perfetto(folder / "out.pftrace").slices) {
    for (const std::uint64_t flow : slice.flows) shapes_by_flow[flow] += slice.arguments.at("Input Dims");
  }
  std::map<std::string, int> flows;
  for (const auto& [flow, shapes] : shapes_by_flow) ++flows[shapes];
  const std::map<std::string, int> expected{
      {"[[1000]][[1000]][[1000]]", 30}, {"[[10]][[10]][[10]]", 30}, {"[[33]][[33]]", 30}};
  EXPECT_EQ(flows, expected);
}

}  // namespace
}  // namespace paceline::testing
