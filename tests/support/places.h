#pragma once

#include <string>
#include <string_view>

#include "base/files.h"

namespace paceline::testing {

fs::path source_dir();
fs::path build_dir();
/// Other people's files, which lie beside the checkout or nowhere.
fs::path corpus_dir();
/// The environment that `make test-all` makes from scripts/packages/conda/NAME.txt.
fs::path conda_prefix(const std::string& name);
/// The root that `make test-all` makes from scripts/packages/debian13/NAME.txt.
fs::path debian13_root(const std::string& name);

class TempDir : public ScratchFolder {
 public:
  TempDir() : ScratchFolder(fs::temp_directory_path() / "paceline-test-") {}

  fs::path operator/(const fs::path& name) const { return path() / name; }
  fs::path write(const fs::path& name, std::string_view content) const;
};

}  // namespace paceline::testing

#define SKIP_WITHOUT_CORPUS()                                      \
  if (!std::filesystem::exists(::paceline::testing::corpus_dir())) \
  GTEST_SKIP() << "the corpus of real files is not at " << ::paceline::testing::corpus_dir()
