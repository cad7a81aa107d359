#pragma once

#include <vector>

#include "logs/log_reader.h"

namespace paceline::logs {

inline constexpr std::size_t kMaxFolderEntries = 200'000;

struct FoundLogs {
  /// In order of rank, then of name.
  std::vector<LogFile> files;
  /// The folder's files whose names are not those of logs, such as scripts and checkpoints.
  std::size_t others = 0;
};

/// The logs in a folder and the folders below it, or the one file that `path` is, with the ranks that their
/// names give. Throws InputError for a folder that has none.
FoundLogs find_logs(const fs::path& path);

}  // namespace paceline::logs
