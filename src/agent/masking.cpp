#include "agent/masking.h"

#include "job/secrets.h"

namespace paceline::agent {

Masks secret_masks(const Job& job) { return masks_for(job, current_environment()); }

void mask_outputs(const Job& job, const fs::path& folder) {
  const Masks masks = secret_masks(job);
  for (const fs::path& path : folder_entries(folder)) {
    if (path.extension() == ".out" || path.extension() == ".err") apply_masks(path, masks);
    if (path.filename().string().starts_with("attempt-") && !fs::is_symlink(path)) mask_outputs(job, path);
  }
}

}  // namespace paceline::agent
