#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/documents/csv.h"
#include "doors/cloudai/workload.h"
#include "logs/log_reader.h"

// These functions read the logs in a run's folder, any of which may be missing.
namespace paceline::cloudai {

/// Gives each line as valid UTF-8, without colours.
void for_each_line(const fs::path& path, const std::function<void(std::string_view)>& take);

logs::LogReport read_log(const fs::path& path, const logs::ReadOptions& options = {});

std::string csv_text(const Sheet& sheet, LineEnd end = LineEnd::kLf);

}  // namespace paceline::cloudai
