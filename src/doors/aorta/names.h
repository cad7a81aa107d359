#pragma once

#include <string>
#include <string_view>

// How aorta names things.
namespace paceline::aorta {

/// For folders: other characters than letters, digits and `_.-` become underscores.
std::string slug(std::string_view name);
/// For one half of a probe cell's name.
std::string cell_name_part(std::string_view name);
bool is_cell_name(std::string_view name);

std::string inline_environment_name(std::string_view identity);
std::string sha256_hex(std::string_view bytes);

}  // namespace paceline::aorta
