#pragma once

#include <cstdint>

namespace paceline::recorder {

/// The number of a text, which is written down the first time. 0 for none, or when there are too many.
std::uint32_t name_number(const char* text);

}  // namespace paceline::recorder
