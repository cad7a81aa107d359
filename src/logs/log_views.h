#pragma once

#include <string>

#include "base/value.h"
#include "experiment/settings/log_settings.h"
#include "logs/log_reader.h"
#include "logs/log_report.h"

// This header shows a LogReport as JSON and as text, and its samples as CSV.
namespace paceline::logs {

/// A line of `paceline metrics --json`. `name` is the file or folder as the user gave it.
Value to_value(const LogReport& report, const std::string& name, const LogSettings& settings);

std::string to_text(const LogReport& report, const std::string& name, const LogSettings& settings);

inline constexpr std::string_view kCsvHeader = "file,part,step,size_bytes,warmup,metric,value,unit\n";
std::string to_csv_row(const Sample& sample, std::string_view unit);

}  // namespace paceline::logs
