#include "rendezvous/placement.h"

#include <gmock/gmock.h>

#include "support/expectations.h"

namespace paceline::rendezvous {
namespace {

using ::testing::HasSubstr;
using testing::refusal;

TEST(RendezvousPlacement, TheInnermostLauncherCounts) {
  Environment variables = {{"SLURM_PROCID", "3"},
                           {"SLURM_STEP_NUM_TASKS", "8"},
                           {"SLURM_LOCALID", "1"},
                           {"SLURM_STEP_NODELIST", "gpu[08-11,20]-ib,other"},
                           {"SLURM_JOB_ID", "123456789"},
                           {"PMI_RANK", "3"},
                           {"PMI_SIZE", "8"}};
  const Placement slurm = find_placement(variables);
  EXPECT_EQ(slurm.launcher, Launcher::kSlurm);
  EXPECT_EQ(slurm.local_rank, 1);
  EXPECT_EQ(slurm.store_host, "gpu08-ib");
  variables["SLURM_STEP_ID"] = "1";
  EXPECT_NE(find_placement(variables).store_port, slurm.store_port);

  variables.insert({{"OMPI_COMM_WORLD_RANK", "5"}, {"OMPI_COMM_WORLD_SIZE", "16"}});
  EXPECT_EQ(find_placement(variables).rank, 5);
  EXPECT_EQ(find_placement(variables).store_host, "");

  variables.insert({{"RANK", "20"}, {"WORLD_SIZE", "32"}, {"MASTER_ADDR", "head"}, {"MASTER_PORT", "1234"}});
  const Placement torch = find_placement(variables);
  EXPECT_EQ(torch.ranks, 32);
  EXPECT_EQ(torch.store_port, 1234);
  for (const char* name : {"TORCHELASTIC_RESTART_COUNT", "PACELINE_TRIAL_SEED"}) {
    Environment changed = variables;
    changed[name] = "1";
    EXPECT_NE(find_placement(changed).key_prefix, torch.key_prefix) << name;
  }
}

TEST(RendezvousPlacement, RefusesWhatCannotWork) {
  const auto refusal_of = [](const Environment& variables) {
    return refusal([&] { find_placement(variables); });
  };
  EXPECT_THAT(refusal_of({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "4"}}),
              HasSubstr("srun -n 4 paceline race"));
  EXPECT_THAT(refusal_of({{"RANK", "4"}, {"WORLD_SIZE", "4"}}), HasSubstr("RANK is \"4\""));
  EXPECT_THAT(refusal_of({{"RANK", "0"}, {"WORLD_SIZE", "four"}}), HasSubstr("WORLD_SIZE is \"four\""));
  EXPECT_THAT(refusal_of({{"RANK", "0"}, {"WORLD_SIZE", "4"}}), HasSubstr("set MASTER_ADDR"));
}

}  // namespace
}  // namespace paceline::rendezvous
