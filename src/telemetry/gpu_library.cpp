#include "telemetry/gpu_library.h"

#include "base/errors.h"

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

}  // namespace paceline::trace::telemetry
