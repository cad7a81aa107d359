#include "doors/aorta/smoke.h"

namespace paceline::testing {
namespace {

class Torchrun : public Aorta {
 protected:
  /// The real smoke recipe where the corpus is present.
  std::string recipe() const {
    const fs::path real = corpus_dir() / "aorta/example-fsdp-smoke.yaml";
    return fs::exists(real)
               ? real
               : dir_.write("r.yaml", std::string(kRaceRecipe) +
                                          "  - {name: t, mitigations: [tf32_off], environment: local}\n");
  }

  /// The launcher's store listens on every interface, so this runs in a network of its own.
  Ran shell(const std::string& script) const {
    const std::string path = (conda_prefix("pytorch") / "bin").string() + ":" +
                             stub().parent_path().string() + ":/usr/bin:/usr/sbin:/bin";
    return run({"unshare", "--map-root-user", "--net", "--uts", "bash", "-c",
                "hostname localhost && ip link set lo up && " + script},
               {{"PATH", path}, {"RECIPE", recipe()}, {"OMP_NUM_THREADS", "1"}}, dir_.path());
  }
};

TEST_F(Torchrun, TheSmokeRecipeRunsAsTyped) {
  expect_passing_matrix(
      shell("torchrun --standalone --nproc_per_node=2 $(which aorta) triage run --recipe $RECIPE"), 3);
}

TEST_F(Torchrun, TheSmokeRecipeRunsOnTwoNodes) {
  const Ran ran = shell(
      "node() { torchrun --nnodes=2 --nproc_per_node=1 --rdzv-backend=c10d --rdzv-endpoint=localhost:29400 "
      "$(which aorta) triage run --recipe $RECIPE; }; node & node && wait $!");
  expect_passing_matrix(ran, 3);
  EXPECT_EQ(ran.out.find("Wrote matrix"), ran.out.rfind("Wrote matrix"));
}

TEST_F(Torchrun, RealPyTorchMeetsAfreshInEachTrialWhoeverStartsTheRanks) {
  dir_.write("train.py",
             "import torch, torch.distributed as d\nd.init_process_group('gloo')\nx = "
             "torch.ones(1)\nd.all_reduce(x)\n"
             "print('performance:', x.item(), 'ranks')\nd.destroy_process_group()\n");
  const Ran ran = shell(
      "paceline run --ranks 2 --out own -- python train.py && "
      "torchrun --standalone --nproc_per_node=2 --no-python -- paceline run --trials 2 --out out -- python "
      "train.py");
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_EQ(read_json(dir_ / "own/result.json")["cases"][0]["metrics"]["ranks"]["median"], 2);
  EXPECT_EQ(first_case()["passed"], 2);
  EXPECT_EQ(first_case()["metrics"]["ranks"]["median"], 2);
}

}  // namespace
}  // namespace paceline::testing
