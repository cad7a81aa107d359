#include "trace/telemetry/sampler/gpu_library.h"

#include "base/errors.h"
#include "base/process.h"

namespace paceline::trace::telemetry {

std::string describe_status(int status, const char* words) {
  const std::string number = "status " + std::to_string(status);
  return words != nullptr ? number + ", " + words : number;
}

std::optional<SharedLibrary> load_if_installed(const std::vector<std::string>& names) {
  try {
    return SharedLibrary(names);
  } catch (const RunError&) {
    return std::nullopt;
  }
}

std::vector<std::string> rocm_library_names(const std::string& stem, const std::vector<int>& versions) {
  const std::string name = stem + ".so";
  std::vector<std::string> names;
  if (const auto root = environment_variable("ROCM_PATH")) names.push_back(*root + "/lib/" + name);
  names.push_back(name);
  names.push_back("/opt/rocm/lib/" + name);
  for (const int version : versions) names.push_back(name + "." + std::to_string(version));
  return names;
}

}  // namespace paceline::trace::telemetry
