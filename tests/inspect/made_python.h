#pragma once

#include <cstring>
#include <string>

#include "inspect/python/layout.h"

namespace paceline::testing {

/// MadePython is the memory of a CPython up to 3.12, whose one thread is in `inner`, called by `outer`. Tests
/// damage it, and the fuzzer's seeds are its bytes after one for the version.
struct MadePython {
  static constexpr inspect::Address kRuntime = 0x1000;
  static constexpr int kThreadId = 7;

  explicit MadePython(const inspect::python::Layout& known) : layout(known) {
    add(400);
    const auto interpreter = add(400);
    state = add(200);
    const auto pthread = add(728);
    put(kRuntime + layout.first_interpreter, interpreter);
    put(interpreter + layout.first_thread, state);
    put(state + layout.pthread, pthread);
    for (const inspect::Address place : {208, 720}) put(pthread + place, kThreadId);
    const auto entry = layout.minor >= 12 ? add(72) : 0;
    if (entry != 0) put(entry + layout.owner, char{3});
    outer = add_frame("outer", entry);
    inner = add_frame("inner", outer);
    const auto holder = add(16);
    put(holder + layout.frame_within.value_or(0), inner);
    put(state + layout.newest_frame, layout.frame_within ? holder : inner);
    // Blocks are read whole.
    add(4096 - bytes.size() % 4096);
  }

  template <typename Number>
  void put(inspect::Address address, Number number) {
    std::memcpy(&bytes[address - kRuntime], &number, sizeof(number));
  }
  inspect::Address add(std::size_t size) {
    const inspect::Address address = kRuntime + bytes.size();
    bytes.append((size + 7) / 8 * 8, '\0');
    return address;
  }
  inspect::Address add_text(inspect::Address header, const std::string& text) {
    const auto object = add(header + text.size() + 1);
    put(object + 16, text.size());
    if (header > 32) put(object + 32, 0x64);
    bytes.replace(object + header - kRuntime, text.size(), text);
    return object;
  }
  inspect::Address add_frame(const std::string& function, inspect::Address caller) {
    const auto type = add(232);
    put(type + 24, add_text(32, "code") + 32);
    code = add(200);
    put(code + 8, type);
    put(code + layout.name, add_text(layout.ascii_text, function));
    put(code + layout.file, add_text(layout.ascii_text, "made.py"));
    table = add_text(32, layout.minor == 9    ? std::string("\0\2", 2)
                         : layout.minor == 10 ? "\2\2"
                                              : "\xe0\1\1");
    put(code + layout.line_table, table);
    if (layout.exception_table != 0) put(code + layout.exception_table, add_text(32, "\x80\1\1\2"));
    put(code + layout.first_line, 10);
    put(code + layout.stack_size, 2);
    const auto frame = add(layout.slots + 16);
    if (layout.owner == 0) put(frame, 1);
    put(frame + layout.caller, caller);
    put(frame + layout.code, code);
    if (layout.instructions != 0) put(frame + layout.position, code + layout.instructions);
    if (layout.value_stack != 0) put(frame + layout.value_stack, frame + layout.slots);
    return frame;
  }

  inspect::python::Layout layout;
  std::string bytes;
  inspect::Address state = 0;
  inspect::Address outer = 0;
  /// The inner frame, its code and its table of lines.
  inspect::Address inner = 0;
  inspect::Address code = 0;
  inspect::Address table = 0;
};

}  // namespace paceline::testing
