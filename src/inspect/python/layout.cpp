#include "inspect/python/layout.h"

#include <algorithm>

namespace paceline::inspect::python {
namespace {

// clang-format off
const Layout kLayouts[] = {
    {.minor = 9, .first_interpreter = 32, .first_thread = 8, .gil_holder = 360, .gil_locked = 368,
     .pthread = 176, .newest_frame = 24,
     .caller = 24, .code = 32, .position = 104, .slots = 360, .value_stack = 64, .block_count = 112,
     .flags = 36, .file = 104, .name = 112, .line_table = 120, .first_line = 40, .stack_size = 32,
     .local_count = 0, .exception_table = 0, .ascii_text = 48},
    {.minor = 10, .first_interpreter = 32, .first_thread = 8, .gil_holder = 360, .gil_locked = 368,
     .pthread = 176, .newest_frame = 24,
     .caller = 24, .code = 32, .position = 96, .slots = 352, .value_stack = 64, .block_count = 104,
     .flags = 36, .file = 104, .name = 112, .line_table = 120, .first_line = 40, .stack_size = 32,
     .local_count = 0, .exception_table = 0, .ascii_text = 48},
    {.minor = 11, .first_interpreter = 40, .first_thread = 16, .gil_holder = 368, .gil_locked = 376,
     .pthread = 152, .kernel_id = 160, .newest_frame = 56, .frame_within = 8,
     .caller = 48, .code = 32, .position = 56, .owner = 69, .slots = 72,
     .first_line = 72, .stack_size = 68, .local_count = 76, .instructions = 184, .ascii_text = 48},
    {.minor = 12, .first_interpreter = 40, .first_thread = 72, .gil_pointer = 384, .gil_holder = 8, .gil_locked = 16,
     .pthread = 136, .kernel_id = 144, .newest_frame = 56, .frame_within = 0,
     .caller = 8, .code = 0, .position = 56, .owner = 70, .slots = 72, .instructions = 192},
};
// clang-format on

/// Declared says where in `_Py_DebugOffsets` 3.13 and 3.14 give a field's offset.
struct Declared {
  Address Layout::* field;
  Address places[2];
};
constexpr int kFirstDeclaring = 13;
constexpr int kNewestKnown = 14;
constexpr Declared kDeclared[] = {
    {&Layout::first_interpreter, {40, 40}},
    {&Layout::next_interpreter, {64, 64}},
    {&Layout::first_thread, {72, 72}},
    {&Layout::gil_locked, {136, 144}},
    {&Layout::gil_holder, {144, 152}},
    {&Layout::next_thread, {168, 192}},
    {&Layout::newest_frame, {184, 208}},
    {&Layout::pthread, {192, 216}},
    {&Layout::kernel_id, {200, 224}},
    {&Layout::caller, {232, 256}},
    {&Layout::code, {240, 264}},
    {&Layout::position, {248, 272}},
    {&Layout::slots, {256, 280}},
    {&Layout::owner, {264, 288}},
    {&Layout::file, {280, 320}},
    {&Layout::name, {288, 328}},
    {&Layout::line_table, {304, 344}},
    {&Layout::first_line, {312, 352}},
    {&Layout::instructions, {344, 384}},
    {&Layout::ascii_text, {560, 640}},
};

FoundRuntime unreadable(const std::string& python) {
  return {.note = "Only native stacks were read of " + python +
                  ". Paceline knows the release builds of CPython 3.9 to 3.14 that have a GIL."};
}

}  // namespace

std::optional<Layout> layout_of(int minor, Memory& memory, Address runtime) {
  if (const Layout* known = std::ranges::find(kLayouts, minor, &Layout::minor); known != std::end(kLayouts))
    return *known;
  if (minor < kFirstDeclaring || minor > kNewestKnown || memory.bytes(runtime, 8) != "xdebugpy")
    return std::nullopt;
  Layout layout{.minor = minor};
  for (const Declared& declared : kDeclared) {
    const auto offset = memory.number(runtime + declared.places[minor - kFirstDeclaring]);
    if (!offset || *offset > kMebibyte) return std::nullopt;
    layout.*declared.field = *offset;
  }
  return layout;
}

FoundRuntime find_runtime(Memory& memory, const std::function<std::optional<Address>(const char*)>& symbol) {
  if (!symbol("Py_IsInitialized")) return {};
  const auto runtime = symbol("_PyRuntime");
  // Before 3.11 no symbol holds the version, but each version has added functions to the stable ABI.
  if (!runtime || !symbol("PyCMethod_New")) return unreadable("a Python that is older than 3.9");
  int minor = symbol("Py_NewRef") ? 10 : 9;
  bool is_early = false;
  if (const auto place = symbol("Py_Version")) {
    const auto version = memory.number<std::uint32_t>(*place);
    if (!version) return {};
    if (*version >> 24 != 3) return unreadable("an unknown Python");
    minor = static_cast<int>(*version >> 16 & 0xff);
    // Layouts still change until the first release candidate.
    is_early = (*version & 0xf0) < 0xc0;
  }
  const std::string name = "Python 3." + std::to_string(minor);
  if (is_early) return unreadable("an alpha or beta of " + name);
  if (symbol("_Py_NegativeRefcount")) return unreadable("a debug build of " + name);
  if (symbol("_Py_MergeZeroLocalRefcount")) return unreadable("a free-threaded build of " + name);
  const auto layout = layout_of(minor, memory, *runtime);
  return layout ? FoundRuntime{Runtime{*runtime, *layout}} : unreadable(name);
}

}  // namespace paceline::inspect::python
