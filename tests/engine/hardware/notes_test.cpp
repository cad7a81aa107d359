#include "base/json.h"
#include "base/lists.h"
#include "engine/hardware/fleet_notes.h"
#include "engine/hardware/rules.h"
#include "engine/hardware/trial_hardware.h"
#include "engine/verdicts/advice.h"
#include "inspect/hardware/health.h"
#include "support/places.h"

namespace paceline::engine {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;

/// A Node is healthy until a test changes it. It has 8 GPUs at their power limit, and 2 of its 3 ports have
/// cables.
struct Node {
  explicit Node(std::string name) : host(std::move(name)) {
    for (int index = 0; index < 8; ++index) {
      health.devices.push_back(
          {.name = "GPU " + std::to_string(index),
           .is_gpu = true,
           .address = "0000:1" + std::to_string(index) + ":00.0",
           .facts = {{"pcie_width", "16"}, {"pcie_full_width", "16"}, {"power_limit", "700"}},
           .throttled = {{"heat", 0.02}, {"power", 0.6}}});
    }
    for (const std::string card : {"mlx5_0", "mlx5_1"})
      health.devices.push_back({.name = card + " port 1", .facts = {{"state", "ACTIVE"}, {"rate", "400"}}});
    health.devices.push_back({.name = "mlx5_2 port 1", .facts = {{"state", "DOWN"}}});
  }

  inspect::Device& gpu(std::size_t index) { return health.devices[index]; }
  inspect::Device& port(std::size_t index) { return health.devices[8 + index]; }

  std::string host;
  inspect::Health health;
  std::string kernel_log;
  Value environment = Value::map({{"gpu_vendor", "nvidia"},
                                  {"gpu_count", 8},
                                  {"gpu_models", Value::List{"H100"}},
                                  {"gpu_driver", "550.1"}});
};

std::vector<Node> nodes_of(int count) {
  std::vector<Node> nodes;
  nodes.reserve(static_cast<std::size_t>(count));
  for (int index = 0; index < count; ++index) nodes.emplace_back("node" + std::to_string(index));
  return nodes;
}

Outcome judged(const std::vector<Node>& nodes, Outcome outcome = {}, const Job& job = {}) {
  const testing::TempDir folder;
  std::vector<NodeRecord> records;
  for (const Node& node : nodes) {
    const auto number = static_cast<int>(records.size());
    records.push_back({.node = number,
                       .host = node.host,
                       .processes = {{.rank = number}},
                       .environment = node.environment,
                       .hardware = to_value(node.health)});
    if (!node.kernel_log.empty())
      folder.write("kernel.node-" + std::to_string(number) + ".log", node.kernel_log);
  }
  add_hardware(job, folder.path(), records, outcome);
  return outcome;
}

std::vector<std::string> said(const std::vector<HardwareNote>& notes) { return mapped(notes, hardware_text); }
std::vector<std::string> said(const std::vector<Node>& nodes) { return said(judged(nodes).hardware); }

Outcome failure(Cause cause = Cause::kUnknown) {
  return {.status = TrialStatus::kFailed, .cause = cause, .evidence = "it exited with 1"};
}

TEST(HardwareRules, NameOnlyKnownKindsAndActions) {
  Value rules = hardware_rules();
  int actions = 0;
  rules.walk([&](const std::string& key, Value& value) {
    if (key == "action" || key == "kind") {
      ++actions;
      EXPECT_NE(hardware_rules()[key + "s"].find(value.text()), nullptr) << value.text();
    }
    return Walk::kInto;
  });
  EXPECT_GT(actions, 50);
}

TEST(HardwareNotes, AreNoneOnHealthyNodes) {
  std::vector<Node> nodes = nodes_of(4);
  nodes[1].port(0).counters["symbol_error"] = 1;
  nodes[2].health.unread = {"the kernel's log (forbidden)"};
  EXPECT_EQ(judged(nodes), Outcome{});
}

TEST(HardwareNotes, StandBesideTheBlamedHostAlone) {
  std::vector<Node> nodes = nodes_of(4);
  nodes[3].gpu(5).throttled["heat"] = 0.8;
  nodes[3].health.unread = {"the kernel's log (forbidden)"};
  nodes[0].gpu(1).counters["ecc_corrected"] = 4;
  // The rank's host is found from the records.
  const Outcome outcome = judged(
      nodes, {.findings = {{.kind = FindingKind::kStraggler, .ranks = {3}, .evidence = "Rank 3 is late."}}});
  EXPECT_EQ(outcome.findings[0].evidence,
            "Rank 3 is late. Hardware: node3: GPU 5 throttled for 80% of the trial, as it was too hot "
            "[inspect-hardware]; node3: unread: the kernel's log (forbidden).");
  EXPECT_EQ(outcome.findings[0].details["hardware"][0]["action"].text(), "inspect-hardware");
  EXPECT_TRUE(outcome.findings[0].details["hardware"][1]["action"].is_null());
  EXPECT_EQ(outcome.status, TrialStatus::kPassed);
  EXPECT_EQ(outcome.hardware.size(), 3);
  const Value stored = parse_json(to_json(to_value(outcome)), "");
  EXPECT_EQ(read_outcome(Field(stored, "")), outcome);
}

TEST(HardwareNotes, CountAnXidOnceAndNameNoBystander) {
  std::vector<Node> nodes = nodes_of(1);
  nodes[0].gpu(2).xids = {{119, 1}, {48, 1}};
  nodes[0].gpu(7).is_in_use = false;
  nodes[0].kernel_log = R"(NVRM: Xid (PCI:0000:12:00): 119, pid=5, name=nvidia-smi, Timeout
NVRM: Xid (PCI:0000:12:00): 119, pid=6, name=gpud, Timeout
NVRM: Xid (PCI:0000:13:00): 31, pid=7, name=python, MMU Fault
NVRM: Xid (PCI:0000:17:00): 79, GPU has fallen off the bus.
nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 32
nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 12028, Data {0x1}
)";
  EXPECT_THAT(
      said(nodes),
      ElementsAre(
          "node0: GPU 2 (0000:12:00) logged Xid 119, a time-out of its GSP firmware, 2 times [reboot]",
          "node0: GPU 2 (0000:12:00) logged Xid 48, an uncorrectable ECC error [reboot]",
          HasSubstr("Xid 31, an access to a bad address, in the process python [check-application]"),
          HasSubstr("GPU 7 (0000:17:00) is not the job's but logged Xid 79"),
          HasSubstr("an NVSwitch (0000:05:00) logged SXid 12028, a non-fatal error [ignore]")));
}

TEST(HardwareNotes, LeaveTheGpusOutOfAJobThatWasGivenNone) {
  std::vector<Node> nodes = nodes_of(1);
  nodes[0].environment.set("gpu_count", 0);
  nodes[0].gpu(0).throttled["heat"] = 0.9;
  nodes[0].kernel_log = "NVRM: Xid (PCI:0000:12:00): 79, GPU has fallen off the bus.\n";
  const Outcome outcome = judged(nodes, failure());
  EXPECT_THAT(mapped(outcome.hardware, &HardwareNote::kind), ElementsAre("bystander"));
  EXPECT_EQ(outcome.evidence, failure().evidence);
}

TEST(HardwareNotes, KnowAnAmdReset) {
  std::vector<Node> nodes = nodes_of(1);
  nodes[0].kernel_log =
      "amdgpu 0000:14:00.0: amdgpu: GPU reset begin!. Source: 4\n"
      "amdgpu 0000:14:00.0: amdgpu: GPU reset(1) succeeded!\n";
  EXPECT_THAT(said(nodes), ElementsAre("node0: GPU 4 (0000:14:00) was reset by its driver [reboot]"));
}

TEST(HardwareNotes, SayWhereANodeDiffersFromItsPeers) {
  std::vector<Node> nodes = nodes_of(5);
  nodes[0].port(1).facts = {{"state", "DOWN"}};
  nodes[1].gpu(6).facts["pcie_width"] = "8";
  nodes[2].environment.set("gpu_driver", "535.2");
  nodes[3].gpu(0).throttled["power"] = 0.95;
  nodes[4].port(2).facts = {{"state", "ACTIVE"}, {"rate", "400"}};
  EXPECT_THAT(
      said(nodes),
      ElementsAre("node0: the total rate of its active ports is 400 Gb/s, but 800 Gb/s on 3 peers (mlx5_1 "
                  "port 1 is DOWN) [inspect-hardware]",
                  "node1: GPU 6 has 8 of its 16 PCIe lanes [inspect-hardware]",
                  "node2: its GPU driver is 535.2, but 550.1 on 4 peers [align-configuration]",
                  "node3: GPU 0 throttled for 95% of the trial, at its power limit [ignore]"));
}

TEST(HardwareNotes, DrainNoNodeForHowItWasBuilt) {
  std::vector<Node> nodes = nodes_of(8);
  for (Node& node : nodes) {
    for (std::size_t index = 0; index < 8; ++index) node.gpu(index).facts["pcie_width"] = "8";
  }
  EXPECT_THAT(said(nodes), IsEmpty());
  for (std::size_t index = 0; index < 3; ++index) nodes[index].port(1).facts = {{"state", "DOWN"}};
  EXPECT_THAT(mapped(judged(nodes).hardware, &HardwareNote::action),
              ElementsAre("ignore", "ignore", "ignore"));
}

TEST(HardwareNotes, DrainANodeThatHasLessOnlyBesideAMajorityOfItsModel) {
  const auto with_four_gpus = [](int count, const char* model) {
    std::vector<Node> nodes = nodes_of(count);
    nodes[0].health.devices.erase(nodes[0].health.devices.begin(), nodes[0].health.devices.begin() + 4);
    nodes[0].environment.set("gpu_models", Value::List{model});
    return judged(nodes).hardware;
  };
  EXPECT_THAT(said(with_four_gpus(2, "H100")),
              ElementsAre("node0: its number of GPUs is 4, but 8 on node1 [align-configuration]"));
  EXPECT_THAT(mapped(with_four_gpus(4, "L4"), &HardwareNote::action),
              ElementsAre("align-configuration", "align-configuration"));
  EXPECT_THAT(mapped(with_four_gpus(3, "H100"), &HardwareNote::action), ElementsAre("inspect-hardware"));
}

TEST(HardwareNotes, CoverTheGpusOfEveryAgentOnAHost) {
  std::vector<Node> agents(2, Node("node0"));
  for (std::size_t agent = 0; agent < agents.size(); ++agent) {
    for (std::size_t index = 0; index < 8; ++index) agents[agent].gpu(index).is_in_use = index == agent;
    agents[agent].kernel_log = "NVRM: Xid (PCI:0000:11:00): 79, GPU has fallen off the bus.\n";
  }
  EXPECT_THAT(said(agents), ElementsAre("node0: GPU 1 (0000:11:00) logged Xid 79, the GPU fell off the bus "
                                        "[inspect-hardware]"));
}

TEST(HardwareNotes, GiveAFailureWithoutACulpritOnlyWhatHappenedDuringIt) {
  std::vector<Node> nodes = nodes_of(3);
  nodes[1].gpu(0).facts["remap_pending"] = "yes";
  Outcome outcome = judged(nodes, failure(Cause::kNetwork));
  EXPECT_EQ(outcome.evidence, "it exited with 1");
  EXPECT_THAT(remedy_for(outcome, false).text, StartsWith("The transport failed."));

  nodes[2].port(0).counters["link_downed"] = 1;
  nodes[0].health.unread = nodes[1].health.unread = {"throttling"};
  outcome = judged(nodes, failure(Cause::kNetwork));
  EXPECT_EQ(
      outcome.evidence,
      "it exited with 1. Hardware: node2: mlx5_0 port 1's count of link_downed grew by 1 [inspect-hardware]; "
      "unread on 2 nodes: throttling.");
  EXPECT_THAT(outcome.findings, IsEmpty());
  EXPECT_THAT(remedy_for(outcome, false).text, StartsWith("During the trial on node2, mlx5_0 port 1's"));
  EXPECT_THAT(remedy_for(judged(nodes, failure(Cause::kUserError)), false).text, Not(HasSubstr("node2")));
}

TEST(HardwareNotes, StayFewWhenAThousandNodesAreSickAndKeepTheCulprits) {
  std::vector<Node> nodes = nodes_of(1024);
  for (Node& node : nodes) {
    for (std::size_t index = 0; index < 8; ++index) node.gpu(index).throttled["heat"] = 0.5;
  }
  Outcome outcome = failure();
  outcome.findings = {{.kind = FindingKind::kCrash, .ranks = {999}, .hosts = {"node999"}}};
  outcome = judged(nodes, outcome);
  EXPECT_LT(to_json(to_value(outcome)).size(), 16384);
  EXPECT_EQ(outcome.hardware.front().host, "node999");
  EXPECT_THAT(outcome.hardware.back().text, HasSubstr("more notes are left out"));
  EXPECT_THAT(outcome.host_facts, IsEmpty());
}

TEST(FleetHardware, MergesRepeatsAndComparesEachHostWithAllOthers) {
  std::vector<Node> nodes = nodes_of(4);
  nodes[2].gpu(3).facts["power_limit"] = "500";
  RunState state(Experiment{.cases = {{.name = "check"}}});
  for (const double share : {0.4, 0.8, 0.0}) {
    nodes[2].gpu(5).throttled["heat"] = share;
    for (const Node& node : nodes) {
      state.plan({.cases = {0}});
      const Outcome outcome = judged({node}, {}, {.hosts = {node.host}});
      const Value stored = to_value(outcome);
      state.end(state.trials().size() - 1, read_outcome(Field(stored, "")));
    }
  }
  const auto notes = hardware_notes_by_host(state);
  ASSERT_THAT(names_in(notes), ElementsAre("node2"));
  EXPECT_THAT(mapped(notes.at("node2"), &HardwareNote::text),
              ElementsAre("GPU 5 throttled for 80% of the trial, as it was too hot (in 2 of 3 trials)",
                          "its GPUs' lowest power limit is 500 W, but 700 W on 3 peers (GPU 3)"));
}

}  // namespace
}  // namespace paceline::engine
