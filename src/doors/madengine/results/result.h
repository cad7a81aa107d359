#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.h"

namespace paceline::madengine {

inline constexpr const char* kSuccess = "SUCCESS";
inline constexpr const char* kFailure = "FAILURE";
inline constexpr const char* kSkipped = "SKIPPED";

/// One row of perf.csv. The members are its columns, in order; `relative_change` is worked out on appending.
struct Result {
  std::string model;
  std::string n_gpus;
  std::string nnodes;
  std::string gpus_per_node;
  std::string training_precision;
  std::string pipeline;
  std::string args;
  std::string tags;
  std::string docker_file;
  std::string base_docker;
  std::string docker_sha;
  std::string docker_image;
  std::string git_commit;
  std::string machine_name;
  std::string deployment_type;
  std::string launcher;
  std::string gpu_architecture;
  /// A number as text, or empty.
  std::string performance;
  std::string metric;
  std::string status;
  std::optional<double> build_duration;
  std::optional<double> test_duration;
  std::string dataname;
  std::string data_provider_type;
  std::string data_size;
  std::optional<double> data_download_duration;
  std::string build_number;
  std::string additional_docker_run_options;

  /// From `find_configs`.
  Value configs;
  /// For a row of a `multiple_results` file, a map of its further columns. They override standard ones.
  Value multi_results;
};

/// The 29 columns of perf.csv.
const std::vector<std::string>& standard_columns();

/// The standard columns and then the row's own, with the types that madengine's JSON files give them.
Value to_record(const Result& result);

}  // namespace paceline::madengine
