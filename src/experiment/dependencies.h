#pragma once

#include "experiment/experiment.h"

// A case's `depends:` key.
namespace paceline {

std::vector<Dependency> read_dependencies(const Field& map);
Value to_value(const std::vector<Dependency>& dependencies);

/// Throws InputError for an unknown case, or for cases that would wait for each other for ever.
void check_dependencies(const Experiment& experiment);

/// The target's `parallel`, raised where a dependency needs cases to overlap.
int trials_at_once(const Experiment& experiment);

}  // namespace paceline
