#pragma once

#include "driver/driver.h"

// This header shows a run while it goes on: progress, the backend's news and the jobs' output.
namespace paceline::driver {

/// Shows what `options` ask for, which must outlive it. `folder` is the run's.
std::unique_ptr<engine::Observer> make_display(const Options& options, const fs::path& folder);

}  // namespace paceline::driver
