#include "base/text.h"
#include "support/places.h"
#include "trace/readers/reader.h"
#include "trace/support/fuzzing.h"

/// The input is up to three files, with '|' between them.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace paceline;
  static const testing::TempDir kFolder;
  std::vector<fs::path> files;
  for (const std::string_view content : split({reinterpret_cast<const char*>(data), size}, '|')) {
    if (files.size() < 3) files.push_back(kFolder.write(std::to_string(files.size()) + ".json", content));
  }
  testing::read_and_use(trace::kKinetoReader, files, {.timeline = size % 2 == 0});
  return 0;
}
