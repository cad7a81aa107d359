#pragma once

#include <vector>

#include "base/field.h"
#include "base/files.h"
#include "job/text.h"

// A recipe's `collect` key names collectors, which are profilers that wrap a probe's command.
namespace paceline::aorta {

/// A map from each collector's name to the map of its options.
Value read_collectors(const Field& field);

/// `command` inside the collectors that wrap one. The others are hints for workloads.
std::vector<Text> with_collectors(const Value& collectors, std::vector<Text> command);

/// What the collectors' files in a trial's folder say about its kernels.
Value collector_metrics(const Value& collectors, const fs::path& trial_folder);

}  // namespace paceline::aorta
