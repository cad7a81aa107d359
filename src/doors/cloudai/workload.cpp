#include "doors/cloudai/workload.h"

#include <algorithm>

#include "base/text.h"
#include "doors/cloudai/workloads/workloads.h"

namespace paceline::cloudai {

const std::vector<const Workload*>& all_workloads() {
  static const std::vector<Workload> workloads = {
      megatron_run(), megatron_bridge(), nccl_test(), ucc_test(), osu_bench(),     vllm(),
      sglang(),       slurm_container(), bash_cmd(),  fio(),      sleep_workload()};
  static const std::vector<const Workload*> pointers = [] {
    std::vector<const Workload*> all;
    all.reserve(workloads.size());
    for (const Workload& each : workloads) all.push_back(&each);
    return all;
  }();
  return pointers;
}

const Workload* find_workload(const Field& name) {
  std::vector<std::string> names;
  for (const Workload* each : all_workloads()) names.push_back(each->name);
  for (const std::string_view other : split(
           "NeMoLauncher NeMoRun AIDynamo DeepEP Aiconfigurator MoEBenchmark DynamoMocker DDLBTest NIXLBench "
           "NIXLKVBench NixlEP NixlPerftest JaxToolboxGPT JaxToolboxGrok JaxToolboxNemotron ChakraReplay "
           "TritonInference",
           ' '))
    names.emplace_back(other);
  const std::size_t index = name.choice(names);
  return index < all_workloads().size() ? all_workloads()[index] : nullptr;
}

Value read_repository(const Field& item) {
  Value repository = read_table(
      item,
      {required("url"), required("commit"), {"mount_as"}, {"init_submodules", Key::Type::kBoolean, false}});
  if (read_line(item.at("url")).empty()) item.at("url").fail("it is empty");
  // It becomes part of a path that `uninstall` removes.
  const std::string commit = read_line(item.at("commit"));
  if (commit.empty() || commit.starts_with('-') || commit.find("..") != std::string::npos)
    item.at("commit").fail("expected a commit, branch or tag");
  return repository;
}

}  // namespace paceline::cloudai
