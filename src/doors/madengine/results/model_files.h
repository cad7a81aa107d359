#pragma once

#include <string_view>
#include <vector>

#include "base/files.h"
#include "doors/madengine/results/result.h"

namespace paceline::madengine {

/// What a row's own `status` may say, in any case, for it to succeed.
inline constexpr const char* kGoodStatuses =
    "success successful succeeded pass passed ok true done complete completed finished";

/// The results in a model's `multiple_results` files: one path for each node, in rank order, of which missing
/// and empty ones are passed over. Each is `common` with the row's columns, named `<common.model>_<model>`.
/// A row fails when it has no finite performance or another status, and all do when `common.status` is
/// FAILURE. A row that several nodes wrote alike counts once; where they differ, each is kept with a `node`
/// column. Throws InputError when a file is malformed or no row has a performance.
std::vector<Result> read_multiple_results(const Result& common, const std::vector<fs::path>& files);

/// The same for a perf.csv that a `slurm_multi` script wrote, whose rows keep their own names.
std::vector<Result> read_script_perf_csv(const Result& common, const fs::path& file);

/// The CSV, JSON or YAML file that `--config` names in `args`, looked for from `script_folder` up to `root`.
/// Null when there is none, or it cannot be parsed.
Value find_configs(std::string_view args, const fs::path& script_folder, const fs::path& root);

}  // namespace paceline::madengine
