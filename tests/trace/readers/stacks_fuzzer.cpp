#include "base/errors.h"
#include "base/json.h"
#include "support/places.h"
#include "trace/analysis/diagnose.h"

// Looks, py-spy's dumps and RAS reports are told apart by content, so one fuzzer serves their three readers.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace paceline;
  static const testing::TempDir kFolder;
  try {
    const trace::Diagnosis diagnosis =
        trace::diagnose_path(kFolder.write("saved", {reinterpret_cast<const char*>(data), size}));
    trace::findings_text(diagnosis);
    trace::tables_text(diagnosis);
    to_json(to_value(diagnosis));
  } catch (const InputError&) {
    return 0;
  }
  return 0;
}
