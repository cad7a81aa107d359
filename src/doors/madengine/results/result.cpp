#include "doors/madengine/results/result.h"

#include "doors/madengine/results/tables.h"

namespace paceline::madengine {

const std::vector<std::string>& standard_columns() {
  static const std::vector<std::string> columns = [] {
    const Value record = to_record({});
    std::vector<std::string> names;
    names.reserve(record.entries().size());
    for (const auto& entry : record.entries()) names.push_back(entry.key);
    return names;
  }();
  return columns;
}

Value to_record(const Result& result) {
  const auto seconds = [](std::optional<double> duration) { return duration ? Value(*duration) : Value(""); };
  Value record = Value::map({{"model", result.model},
                             {"n_gpus", result.n_gpus},
                             {"nnodes", result.nnodes},
                             {"gpus_per_node", result.gpus_per_node},
                             {"training_precision", result.training_precision},
                             {"pipeline", result.pipeline},
                             {"args", result.args},
                             {"tags", result.tags},
                             {"docker_file", result.docker_file},
                             {"base_docker", result.base_docker},
                             {"docker_sha", result.docker_sha},
                             {"docker_image", result.docker_image},
                             {"git_commit", result.git_commit},
                             {"machine_name", result.machine_name},
                             {"deployment_type", result.deployment_type},
                             {"launcher", result.launcher},
                             {"gpu_architecture", result.gpu_architecture},
                             {"performance", result.performance},
                             {"metric", result.metric},
                             {"relative_change", ""},
                             {"status", result.status},
                             {"build_duration", seconds(result.build_duration)},
                             {"test_duration", seconds(result.test_duration)},
                             {"dataname", result.dataname},
                             {"data_provider_type", result.data_provider_type},
                             {"data_size", result.data_size},
                             {"data_download_duration", seconds(result.data_download_duration)},
                             {"build_number", result.build_number},
                             {"additional_docker_run_options", result.additional_docker_run_options}});
  if (result.multi_results.is_map()) record.set("performance", cell_value(result.performance));
  for (const auto& [column, value] : result.multi_results.entries()) {
    if (!value.is_null() || record.find(column) == nullptr) record.set(column, value);
  }
  return record;
}

}  // namespace paceline::madengine
