#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "logs/perf_csv.h"

// The rows of madengine's result files, and their forms in CSV and JSON.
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

}  // namespace paceline::madengine
