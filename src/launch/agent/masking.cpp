#include "launch/agent/masking.h"

#include "base/secrets.h"
#include "launch/agent/system_files.h"

namespace paceline::launch {

std::vector<std::string> secret_values(const Job& job) {
  return values_to_mask(job.secrets, current_environment());
}

void mask_outputs(const Job& job, const fs::path& folder) {
  const std::vector<std::string> values = secret_values(job);
  for (const fs::path& path : folder_entries(folder)) {
    if (path.extension() == ".out" || path.extension() == ".err") mask_in_file(path, values);
    if (path.filename().string().starts_with("attempt-") && !fs::is_symlink(path)) mask_outputs(job, path);
  }
}

}  // namespace paceline::launch
