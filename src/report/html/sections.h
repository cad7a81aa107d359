#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "base/value.h"
#include "experiment/settings/log_settings.h"
#include "logs/log_report.h"
#include "report/html/page.h"
#include "report/html/pages.h"
#include "trace/analysis/diagnose.h"

// These functions make the sections of a page from a run's result, from a job's logs, and from a trace.
namespace paceline::report::html {

/// The cases that the page has room for. The best and the baseline come first.
std::vector<std::size_t> cases_to_show(const engine::Result& result);

void add_cases(Page& page, const engine::Result& result, const std::vector<std::size_t>& cases);
void add_metrics(Page& page, const engine::Result& result, const std::vector<std::size_t>& cases);
void add_evidence(Page& page, const RunSource& run, const std::vector<std::size_t>& cases);
/// Charts from the logs of a few trials.
void add_trial_logs(Page& page, const RunSource& run, const std::vector<std::size_t>& cases);
/// Adds the sections of the one trial whose trace says most.
void add_trial_trace(Page& page, const RunSource& run, const std::vector<std::size_t>& cases);

/// "A steady step takes 1.2 s." Empty when nothing but the wall time was measured.
std::string pace_sentence(const std::map<std::string, double>& metrics, const LogSettings& settings);
/// The cause of failure, or else the pace.
std::string answer_for(const logs::LogReport& report, const LogSettings& settings);
Tone tone_of(const logs::LogReport& report);

/// The names of the metrics, the most telling first, and `most` at most.
std::vector<std::string> chief_metrics(std::vector<std::string> names, std::size_t most);
inline constexpr std::size_t kChiefFigures = 5;
/// The large numbers at the top of a page.
Value chief_figures(const std::map<std::string, double>& metrics, const LogSettings& settings);

/// `report` must have a failure.
Value failure_proof(const logs::LogReport& report, const std::string& prefix, const fs::path& page_file);
Value::List figure_tables(const logs::LogReport& report, const LogSettings& settings);

/// "Rank 2 on node7 hung." or "No finding in 8 ranks."
std::string answer_for(const trace::Diagnosis& diagnosis);
std::string sentence_for(const Finding& finding);

/// Waiting, operations and GPU time, and the diagnosis's notes. `table` is the one that was diagnosed.
/// `suffix` follows each heading, to tell one of several traces from the rest.
void add_trace_sections(Page& page, const trace::EventTable& table, const trace::Diagnosis& diagnosis,
                        const std::string& suffix);

/// The lines of a log around `line`, which counts from 1, for a `Proof`, with recognisable secrets masked.
/// Null when they cannot be read or that line does not show `evidence`, as when a carriage return has
/// overwritten it.
Value lines_around(const fs::path& file, std::int64_t line, std::string_view evidence);
/// The last lines of a log, in the same form. Only the end of the file is read.
Value last_lines(const fs::path& file);

/// The way from the page to `target`.
std::string link_path(const fs::path& page, const fs::path& target);

}  // namespace paceline::report::html
