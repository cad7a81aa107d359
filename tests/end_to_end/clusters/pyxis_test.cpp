#include <gtest/gtest.h>

#include "testbeds/bed.h"

namespace paceline::testing {
namespace {

// The stand-in makes no container, but Pyxis would give one just these variables, and then the image's.
TEST(SlurmPyxis, TheStepGetsItsSecretsAndAHomeButNotTheLoginShellsVariables) {
  const Bed bed("Slurm");
  const TempDir notes;
  ClusterRun run(
      bed,
      "image: a\ncontainer: {runtime: pyxis, workdir: /}\ncases: [{name: baseline, env: {T: {secret: "
      "MY_TOKEN}}}]\n"
      "command: 'echo ${NCCL_ALGO-unset} $HOME ${#T} $SLURM_NODEID $ENROOT_MAX_PROCESSORS'",
      "",
      {{"PATH", (source_dir() / "tests/stand_ins/programs").string() + ":" + bed.variables().at("PATH")},
       {"PYXIS_NOTES", notes / "options"},
       {"NCCL_ALGO", "Ring"},
       {"ENROOT_MAX_PROCESSORS", "7"},
       {"MY_TOKEN", "hunter2-hunter2"}});
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_EQ(read_file(run.trial() / "rank-0.out"), "unset /tmp 15 0 7\n");
}

}  // namespace
}  // namespace paceline::testing
