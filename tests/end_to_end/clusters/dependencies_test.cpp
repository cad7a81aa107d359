#include <gmock/gmock.h>

#include "testbeds/bed.h"

namespace paceline::testing {
namespace {

class Dependencies : public ::testing::TestWithParam<std::string> {};

TEST_P(Dependencies, HoldAmongCasesWithTargetsOfTheirOwn) {
  const auto bed = Bed::of(GetParam());
  const bool on_slurm = GetParam() == "Slurm";
  const std::string own = on_slurm ? "{slurm: {nodelist: node3}}" : "{kubernetes: {shared_memory: 77Mi}}";
  const std::string probe = on_slurm ? "hostname" : "df -m /dev/shm";
  ClusterRun run(*bed, R"(
timeout: 2m
cases:
  - {name: first, target: local, image: null, command: 'echo here$SLURM_JOB_ID$KUBERNETES_PORT > $MARKS/first'}
  - {name: noise, command: 'touch $MARKS/noise; sleep 120', depends: {start_after_end: first, stop_after_end: work}}
  - name: work
    command: cat $MARKS/first && until [ -e $MARKS/noise ]; do sleep 0.1; done
    depends: {start_after_start: noise}
  - {name: placed, depends: {start_after_end: [noise, work]}, command: )" +
                           probe + ", target: " + own + "}");
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_EQ(read_file(run.folder() / "trials/work/1/rank-0.out"), "here\n");
  EXPECT_EQ(run.counts(1), "1/0/0");
  EXPECT_THAT(read_file(run.folder() / "trials/placed/1/rank-0.out"),
              ::testing::HasSubstr(on_slurm ? "node3" : " 77 "));
  EXPECT_TRUE(eventually([&] { return bed->leftovers().empty(); })) << bed->leftovers();
}

INSTANTIATE_TEST_SUITE_P(Clusters, Dependencies, ::testing::Values("Slurm", "Kubernetes"),
                         [](const auto& bed) { return bed.param; });

}  // namespace
}  // namespace paceline::testing
