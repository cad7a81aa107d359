#include "agent/slurm/slurm_variables.h"

#include <gtest/gtest.h>

namespace paceline::agent {
namespace {

TEST(SlurmVariables, ARanksShareOfProcessorsIsTheSameInBothVariablesThatSrunCompares) {
  for (const std::string label : {"cpu=", "cpu:"}) {
    Environment variables = {{"SLURM_JOB_ID", "7"},
                             {"SLURM_NTASKS_PER_NODE", "1"},
                             {"SLURM_CPUS_PER_TASK", "8"},
                             {"SLURM_TRES_PER_TASK", label + "8"},
                             {"RANK", "1"},
                             {"LOCAL_RANK", "1"}};
    align_slurm_variables(variables, 0, 2, 1);
    EXPECT_EQ(variables["SLURM_CPUS_PER_TASK"], "4");
    EXPECT_EQ(variables["SLURM_TRES_PER_TASK"], label + "4");
  }
}

}  // namespace
}  // namespace paceline::agent
