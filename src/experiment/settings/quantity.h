#pragma once

#include <optional>
#include <string>

namespace paceline {

/// A number, or a size such as 8M or 2GiB in powers of 1,024.
std::optional<double> parse_quantity(const std::string& text);

}  // namespace paceline
