#include "support/places.h"
#include "trace/readers/reader.h"
#include "trace/support/fuzzing.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace paceline;
  static const testing::TempDir kFolder;
  trace::EventTable table;
  for (const int rank : {0, 1}) table.rank(rank) = {.host = "a", .pid = 7};
  const fs::path file = kFolder.write("a.telemetry", {reinterpret_cast<const char*>(data), size});
  testing::read_and_use({trace::kRecorderTraits, trace::is_telemetry_file, trace::read_telemetry}, {file}, {},
                        std::move(table));
  return 0;
}
