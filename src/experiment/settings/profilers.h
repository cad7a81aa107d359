#pragma once

#include <vector>

#include "job/tool.h"

namespace paceline {

/// The built-in presets, then those of the files in $PACELINE_PROFILERS (separated by colons), by name.
const std::map<std::string, Tool>& profiler_presets();

/// The `tools:` key. An item is a preset's name, or a map that changes a preset or describes a new tool.
std::vector<Tool> read_tools(const Field& list);

/// Whether the item only asks for `trace: true`.
bool is_tracer(const Tool& tool);

}  // namespace paceline
