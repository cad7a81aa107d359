// The one file that is compiled with exceptions.

#include <cstdint>
#include <initializer_list>
#include <utility>

#include "recorder/core/hooks.h"
#include "recorder/torch/library.h"

namespace paceline::recorder::torch {
namespace {

void* real_personality;
void* real_begin_catch;
void* real_end_catch;
void* real_resume;

}  // namespace

// The compiler's code calls these four. They are hidden, so no other library's exceptions come this way.
int personality(int version, int actions, std::uint64_t kind, void* exception,
                void* context) __asm__("__gxx_personality_v0");
void* begin_catch(void* exception) __asm__("__cxa_begin_catch");
void end_catch() __asm__("__cxa_end_catch");
void resume(void* exception) __asm__("_Unwind_Resume");

int personality(int version, int actions, std::uint64_t kind, void* exception, void* context) {
  return reinterpret_cast<decltype(&personality)>(real_personality)(version, actions, kind, exception,
                                                                    context);
}
void* begin_catch(void* exception) {
  return reinterpret_cast<decltype(&begin_catch)>(real_begin_catch)(exception);
}
void end_catch() { reinterpret_cast<decltype(&end_catch)>(real_end_catch)(); }
void resume(void* exception) { reinterpret_cast<decltype(&resume)>(real_resume)(exception); }

bool borrow_cxx_runtime(const void* address) {
  for (const auto& [name, place] :
       {std::pair("__gxx_personality_v0", &real_personality),
        std::pair("__cxa_begin_catch", &real_begin_catch), std::pair("__cxa_end_catch", &real_end_catch),
        std::pair("_Unwind_Resume", &real_resume)}) {
    if (load(*place) == nullptr) store(*place, real_function(name, nullptr, address));
    if (load(*place) == nullptr) return false;
  }
  return true;
}

void ignoring_exceptions(Callback call) {
  try {
    call.run(call.context);
  } catch (...) {
    return;
  }
}

void noting_exceptions(Callback call, Callback on_throw) {
  struct Guard {
    const Callback* pending;
    ~Guard() noexcept(false) {
      if (pending != nullptr) pending->run(pending->context);
    }
  } guard = {&on_throw};
  call.run(call.context);
  guard.pending = nullptr;
}

}  // namespace paceline::recorder::torch
