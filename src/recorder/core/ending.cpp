#include "recorder/core/ending.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

#include "recorder/core/clock.h"
#include "recorder/core/file.h"
#include "recorder/core/guard.h"
#include "recorder/core/hooks.h"
#include "recorder/core/recording.h"
#include "recorder/core/signals.h"
#include "recorder/sampling/sampler.h"
#include "recorder/torch/gloo_dumps.h"

namespace paceline::recorder {
namespace {

void (*next_exit)(int) = nullptr;

[[gnu::constructor]] void find_next_exit() {
  next_exit = reinterpret_cast<void (*)(int)>(next_symbol("_exit"));
}

void at_exit(int status, void*) {
  note_end(End::kExit, status & 0xff);
  if (file_start() != nullptr && settings().sample_hz > 0) write_samples();
}

[[noreturn]] void exit_at_once(int status) {
  note_end(End::kExit, status & 0xff);
  // Whatever the dump shows it waiting for has come.
  if (status == 0) torch::drop_gloo_dump();
  if (next_exit != nullptr) next_exit(status);
  for (;;) syscall(SYS_exit_group, status);
}

}  // namespace

void note_end(End kind, int code) {
  if (!is_recording_process()) return;
  const BusUnblocked unblocked;
  if (file_start() == nullptr) return;
  Event& end = header().end;
  // An abort goes on to exit or to be killed, which says less.
  if (end.kind == End::kAbort) return;
  end.ticks = ticks();
  end.code = code;
  store(end.kind, kind);
}

void watch_exit() { on_exit(at_exit, nullptr); }

}  // namespace paceline::recorder

// NOLINTBEGIN(bugprone-reserved-identifier): they stand in front of libc's.
PACELINE_EXPORT void _exit(int status) { paceline::recorder::exit_at_once(status); }
PACELINE_EXPORT void _Exit(int status) noexcept { paceline::recorder::exit_at_once(status); }
// NOLINTEND(bugprone-reserved-identifier)
