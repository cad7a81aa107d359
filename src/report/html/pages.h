#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "engine/result.h"
#include "report/html/page.h"

// This header makes the two kinds of page: that of a run, and that of loose logs and traces.
namespace paceline::report::html {

inline constexpr std::uintmax_t kReadEverything = std::numeric_limits<std::uintmax_t>::max();

/// A RunSource is the run that a page is made from.
struct RunSource {
  const engine::RunState& state;
  const engine::Result& result;
  fs::path folder;
  /// Where the page will lie, for its links.
  fs::path file;
  /// Where the run was started, if that is known.
  fs::path directory;
  /// The most bytes of logs to read for charts; a trace may be some times larger. The default is too
  /// little to hold up the end of a run.
  std::uintmax_t budget = 32 * kMebibyte;
};

/// A trial's file that cannot be read becomes a note.
Page run_page(const RunSource& run);

/// A JobInput is one job's log or trace, or a folder of them.
struct JobInput {
  std::string name;
  fs::path path;
};

/// An input that cannot be read becomes a note, and is added to `errors`. Throws InputError when none can.
Page jobs_page(const std::vector<JobInput>& inputs, const LogSettings& settings, const fs::path& file,
               std::vector<std::string>* errors = nullptr);

}  // namespace paceline::report::html
