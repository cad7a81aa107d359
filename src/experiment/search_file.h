#pragma once

#include "experiment/experiment.h"

// The keys `sweep`, `where` and `search` of experiment.yaml.
namespace paceline {

/// After the cases and the goal have been read. A sweep with no goal becomes ordinary cases.
void read_search(const Field& root, Experiment& experiment);
void write_search(const Search& search, Value& root);

}  // namespace paceline
