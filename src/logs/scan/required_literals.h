#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace paceline::logs {

/// Texts of which any match of the RE2 `pattern` contains at least one, ignoring case, chosen so that the
/// shortest is as long as can be. Empty when none can be told.
///
/// RE2's own prefilter would have to compile every signature first, which costs more than reading most logs.
std::vector<std::string> required_literals(std::string_view pattern);

}  // namespace paceline::logs
