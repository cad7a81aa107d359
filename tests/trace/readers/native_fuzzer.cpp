// A real file is half a megabyte, nearly all zeros, so the input is a list of changes to a sound one.
#include "base/errors.h"
#include "recorder/made_file.h"
#include "trace/analysis/diagnose.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace paceline;
  static const std::string victim = testing::varied_file(0).bytes();
  static const std::string sound = testing::varied_file(1).bytes();
  try {
    trace::EventTable table = testing::read_checked({testing::damaged(victim, {data, size}), sound});
    trace::diagnose(table);
  } catch (const InputError&) {
    return 0;
  }
  return 0;
}
