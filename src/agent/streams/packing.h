#pragma once

#include <string>
#include <string_view>

#include "base/files.h"

// These functions compress the payload for a stream, and store it at the stream's other end. Each file is a
// line of JSON:
//
//   {"file": PATH, "size": N, "packed": M}   and M bytes in gzip's format
//   {"file": PATH, "same_as": PATH}          for a file whose content has come already
//   {}                                       after the last
namespace paceline::agent {

inline constexpr std::string_view kEndOfPack = "{}\n";

/// The bytes in gzip's format.
std::string gzipped(std::string_view bytes);

/// All files below the folder except `sent`, which the receiver has already.
std::string pack(const fs::path& folder, const std::string& sent);

/// Sends a line when it is ready, stores what `pack` made, and sends another line. Throws RunError.
void unpack(const fs::path& folder, int input, int output);

}  // namespace paceline::agent
