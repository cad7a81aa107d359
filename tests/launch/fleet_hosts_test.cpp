#include "launch/fleet_hosts.h"

#include <gmock/gmock.h>

#include <random>
#include <set>

#include "base/documents/yaml.h"
#include "base/host_ranges.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/text.h"
#include "experiment/experiment_file.h"
#include "launch/backends/kubernetes/cluster_nodes.h"
#include "launch/backends/kubernetes/objects.h"
#include "launch/backends/slurm/availability.h"
#include "launch/backends/slurm/scripts.h"
#include "launch/backends/ssh_hosts.h"
#include "launch/placed.h"
#include "launch/targets.h"
#include "support/expectations.h"
#include "support/places.h"

namespace paceline::launch {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Target fleet_target(const std::string& yaml) {
  const Value document = parse_yaml(yaml, "t.yaml");
  return read_target(Field(document, "t.yaml"));
}

std::string described(const std::vector<FleetHost>& hosts) {
  const auto words = [](const FleetHost& host) {
    return host.name + (host.why_unavailable.empty() ? "" : " (" + host.why_unavailable + ")");
  };
  return join(mapped(hosts, words), "; ");
}

TEST(CompressedHosts, KeepTheirPadding) {
  EXPECT_EQ(compress_hosts({"node8", "node3", "node7", "node3"}), "node[3,7-8]");
  EXPECT_EQ(compress_hosts({"n9", "n10", "g09", "g10", "login", "r1n5", "7"}),
            "7,g[09-10],login,n[9-10],r1n5");
}

TEST(CompressedHosts, ExpandToTheSameHosts) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::set<std::string> hosts;
    for (int count = 0; count < 60; ++count) {
      const std::string stem = random() % 2 == 0 ? "a" : "r1n";
      const std::string zeros(random() % 3, '0');
      hosts.insert(stem + zeros + std::to_string(random() % 20 + (round % 2 == 0 ? 0 : 90)));
    }
    EXPECT_THAT(expand_hosts(compress_hosts({hosts.begin(), hosts.end()})),
                ::testing::UnorderedElementsAreArray(hosts));
  }
}

TEST(Exclusion, IsInTheTargetsNotationAndQuoted) {
  const Exclusion on_slurm = exclusion_of(fleet_target("slurm"), {"node7", "node3", "node8"});
  EXPECT_EQ(on_slurm.list, "node[3,7-8]");
  EXPECT_THAT(
      on_slurm.commands,
      ElementsAre("scontrol update 'nodename=node[3,7-8]' 'state=drain' 'reason=named by paceline fleet'"));
  EXPECT_THAT(exclusion_of(fleet_target("kubernetes: {context: c, namespace: ml}"), {"a", "$(b)"}).commands,
              ElementsAre("kubectl --context=c cordon a '$(b)'"));
  EXPECT_EQ(exclusion_of(fleet_target("ssh: {hosts: [a, b]}"), {"a", "b"}).list, "a,b");
  EXPECT_THAT(exclusion_of(fleet_target("slurm"), {}).commands, ElementsAre());
}

std::string selected(const std::string& settings, const std::vector<std::string>& allocation = {}) {
  const slurm::Site site{
      slurm::parse_nodes(
          "NodeName=a AvailableFeatures=h100,ib Gres=gpu:h100:8(S:0-1) State=IDLE+CLOUD Partitions=gpu\n"
          "NodeName=b AvailableFeatures=a100,ib Gres=gpu:4 State=IDLE+RESERVED Partitions=gpu\n"
          "NodeName=c AvailableFeatures=a100 State=IDLE+POWERED_DOWN Partitions=gpu\n"
          "NodeName=d State=ALLOCATED+DRAIN Partitions=gpu Reason=cable [x] [root@2026-01-02T03:04:05]\n"
          "NodeName=e Arch=riscv64 State=IDLE Partitions=cpu\n"
          "NodeName=f State=IDLE Partitions=old\n"),
      "PartitionName=cpu Default=NO State=UP\nPartitionName=gpu Default=YES State=UP\n"
      "PartitionName=old Default=NO State=DOWN\n",
      "ReservationName=mine Nodes=b PartitionName=(null) State=ACTIVE\n"
      "ReservationName=later Nodes=a PartitionName=(null) State=INACTIVE\n",
      allocation};
  return described(
      slurm::select_nodes(site, std::get<SlurmTarget>(fleet_target("slurm: {" + settings + "}").settings)));
}

TEST(SlurmFleet, IsWhatSbatchCouldChoose) {
  EXPECT_EQ(selected(""),
            "a; b (reserved); c (powered down); d (allocated to another job, drained: cable [x])");
  EXPECT_EQ(selected("reservation: mine"), "b");
  EXPECT_EQ(selected("reservation: later"), "a (its reservation is not active)");
  EXPECT_EQ(selected("reservation: mine, gpus_per_node: 8"), "b (has 4 GPUs, and the target asks for 8)");
  EXPECT_EQ(selected("constraint: '(h100|a100)&ib', exclude: b, gpus_per_node: 8"), "a");
  EXPECT_EQ(selected("nodelist: 'f,a'"), "a; f (not in the partition gpu)");
  EXPECT_EQ(selected("partition: gpu, sbatch_args: [-p, old]"), "f (its partition is in the state DOWN)");
  EXPECT_THAT(selected("sbatch_args: [--partition=cpu]"), HasSubstr("e (it is riscv64, and this Paceline"));
  EXPECT_EQ(selected("partition: cpu", {"b", "d"}), "b; d");
}

TEST(SlurmFleet, MistakesAreNamed) {
  for (const auto& mistake :
       std::vector<std::pair<std::string, std::string>>{{"nodelist: 'a,z'", "no node z"},
                                                        {"partition: none", "no partition none"},
                                                        {"reservation: none", "no reservation none"},
                                                        {"constraint: v100", "no node of Slurm's fits"},
                                                        {"constraint: '[a100|h100]'", "counts or brackets"}})
    EXPECT_THAT(testing::refusal([&] { selected(mistake.first); }), HasSubstr(mistake.second));
}

TEST(SlurmFleet, AJobsHostsBeatTheTargetsLists) {
  const auto shared =
      std::get<SlurmTarget>(fleet_target("slurm: {nodelist: 'n[1-9]', exclude: n5}").settings);
  const Job job{.id = "r-0-1", .nodes = 2, .hosts = {"n5", "n7"}};
  const std::string command = shell_command(slurm::job_command(slurm::settings_for(job, shared), job, "/r"));
  EXPECT_THAT(command, HasSubstr(" --nodelist=n5,n7 "));
  EXPECT_THAT(command, ::testing::Not(HasSubstr("--exclude")));
}

TEST(KubernetesFleet, HeedsTaintsAffinityAndGpusInUse) {
  const Value list = parse_yaml(R"(
items:
  - {metadata: {name: a, labels: {rack: "1"}}, status: &ready {conditions: [{type: Ready, status: "True"}], allocatable: {nvidia.com/gpu: "8"}},
     spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}, {key: spot, effect: PreferNoSchedule}]}}
  - {metadata: {name: b, labels: {rack: "2"}}, status: *ready, spec: {taints: [{key: team, value: x, effect: NoSchedule}]}}
  - {metadata: {name: c, labels: {rack: "3"}}, status: *ready}
)",
                                "nodes");
  const auto nodes = [&](const std::string& settings) {
    const Target target = fleet_target("kubernetes: {" + settings + "}");
    return described(
        kubernetes::read_nodes(std::get<KubernetesTarget>(target.settings), list, "c 1 2\na \n 4\nc 1\n"));
  };
  EXPECT_EQ(
      nodes("gpus_per_node: 8, tolerations: [{key: team, value: y}]"),
      "a; b (has the taint team:NoSchedule, which is not tolerated); c (other pods hold 4 of its GPUs)");
  EXPECT_EQ(nodes("tolerations: [{operator: Exists}], pod: {affinity: {nodeAffinity: {"
                  "requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: "
                  "[{key: rack, operator: Lt, values: ['3']}, {key: old, operator: DoesNotExist}]}]}}}}"),
            "a; b");
}

TEST(KubernetesFleet, APodTakesTheIndexOfItsNode) {
  const std::vector<kubernetes::Pod> pods = {
      {.index = 0}, {.index = 1, .node = "c"}, {.index = 2, .node = "a"}};
  EXPECT_THAT(mapped(kubernetes::in_order_of_hosts(pods, {"a", "b", "c"}), &kubernetes::Pod::index),
              ElementsAre(1, 2, 0));
}

TEST(SshFleet, HostsThatShareANameAreToldApart) {
  const Target target = fleet_target("ssh: {hosts: ['me@a:22', 'b:1', 'b:2', b, 'x@c', 'y@c']}");
  EXPECT_THAT(fleet_names(std::get<SshTarget>(target.settings)),
              ElementsAre("a", "b:1", "b:2", "b", "x@c", "y@c"));
}

Experiment fleet_experiment(const std::string& yaml) {
  const Value document = parse_yaml(yaml, "t.yaml");
  Experiment experiment = read_experiment(Field(document, "t.yaml"), Registry());
  experiment.design = Fleet{.hosts = {{"a"}, {"b"}}};
  return experiment;
}

TEST(PlacedJobs, AreRefusedWhereTheirNodesCannotBeChosen) {
  const auto problem = [](const std::string& yaml) {
    return testing::refusal([&] { check_target(fleet_experiment("command: [x]\n" + yaml)); });
  };
  EXPECT_EQ(problem("target: {ssh: {hosts: [a, b]}}"), "(it was accepted)");
  EXPECT_THAT(problem("target: slurm\nbatch_script: \"#!/bin/sh\\n\""), HasSubstr("a fleet cannot place it"));
  EXPECT_THAT(problem("target: {kubernetes: {pod: {nodeName: a}}}\nimage: i"),
              HasSubstr("cannot have a nodeName"));
}

TEST(PlacedJobs, DoNotRunHereInAnotherMachinesStead) {
  const auto backend = make_backend(fleet_experiment("command: [x]"));
  backend->submit({.id = "r-0-1", .hosts = {"not-" + host_name()}}, testing::TempDir().path());
  EXPECT_THAT(backend->wait(0).at(0).error, ::testing::StartsWith("not-" + host_name() + " is unavailable"));
}

TEST(PlacedJobs, OutcomesGetTheTargetsNames) {
  const testing::TempDir folder;
  const std::vector<std::string> kernels = {"pod-1.cluster", "twin", "twin"};
  for (int node = 0; node < 3; ++node) {
    const NodeRecord record{
        .node = node, .host = kernels[node], .processes = {{.step = kMainStep, .rank = node}}};
    folder.write(node_record_name(node), to_json(to_value(record)));
  }
  Outcome outcome{.findings = {{.hosts = {"pod-1"}},
                               {.ranks = {2}, .hosts = {"twin"}},
                               {.hosts = {"twin"}},
                               {.ranks = {1}}},
                  .hosts = {"pod-1.cluster", "twin"},
                  .hardware = {{.host = "pod-1.cluster"}},
                  .host_facts = {{"pod-1.cluster", {{"driver", "1"}}}}};
  use_target_names({.nodes = 3, .hosts = {"a", "b", "c"}}, folder.path(), outcome);
  EXPECT_THAT(outcome.hosts, ElementsAre("a", "b", "c"));
  EXPECT_THAT(mapped(outcome.findings, &Finding::hosts),
              ElementsAre(ElementsAre("a"), ElementsAre("c"), ElementsAre(), ElementsAre("b")));
  EXPECT_EQ(outcome.hardware[0].host, "a");
  EXPECT_THAT(names_in(outcome.host_facts), ElementsAre("a"));
}

}  // namespace
}  // namespace paceline::launch
