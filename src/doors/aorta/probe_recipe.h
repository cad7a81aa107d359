#pragma once

#include "doors/aorta/recipe.h"
#include "report/bundle/redactor.h"

// The keys that only `mode: probe` has.
namespace paceline::aorta {

const std::vector<std::string>& probe_keys();

/// Each cell starts as a copy of `shared`.
void read_probe_keys(const Field& root, const Cell& shared, const Registry& registry, Recipe& recipe);

/// The rules under a recipe's `redaction` key; none when it has no such key.
report::RedactionRules read_redaction(const Field& root);

}  // namespace paceline::aorta
