#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "base/value.h"

// Two of madengine's formats are programs, so only an interpreter can read them. The door starts no other
// process.
namespace paceline::madengine {

/// Has `sh` expand a card's `additional_docker_run_options` into words, with the map `env_vars` as variables.
std::vector<std::string> expand_run_options(const std::string& text, const Value& env_vars);

/// Has `python3` list the cards of a get_models_json.py, or complete those that are `selected`.
Value list_python_models(const fs::path& file, const std::vector<Value>& selected);

}  // namespace paceline::madengine
