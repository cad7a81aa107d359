#pragma once

#include <string_view>

#include "base/files.h"

// These functions use a folder that several nodes share. An NFS client remembers for up to a minute that a
// name was absent, and a file that another client replaces fails with ESTALE for whoever has it open.
namespace paceline::agent {

/// Whether the file is there now. It lists the file's folder, which makes a client ask the server, and leaves
/// no absence in the client's cache.
bool is_listed(const fs::path& file);

/// Writes a file that other nodes write too, and may already be reading. A file with this content is left
/// alone. Readers never see a part. Throws RunError.
void write_shared_file(const fs::path& path, std::string_view content);

}  // namespace paceline::agent
