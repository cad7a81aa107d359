#include <gmock/gmock.h>

#include "agent/node/hardware.h"
#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/host_ranges.h"
#include "base/json.h"
#include "base/text.h"
#include "experiment/targets/target.h"
#include "support/expectations.h"
#include "support/places.h"
#include "trace/live/live.h"

namespace paceline {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::refusal;
using testing::TempDir;

Target target_from(const std::string& yaml, const std::string& file = "t.yaml") {
  const Value document = parse_yaml(yaml, file);
  return read_target(Field(document, file));
}

TEST(HostRanges, ExpandAsSlurmDoes) {
  EXPECT_EQ(join(expand_hosts("gpu[08-10,3],login, r[1-2]n[9-10].ib"), " "),
            "gpu08 gpu09 gpu10 gpu3 login r1n9.ib r1n10.ib r2n9.ib r2n10.ib");
  EXPECT_THAT(expand_hosts(""), ElementsAre());
  for (const char* bad :
       {"a[", "a]", "a[]", "a[3-1]", "a[x]", "a[1-2-3]", "a[1-99999999999]", "a[0-999]b[0-999]"})
    EXPECT_THROW(expand_hosts(bad), InputError) << bad;
}

TEST(Target, IsANameOrAMapAndReadsBackAsWritten) {
  EXPECT_TRUE(target_from("local").is_local());
  EXPECT_TRUE(target_from("local").written.is_null());
  EXPECT_EQ(std::get<SlurmTarget>(target_from("slurm:").settings).parallel, 1);
  const Target first = target_from("kubernetes: {node_selector: {cuda: 12.10, spot: no}}");
  const Target again = target_from(to_json(first.written));
  EXPECT_EQ(to_json(std::get<KubernetesTarget>(again.settings).node_selector),
            R"({"cuda":"12.10","spot":"no"})");
  const Target digits = target_from(to_json(target_from("slurm: {account: 0123, nodelist: 007}").written));
  EXPECT_EQ(std::get<SlurmTarget>(digits.settings).account, "0123");
  EXPECT_THAT(std::get<SlurmTarget>(digits.settings).nodelist, ElementsAre("007"));
}

TEST(Target, MistakesAreNamed) {
  const std::vector<std::pair<const char*, const char*>> mistakes = {
      {"slrum", "slurm"},
      {"{slurm: {}, ssh: {}}", "give one of"},
      {"slurm: {partiton: a}", "did you mean \"partition\""},
      {"slurm: {time: 90}", "give the unit"},
      {"slurm: {time: 1:30}", "time"},
      {"slurm: {partition: \"a\\nb\"}", "one line"},
      {"slurm: {nodelist: 'n[2-1]'}", "t.yaml:1: slurm.nodelist: \"2-1\" counts downwards"},
      {"slurm: {sbatch_args: [-N4]}", "sets -N itself"},
      {"slurm: {sbatch_args: '--mem 4G'}", "one argument"},
      {"local: {parallel: 0}", "parallel"},
      {"kubernetes: {volumes: [{path: /a}]}", "one source"},
      {"kubernetes: {volumes: [{path: /a, clam: b}]}", "did you mean \"claim\""},
      {"kubernetes: {pod: {containers: []}}", "sets this field itself"},
      {"kubernetes: {registry_logins: [{username: a, password: b}]}", "write {secret: NAME}"},
      {"ssh", "name the hosts"},
      {"ssh: {hosts: []}", "no host"},
      {"ssh: {hosts: [a], hostfile: b}", "give one of"},
      {"ssh: {hosts: [-v]}", "not the name of a host"},
      {"ssh: {hosts: ['a:99999']}", "not a port"}};
  for (const auto& mistake : mistakes)
    EXPECT_THAT(refusal([&] { target_from(mistake.first); }), HasSubstr(mistake.second)) << mistake.first;
}

TEST(Hosts, ComeFromAListOrAFileBesideTheExperimentAndAreStoredWithIt) {
  EXPECT_THAT(
      std::get<SshTarget>(target_from("ssh: {hosts: ['me@n[1-2]:22', {host: '::1', address: b}]}").settings)
          .hosts,
      ElementsAre(Host{"n1", "me", 22}, Host{"n2", "me", 22}, Host{.name = "::1", .address = "b"}));
  const TempDir dir;
  dir.write("hosts", "\xEF\xBB\xBF# ours\r\na slots=8\r\nb:4\r\n\r\na\r\nme@c slots = 2 port=2222 # spare");
  const Target target = target_from("ssh: {hostfile: hosts}", dir / "t.yaml");
  EXPECT_EQ(to_json(target.written), R"({"ssh":{"hosts":["a","b",{"host":"c","user":"me","port":2222}]}})");
  EXPECT_THAT(refusal([&] { read_host_file(dir.write("two", "a\nb c\n")); }), HasSubstr("two:2:"));
}

TEST(Hosts, ComeFromAnAnsibleInventoryInEitherForm) {
  const TempDir dir;
  const fs::path ini = dir.write("ini", R"(login
[gpu]
n[01:02] note="two words" ; a comment
spare:2222 ansible_host=10.0.0.9 ansible_user='root' ansible_password=hidden
[gpu:vars]
ansible_user = ml
[site:children]
gpu
[site:vars]
ansible_user=nobody
[all:vars]
ansible_ssh_private_key_file=~/key
)");
  const fs::path yaml = dir.write("yaml", R"(all:
  vars: {ansible_ssh_private_key_file: ~/key}
  hosts: {login: }
  children:
    site:
      vars: {ansible_user: nobody}
      children:
        gpu:
          vars: {ansible_user: ml}
          hosts:
            n[01:02]:
            spare: {ansible_host: 10.0.0.9, ansible_user: root, ansible_port: 2222}
)");
  for (const fs::path& path : {ini, yaml}) {
    EXPECT_THAT(read_ansible_inventory(path, "site"),
                ElementsAre(Host{"n01", "ml", {}, "~/key"}, Host{"n02", "ml", {}, "~/key"},
                            Host{"10.0.0.9", "root", 2222, "~/key"}));
    EXPECT_EQ(read_ansible_inventory(path, "all").size(), 4U);
    EXPECT_THAT(refusal([&] { read_ansible_inventory(path, "gpus"); }), HasSubstr("did you mean \"gpu\""));
  }
  for (const char* bad : {"n[a:c]", "n[1:9:2]", "a ansible_host='{{ x }}'", "[a:b]", "a b"})
    EXPECT_THROW(read_ansible_inventory(dir.write("bad", bad), "all"), InputError) << bad;
  EXPECT_EQ(read_ansible_inventory(dir.write("loop", "[a]\nh\n[a:children]\nb\n[b:children]\na"), "b").size(),
            1U);
}

TEST(Progress, ACollectiveThatAnotherNodeHasNotIssuedCountsAsWaiting) {
  const auto node_at = [](std::uint64_t collectives) {
    trace::PartialProgress node{.own = {1, 2 * collectives, false}};
    node.issued[~std::uint64_t{5}] = {2, 1, collectives, collectives, true, 0};
    return trace::partial_progress_from(parse_json(to_json(to_value(node)), ""));
  };
  trace::PartialProgress level = node_at(7);
  EXPECT_FALSE(level.whole().waiting);
  trace::PartialProgress uneven = level;
  level.add(node_at(7));
  uneven.add(node_at(6));
  EXPECT_FALSE(level.whole().waiting);
  EXPECT_TRUE(uneven.whole().waiting);
  EXPECT_EQ(uneven.whole().count, 26U);
}

TEST(Preflight, FindsMissingGpusAndProcessesThatHoldGpuMemory) {
  const TempDir root;
  EXPECT_EQ(agent::find_node_fault(8, false, root.path()), "has 0 of 8 GPUs");
  root.write("sys/class/kfd/kfd/proc/11/vram_1234", "0\n");
  root.write("sys/class/kfd/kfd/proc/22/vram_1234", "4096\n");
  EXPECT_EQ(agent::find_node_fault(0, false, root.path()), "");
  EXPECT_THAT(agent::find_node_fault(0, true, root.path()), HasSubstr("leftover processes on its GPUs (22"));
}

}  // namespace
}  // namespace paceline
