#pragma once

#include <string_view>
#include <vector>

#include "trace/looks.h"

// This header parses the reports of NCCL's RAS.
namespace paceline::trace {

/// Reads one report in JSON, or any number in text. Throws InputError for one that is cut or damaged.
std::vector<RasReport> parse_ras_reports(std::string_view text);

}  // namespace paceline::trace
