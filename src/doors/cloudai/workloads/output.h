#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/documents/csv.h"
#include "doors/cloudai/workload.h"
#include "logs/log_reader.h"

// What the workloads share in reading their output.
namespace paceline::cloudai {

/// Each line as valid UTF-8, without colours. A missing file has none.
void for_each_line(const fs::path& path, const std::function<void(std::string_view)>& take);

/// A missing file is an empty one.
logs::LogReport read_log(const fs::path& path, std::function<void(const logs::Sample&)> on_sample = {});

std::string csv_text(const Sheet& sheet, LineEnd end = LineEnd::kLf);

/// A training log's last ten steps. In a log of 20 or fewer, where these could reach into the warm-up, they
/// are the last ten after it.
struct LastSteps {
  std::vector<double> times_ms;
  std::vector<double> tflops;
  /// The means, beside the steady state.
  std::string summary;
};
LastSteps last_steps(const fs::path& log);

/// avg, median, min, max and the population's deviation.
std::vector<std::string> five_figures(const std::vector<double>& values);
double mean_of(const std::vector<double>& values);

}  // namespace paceline::cloudai
