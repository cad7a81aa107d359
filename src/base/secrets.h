#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace paceline {

/// Shorter values would match all over a log, and protect nothing.
inline constexpr std::size_t kShortestSecret = 6;

/// True for HF_TOKEN, db_password or AWS_SECRET_ACCESS_KEY; false for MAX_TOKENS, EOS_TOKEN or NCCL_IB_PKEY.
bool is_secret_name(std::string_view name);

/// Overwrites each secret in the file with as many asterisks, in place and in little memory.
void mask_in_file(const fs::path& path, const std::vector<std::string>& secrets);

}  // namespace paceline
