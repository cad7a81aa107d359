#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/journal.h"
#include "engine/result.h"
#include "report/history/record.h"

// The history of all of a user's runs: one SQLite file, which the runs' journals can give again.
//
// Homes on clusters are often on NFS, where SQLite's write-ahead log does not work. So it has the plain
// rollback journal, and each run is written in one short transaction. `PRAGMA application_id` is "PACE",
// and `user_version` is the format.
namespace paceline::report {

/// Returns Paceline's folder in the user's data folder, or nothing when the user has no home.
std::optional<fs::path> data_folder();

/// $PACELINE_HISTORY, or paceline/history.db in the user's data folder. Nothing when that variable is "off",
/// or the user has no home.
std::optional<fs::path> history_file();

/// Makes the file if need be. A run replaces an earlier record of itself, unless that has more trials.
/// Waits `patience` seconds for other writers.
void store_runs(const fs::path& file, const std::vector<RunRecord>& runs, double patience);

/// Renames the file, whatever it holds, and returns its new name. Nothing when there was none.
std::optional<fs::path> set_history_aside(const fs::path& file);

/// A HistoryFilter chooses which runs, cases and metrics to load.
struct HistoryFilter {
  /// Each is a whole name or a glob.
  std::string name = "*";
  std::string case_name = "*";
  /// Unix seconds; the second is the first moment that is left out.
  std::optional<double> since;
  std::optional<double> until;
  /// Only runs in which some trial failed or could not run.
  bool failed = false;
  /// At most this many runs, the latest ones.
  std::optional<std::int64_t> limit;
  /// Only the runs that have this metric, and of their metrics only this one.
  std::optional<std::string> metric;
};

/// The oldest first. A file that does not exist holds none.
std::vector<RunRecord> load_runs(const fs::path& file, const HistoryFilter& filter);
/// Returns the runs that named hosts, with their `hosts` and no cases. Only the filter's name and times
/// apply.
std::vector<RunRecord> load_named_hosts(const fs::path& file, const HistoryFilter& filter);
std::vector<std::string> metric_names(const fs::path& file);

/// Adds the run to the user's history. When that fails, or takes more than a few seconds, it only warns.
/// Returns a line on the hosts that both this run and earlier ones named, which is usually empty.
std::string remember_run(const engine::Journal& journal, const engine::Result& result);

}  // namespace paceline::report
