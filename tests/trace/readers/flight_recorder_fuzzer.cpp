#include <cstdint>
#include <string_view>

#include "base/errors.h"
#include "trace/analysis/diagnose.h"
#include "trace/readers/flight_recorder/dump.h"
#include "trace/readers/reader.h"

// The input is the dumps of ranks 0, 1 and so on, in either form, with "<rank>" between them.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace paceline::trace;
  constexpr std::string_view kSeparator = "<rank>";
  EventTable table;
  table.source = kFlightRecorderReader.source;
  DumpReader reader(table);
  std::string_view rest(reinterpret_cast<const char*>(data), size);
  for (int rank = 0; !rest.empty(); ++rank) {
    const std::string_view dump = rest.substr(0, rest.find(kSeparator));
    rest.remove_prefix(std::min(rest.size(), dump.size() + kSeparator.size()));
    try {
      reader.add(rank, dump, 1'800'000'000 * kSecond);
    } catch (const paceline::InputError&) {
      table.rank(rank).cut_short = true;
    }
  }
  reader.finish();
  const Diagnosis diagnosis = diagnose(table);
  findings_text(diagnosis);
  tables_text(diagnosis);
  return 0;
}
