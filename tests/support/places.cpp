#include "support/places.h"

#include <cstdlib>

#include "base/process.h"

namespace paceline::testing {
namespace {

// Whatever can find the built program is linked with this file, so none of it writes the user's history.
[[gnu::constructor]] void keep_out_of_the_history() { setenv("PACELINE_HISTORY", "off", 1); }

fs::path cache_dir() {
  const fs::path home = environment_variable("HOME").value_or("/");
  return fs::path(environment_variable("XDG_CACHE_HOME").value_or(home / ".cache")) / "paceline";
}

}  // namespace

fs::path source_dir() { return PACELINE_SOURCE_DIR; }
fs::path build_dir() { return PACELINE_BUILD_DIR; }
fs::path corpus_dir() { return source_dir().parent_path() / "shared/corpus"; }

fs::path conda_prefix(const std::string& name) { return cache_dir() / "conda" / name; }
fs::path debian13_root(const std::string& name) { return cache_dir() / "debian13" / name; }

fs::path TempDir::write(const fs::path& name, std::string_view content) const {
  fs::path file = path() / name;
  make_directories(file.parent_path());
  write_file_atomically(file, content);
  return file;
}

}  // namespace paceline::testing
