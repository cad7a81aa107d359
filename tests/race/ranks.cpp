#include "ranks.h"

#include <algorithm>
#include <future>

#include "base/documents/yaml.h"
#include "base/json.h"

namespace paceline::race {

Config config_from(const std::string& yaml) {
  const Value document = parse_yaml(yaml, "race.yaml");
  return read_config(Field(document, "race.yaml"));
}

WorkloadReport report_from(const std::string& json) {
  const Value document = parse_json(json, "the report");
  return read_workload_report(Field(document, "the report"));
}

Job run_processes(int ranks, const std::vector<std::string>& arguments, const Environment& environment) {
  const ReservedPort port;
  std::vector<std::string> command = arguments;
  command.insert(command.begin(), "race");
  std::vector<std::future<testing::Ran>> running;
  for (int rank = 0; rank < ranks; ++rank) {
    Environment variables = environment;
    variables.merge(port.variables(rank, ranks));
    running.push_back(
        std::async(std::launch::async, [=] { return testing::run_paceline(command, variables); }));
  }
  Job job;
  for (auto& each : running) {
    const testing::Ran ran = each.get();
    job.statuses.push_back(ran.status);
    job.out += ran.out;
    job.err += ran.err;
  }
  return job;
}

Environment stand_in_gpus(const std::string& vendor, const testing::TempDir& folder) {
  return {{"LD_LIBRARY_PATH", testing::build_dir() / "tests/stand_ins" / vendor},
          {"STAND_IN_DIR", folder.path()},
          {"STAND_IN_GPUS", "8"},
          {"CUDA_VISIBLE_DEVICES", ""}};
}

std::vector<std::string> small(std::vector<std::string> more) {
  if (std::ranges::count(more, "--transport") == 0) more.insert(more.end(), {"--transport", "tcp"});
  more.insert(more.begin(), {"--iterations", "4", "--json"});
  for (const char* setting :
       {"h2d_tensor_size=999", "alltoall_tensor_size=301", "allreduce_tensor_size=3001",
        "fsdp_shard_size=501", "gemm_size=8", "gemm_layers=3", "model_dim=8", "num_layers=3", "seq_len=4"}) {
    more.insert(more.begin(), {"--set", setting});
  }
  return more;
}

}  // namespace paceline::race
