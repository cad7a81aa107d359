#pragma once

#include <vector>

#include "base/files.h"
#include "doors/madengine/results/perf_rows.h"

namespace paceline::madengine {

struct ResultFiles {
  /// Where the perf_entry and perf_super files lie.
  fs::path folder = ".";
  /// The value of `--output`; a relative one starts at `folder`.
  fs::path perf_csv = "perf.csv";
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
