#pragma once

#include <string>

#include "doors/cloudai/test_run.h"

namespace paceline::cloudai {

/// Why Megatron-Bridge cannot run with these settings; empty when it may.
std::string bridge_objection(const TestRun& run);

/// "[attn, 'mlp']", "attn,mlp" or a list gives attn and mlp.
std::vector<std::string> comma_names(const Value& value);

}  // namespace paceline::cloudai
