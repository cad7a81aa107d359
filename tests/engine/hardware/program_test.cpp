#include <cstdlib>

#include "agent/containers/payload.h"
#include "agent/node/ports.h"
#include "base/json.h"
#include "driver/runs.h"
#include "inspect/hardware/made_node.h"

namespace paceline::testing {
namespace {

/// Runs the real program on a made-up node with two GPUs and two ports, one of them without a cable.
class HardwareRuns : public Runs {
 protected:
  void SetUp() override {
    if (!MadeNode::can_be_mounted()) GTEST_SKIP() << "cannot make a mount namespace";
    node_.add_nvidia_gpu(0);
    node_.add_nvidia_gpu(1);
    node_.add_port("mlx5_0");
    node_.add_port("mlx5_1", "1: DOWN");
    node_.write("kmsg", "3,1,1,-;NVRM: Xid (PCI:0000:10:00): 79, GPU has fallen off the bus.\n");
    node_.write(answer("uncorrected"), "5");
  }

  static fs::path answer(const char* name) { return fs::path("nvml") / MadeNode::address_of(1) / name; }

  /// In the script, $gpu is the folder of NVML's answers on GPU 1, and `samples N` waits until it has had N.
  Ran run_script(const std::string& settings, const std::string& script, const Environment& variables = {}) {
    dir_.write("e.yaml",
               settings + "\ntimeout: 60s\ncommand: |\n  gpu=$NODE/nvml/" + MadeNode::address_of(1) + R"sh(
  samples() { until [ "$(cat $gpu/samples 2>&- | wc -l)" -ge $1 ]; do sleep 0.05; done; }
  kernel() { printf '3,2,2,-;%s\n SUBSYSTEM=pci\n' "$1" >> $NODE/kmsg; }
  )sh" + script + "\n");
    return node_.run_as_node({paceline_program(), "run", "e.yaml", "--out", "out"}, variables, dir_.path());
  }

  Value recorded() const { return read_json(dir_ / "out/trials/baseline/1/node-0.json")["hardware"]; }

  MadeNode node_;
};

TEST_F(HardwareRuns, OldErrorsAndAnUncabledPortAreNoNews) {
  const Ran ran = run_script("ranks: 1", "samples 4");
  EXPECT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_EQ(to_json(result()["notes"]), "[]");
  EXPECT_FALSE(has_text(text_of("out/journal.jsonl"), "\"hardware\""));
  EXPECT_EQ(recorded()["devices"].items().size(), 4);
  EXPECT_EQ(recorded()["devices"][1]["facts"]["power_limit"].text(), "700");
}

TEST_F(HardwareRuns, EveryViewPutsTheReasonBesideTheRankThatDied) {
  node_.write(answer("reasons"), "32");
  const Ran ran =
      run_script("ranks: 2", R"sh([ $RANK = 1 ] || exec sleep 60; samples 5; echo 7 > $gpu/uncorrected
  kernel 'NVRM: Xid (PCI:0000:11:00): 48, pid=1, name=nvidia-smi, An uncorrectable double bit error'; kill -9 $$)sh");
  EXPECT_EQ(ran.status, 1) << ran.err;
  for (const std::string& view :
       {ran.out, text_of("out/report.md"), text_of("out/report.html"), text_of("out/result.json")}) {
    EXPECT_TRUE(has_text(view, host_name() + ": GPU 1 throttled for "));
    EXPECT_TRUE(has_text(view, "GPU 1 (0000:11:00) logged Xid 48, an uncorrectable ECC error [reboot]"));
    EXPECT_TRUE(has_text(view, "count of uncorrectable ECC errors grew by 2"));
    EXPECT_FALSE(has_text(view, "Xid 79"));
  }
  const Value finding = first_case()["findings"][0];
  EXPECT_EQ(to_json(finding["ranks"]), "[1]");
  EXPECT_EQ(finding["details"]["hardware"][0]["kind"].text(), "throttling");
  EXPECT_EQ(finding["details"]["hardware"][0]["action"].text(), "inspect-hardware");
  EXPECT_TRUE(has_text(result()["next"]["advice"].text(), "reset its GPUs or reboot it"));
}

TEST_F(HardwareRuns, NvmlTellsOfAnXidWhereTheKernelsLogIsClosed) {
  fs::remove(node_ / "kmsg");
  run_script("ranks: 1", "samples 2; echo 119 > $gpu/xid; exit 1");
  const std::string evidence = first_case()["causes"][0]["evidence"].text();
  EXPECT_TRUE(has_text(evidence, "GPU 1 (0000:11:00) logged Xid 119"));
  EXPECT_TRUE(has_text(evidence, "the kernel's log (cannot read /dev/kmsg"));
}

TEST_F(HardwareRuns, AnotherJobsGpuIsNoCause) {
  run_script("ranks: 1\nenv: {CUDA_VISIBLE_DEVICES: '1'}",
             "samples 2; kernel 'NVRM: Xid (PCI:0000:10:00): 79, GPU has fallen off the bus.'; exit 1");
  EXPECT_EQ(first_case()["causes"][0]["cause"].text(), "unknown");
  EXPECT_FALSE(has_text(text_of("out/result.json"), "Xid"));
  EXPECT_TRUE(has_text(text_of("out/journal.jsonl"), "is not the job's but logged Xid 79"));
  EXPECT_FALSE(fs::exists(node_ / "nvml" / MadeNode::address_of(0) / "samples"));
}

TEST_F(HardwareRuns, UnderSrunEachRanksOwnGpuIsTheJobs) {
  const agent::ReservedPort port = agent::reserve_port();
  dir_.write("rank.sh", R"sh([ $RANK = 0 ] && exit
echo '3,2,2,-;NVRM: Xid (PCI:0000:11:00): 79, GPU has fallen off the bus.' >> $NODE/kmsg; exit 1)sh");
  constexpr const char* kBothRanks = R"sh(for rank in 0 1; do
    SLURM_PROCID=$rank SLURM_LOCALID=$rank CUDA_VISIBLE_DEVICES=$rank "$0" run --out out -- sh rank.sh &
  done; wait)sh";
  const Ran ran = node_.run_as_node({"sh", "-c", kBothRanks, paceline_program()},
                                    {{"SLURM_STEP_NUM_TASKS", "2"},
                                     {"SLURM_STEP_NUM_NODES", "1"},
                                     {"XDG_CONFIG_HOME", dir_.path()},
                                     {"MASTER_ADDR", "127.0.0.1"},
                                     {"MASTER_PORT", std::to_string(port.number)}},
                                    dir_.path());
  EXPECT_TRUE(has_text(ran.out, "GPU 1 (0000:11:00) logged Xid 79")) << ran.err;
}

TEST_F(HardwareRuns, ATrialThatPassesOnSickHardwareGetsANoteAndNoFinding) {
  const Ran ran = run_script("ranks: 1", R"sh(samples 12; echo 1 > $gpu/pending
  echo 3 > /sys/class/infiniband/mlx5_0/ports/1/counters/link_downed)sh");
  EXPECT_EQ(ran.status, 0);
  EXPECT_TRUE(has_text(ran.out, "mlx5_0 port 1's count of link_downed grew by 1. Drain the node"));
  EXPECT_TRUE(has_text(ran.out, "GPU 1 has bad memory that only a reset will set aside"));
  EXPECT_EQ(to_json(first_case()["findings"]), "[]");
}

TEST_F(HardwareRuns, ALibraryThatHangsOrCrashesCostsOnlyItsReadings) {
  for (const char* mishap : {"hangs", "crashes"}) {
    fs::remove_all(dir_ / "out");
    fs::remove(node_ / answer("samples"));
    node_.write(answer(mishap), "1");
    const Ran ran = run_script("ranks: 1", "samples 1");
    fs::remove(node_ / answer(mishap));
    EXPECT_EQ(ran.status, 0) << ran.out << ran.err;
    EXPECT_EQ(recorded()["devices"][1]["facts"]["pcie_width"].text(), "16");
    EXPECT_TRUE(
        has_text(recorded()["unread"][0].text(), mishap[0] == 'h' ? "no answer in time" : "ended early"));
  }
}

TEST_F(HardwareRuns, TheAgentThatIsSentToOtherNodesReadsTheSame) {
  run_script("ranks: 1", "samples 1");
  setenv("XDG_CACHE_HOME", (dir_ / "cache").c_str(), 1);
  const fs::path payload = agent::payload_folder();
  unsetenv("XDG_CACHE_HOME");
  fs::remove(node_ / answer("samples"));
  fs::remove(dir_ / "out/trials/baseline/1/node-0.json");
  // The agent cancels its job when its input ends, so it reads from a pipe that it holds open itself.
  const Ran ran =
      node_.run_as_node({"sh", "-c", R"(mkfifo input && exec "$0" run out/trials/baseline/1 0 <> input)",
                         payload / agent::kAgentProgram},
                        {}, dir_.path());
  EXPECT_EQ(ran.status, 0) << ran.err;
  EXPECT_EQ(recorded()["devices"].items().size(), 4);
}

TEST_F(HardwareRuns, AMissingLibraryIsUnread) {
  const TempDir broken;
  broken.write("libnvidia-ml.so.1", "");
  run_script("ranks: 1", "exit 1", {{"LD_LIBRARY_PATH", broken.path()}});
  EXPECT_TRUE(has_text(first_case()["causes"][0]["evidence"].text(),
                       "unread: throttling, ECC counts and remapped rows (libnvidia-ml.so.1 does not load)"));
}

TEST_F(HardwareRuns, AJobCanHaveItsDevicesLeftAlone) {
  const Ran ran = run_script("ranks: 1\nenv: {PACELINE_HARDWARE: 'off'}", "sleep 0.5");
  EXPECT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_FALSE(fs::exists(node_ / answer("samples")));
  EXPECT_EQ(texts_of(recorded()["unread"]),
            (std::vector<std::string>{"the GPUs (PACELINE_HARDWARE is off)",
                                      "the ports (PACELINE_HARDWARE is off)"}));
}

TEST_F(HardwareRuns, ANodeWithoutDevicesSaysNothing) {
  const MadeNode bare;
  fs::remove(bare / "kmsg");
  const Ran ran =
      bare.run_as_node({paceline_program(), "run", "--out", "out", "--", "false"}, {}, dir_.path());
  EXPECT_EQ(ran.status, 1) << ran.err;
  EXPECT_TRUE(recorded().is_null());
  EXPECT_FALSE(has_text(ran.out + text_of("out/journal.jsonl"), "unread"));
}

}  // namespace
}  // namespace paceline::testing
