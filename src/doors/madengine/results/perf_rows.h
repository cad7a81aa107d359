#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "logs/perf_csv.h"

// These types and functions make the rows of madengine's result files, and append them to those files.
namespace paceline::madengine {

inline constexpr const char* kSuccess = "SUCCESS";
inline constexpr const char* kFailure = "FAILURE";
inline constexpr const char* kSkipped = "SKIPPED";

/// A PerfRow is one row of perf.csv.
struct PerfRow {
  /// This map holds those standard columns that have a value.
  Value columns = Value::map();
  /// These are the settings that `find_configs` gave, or the one of them that fits the row.
  Value configs;
  /// A row of a `multiple_results` file has a map of further columns, which override standard ones.
  Value multi_results;

  std::string operator[](std::string_view column) const { return columns[column].text(); }
};

/// Gives the standard columns and then the row's own, with the types that they have in madengine's JSON
/// files.
Value to_record(const PerfRow& row);

/// Makes a row from `common` for each one that a script reported, whose own name gets `name_prefix`.
std::vector<PerfRow> perf_rows(const PerfRow& common, const std::vector<logs::ReportedRow>& reported,
                               const std::string& name_prefix);

/// Reads the CSV, JSON or YAML file that `--config` names in `args`, looked for from `script_folder` up to
/// `root`. The result is null when there is no such file, or it cannot be parsed.
Value find_configs(std::string_view args, const fs::path& script_folder, const fs::path& root);

/// Reads one object or an array of them. Python's bare NaN and Infinity are null, and an empty file has none.
Value::List read_json_records(const fs::path& path);

/// ResultFiles says where the result files of all runs are.
struct ResultFiles {
  /// Where the perf_entry and perf_super files lie.
  fs::path folder = ".";
  /// The value of `--output`; a relative one starts at `folder`.
  fs::path perf_csv = "perf.csv";
  /// If this names a file, the rows that are added are noted there, and replace those that it noted before.
  fs::path ledger;
};

/// The number of rows in perf.csv. Throws what `append_results` would, so call it before anything runs.
std::size_t check_result_files(const ResultFiles& files);

/// Adds one model's results to perf.csv and perf_super.*, and makes them the content of perf_entry*. Any
/// number of processes may do so at once. When one of the two growing files cannot be read it is left alone,
/// the rest are written, and InputError is thrown.
void append_results(const ResultFiles& files, const std::vector<PerfRow>& results);

/// For `--cleanup-perf`.
void remove_entry_files(const ResultFiles& files);

}  // namespace paceline::madengine
