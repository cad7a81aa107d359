#include <array>

#include "base/text.h"
#include "support/places.h"
#include "trace/readers/reader.h"
#include "trace/support/fuzzing.h"

/// The input is the files below, with '|' between them. An empty header is none.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace paceline;
  static const testing::TempDir kFolder;
  static constexpr std::array kNames{"header",
                                     "gpu_clock_rate_rank_0",
                                     "cpu_clock_period_num_rank_0",
                                     "cpu_clock_period_den_rank_0",
                                     "gpu_events_rank_0_buf_0",
                                     "gpu_events_rank_0_buf_1",
                                     "cpu_events_rank_0_channel_0",
                                     "gpu_events_rank_1_buf_0"};
  std::vector<std::string_view> contents = split({reinterpret_cast<const char*>(data), size}, '|');
  contents.resize(kNames.size());
  std::vector<fs::path> files;
  files.reserve(kNames.size());
  for (std::size_t place = 0; place < kNames.size(); ++place)
    files.push_back(kFolder.write(kNames[place], contents[place]));
  testing::read_and_use(trace::kNpkitReader, files,
                        {.npkit_header = contents.front().empty() ? fs::path() : files.front()});
  return 0;
}
