#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "experiment/settings/log_settings.h"
#include "logs/log_report.h"
#include "report/html/page.h"

// What a page says of one job's logs, besides their charts.
namespace paceline::report::html {

/// "A steady step takes 1.2 s." Empty when nothing but the wall time was measured.
std::string pace_sentence(const std::map<std::string, double>& metrics, const LogSettings& settings);
/// The cause of failure, or else the pace.
std::string answer_for(const logs::LogReport& report, const LogSettings& settings);
Tone tone_of(const logs::LogReport& report);

/// The names of the metrics, the most telling first, and `most` at most.
std::vector<std::string> chief_metrics(std::vector<std::string> names, std::size_t most);
inline constexpr std::size_t kChiefFigures = 5;
Value chief_figures(const std::map<std::string, double>& metrics, const LogSettings& settings);

/// Null when nothing failed.
Value failure_proof(const logs::LogReport& report, const std::string& prefix, const fs::path& page_file);
Value::List figure_tables(const logs::LogReport& report, const LogSettings& settings);

}  // namespace paceline::report::html
