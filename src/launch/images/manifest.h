#pragma once

#include <vector>

#include "experiment/experiment.h"
#include "launch/images/images.h"

// What `paceline build` writes and `paceline run` accepts: an experiment whose images are pinned, and where
// those came from.
namespace paceline::launch {

Value manifest_value(const Experiment& experiment, const std::vector<PinnedImage>& images);

/// The experiment within a manifest, or `root` itself when that is not one.
Field experiment_in(const Field& root);

}  // namespace paceline::launch
