#include "agent/shared_files.h"

#include <unistd.h>

#include <algorithm>
#include <random>

namespace paceline::agent {

bool is_listed(const fs::path& file) {
  return std::ranges::binary_search(folder_entries(file.parent_path()), file);
}

void write_shared_file(const fs::path& path, std::string_view content) {
  // The containers of several nodes may have the same host name and process ids.
  const fs::path draft = path.parent_path() / (".draft-" + std::to_string(std::random_device()()));
  write_file_atomically(draft, content);
  // Unlike a rename, a link never takes the place of another node's file.
  const bool is_linked = link(draft.c_str(), path.c_str()) == 0;
  unlink(draft.c_str());
  if (is_linked || (is_listed(path) && read_system_file(path) == content)) return;
  write_file_atomically(path, content);
}

}  // namespace paceline::agent
