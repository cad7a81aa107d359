#pragma once

#include <string>
#include <vector>

#include "base/process.h"

// The names under which the sampler looks for AMD's libraries, and `paceline doctor` with it.
namespace paceline::trace::telemetry {

/// ROCm's folder is often unknown to the loader, and run-time packages lack the name without a version.
inline std::vector<std::string> rocm_library_names(const std::string& stem,
                                                   const std::vector<int>& versions) {
  const std::string name = stem + ".so";
  std::vector<std::string> names;
  if (const auto root = environment_variable("ROCM_PATH")) names.push_back(*root + "/lib/" + name);
  names.push_back(name);
  names.push_back("/opt/rocm/lib/" + name);
  for (const int version : versions) names.push_back(name + "." + std::to_string(version));
  return names;
}

inline std::vector<std::string> amd_smi_names() {
  return rocm_library_names("libamd_smi", {27, 26, 25, 24, 23});
}
inline std::vector<std::string> rocm_smi_names() { return rocm_library_names("librocm_smi64", {7, 6, 5, 1}); }

}  // namespace paceline::trace::telemetry
