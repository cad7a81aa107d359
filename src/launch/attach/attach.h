#pragma once

#include <functional>

#include "base/files.h"
#include "launch/attach/places.h"

// This header gathers evidence from a running job that Paceline did not start.
namespace paceline::launch::attach {

/// Has agents look at the site's job for `seconds`, all at once, and stores what they saw in `folder`. A
/// place that cannot be looked at gets a look that says why. The agents end when this process does. Throws
/// InputError when the site has no job or several, and RunError when no rank could be reached.
void gather_evidence(const Site& site, double seconds, const fs::path& folder);

/// Calls `use` with a new folder, which is removed afterwards even if this process is killed.
int with_swept_folder(const std::function<int(const fs::path&)>& use);

}  // namespace paceline::launch::attach
