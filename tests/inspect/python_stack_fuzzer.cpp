#include <cstdint>
#include <cstdlib>

#include "base/unicode.h"
#include "inspect/made_python.h"
#include "inspect/python/stack_reader.h"

// The first byte is Python's minor version, and the rest is its memory.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace paceline::inspect;
  using paceline::testing::MadePython;
  if (size == 0) return 0;
  CopiedMemory memory(MadePython::kRuntime, {data + 1, data + size});
  const auto layout = python::layout_of(data[0], memory, MadePython::kRuntime);
  if (!layout) return 0;
  const auto threads =
      python::read_threads(memory, {MadePython::kRuntime, *layout}, {MadePython::kThreadId}, 7);
  if (!threads) return 0;
  python::StackReader reader(*layout, true);
  for (const auto& [id, thread] : *threads) {
    for (const auto& sample : {reader.read_sleeping(memory, thread), reader.read_running(memory, thread)}) {
      if (!sample) continue;
      if (sample->frames.size() != sample->states.size()) std::abort();
      for (const Frame& frame : sample->frames) {
        if (frame.line < 0 || frame.function != paceline::valid_utf8(frame.function)) std::abort();
      }
    }
  }
  return 0;
}
