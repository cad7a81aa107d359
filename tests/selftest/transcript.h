#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/places.h"
#include "support/programs.h"

namespace paceline::selftest {

using Words = std::vector<std::string>;

/// The names of the checks in the self-test's output, under the word that their lines begin with.
std::map<std::string, Words> checks_by_grade(const std::string& output);

/// `paceline selftest --out out` in `folder`, with `--only` for each of `only`.
testing::Ran run_only(const Words& only, const testing::TempDir& folder, const Environment& environment = {},
                      const fs::path& program = testing::paceline_program());

}  // namespace paceline::selftest
